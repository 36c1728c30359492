import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import type { Agent, AgentReply, Conversation, ConversationSetup, Turn } from "../agents/agent.ts";
import { privateDirectory, removeDirectory } from "../agents/launch/private-directory.ts";
import { badOptions, FlowtapeError, messageOf } from "../core/errors.ts";
import { whenAborted } from "../core/signals.ts";
import { type Running, runFunction } from "../flow/attempt/attempt.ts";
import { SCRIPT_OR_TAPES, TASK_STUB, type TaskStub, type TaskStubSource } from "../flow/attempt/task-stub.ts";
import { partial } from "../flow/declare/declare.ts";
import type { Definition, FunctionDefinition } from "../flow/declare/definition.ts";
import { flowScope } from "../flow/flow-scope.ts";
import { namesOfTask } from "../tape/names.ts";
import { isPlainPath } from "../workspace/apply/confine.ts";
import { exampleOutput } from "./example.ts";
import {
  nextReply,
  readScript,
  type ScriptEntry,
  type StubLaunch,
  type StubReply,
  type StubScript,
  type UnusedReply,
} from "./script.ts";

const REASONS = { partial: "partial", error: "failed", rate_limited: "rate limited", timeout: "timed out" };

function reasonOf({ stop = "completed", reason }: StubReply): string | undefined {
  return stop === "completed" ? undefined : (reason ?? `${REASONS[stop]}, as scripted`);
}

export interface StubAgent extends TaskStubSource {
  /** Every launch so far, in order. */
  readonly launches: readonly StubLaunch[];
  /** The replies that no launch has taken. */
  unused(): UnusedReply[];
  /** The kinds and keys whose list had no reply left for a launch, which also fails the run. */
  ranOut(): string[];
}

/** Notes a launch, writes the files of its reply, and gives that. Undefined for a task with no script. */
type TakeReply = (launch: StubLaunch, where: { cwd: string; signal: AbortSignal }) => Promise<StubReply | undefined>;

/**
 * Replaces every agent. Pass it to `runFlow` or `withTape` as `stubAgent`. An agent task with no script gives its
 * example; a function task with none runs, or with `stub: true` gives its example too.
 */
export function stubAgent(script: StubScript = {}): StubAgent {
  const entries = readScript(script);
  const launches: StubLaunch[] = [];

  function entryFor({ kind, key }: { kind: string; key: string }): ScriptEntry | undefined {
    const names = namesOfTask({ kind, key, fork: flowScope.current()?.group?.run.fork?.name });
    return names.map((name) => entries.get(name)).find(Boolean);
  }

  const stubFor: StubAgent[typeof TASK_STUB] = (fail, run) => {
    if (run?.playsAll && entries.size > 0) {
      const cause = "a replay plays every task from its tape, so the stub agent's script would answer none";
      throw badOptions(cause, SCRIPT_OR_TAPES);
    }
    const take: TakeReply = async (launch, { cwd, signal }) => {
      if (signal.aborted) return undefined;
      launches.push(launch);
      try {
        const entry = entryFor(launch);
        const reply = await Promise.race([entry && nextReply(entry, launch), whenAborted(signal)]);
        if (reply?.stop === "partial" && launch.type === "agent")
          throw new Error(
            'an agent cannot say "partial"\n  give an output with a stop that the task lists in partialOn',
          );
        writeFiles(reply?.files ?? {}, cwd);
        return reply;
      } catch (cause) {
        // An error in the script is a bug in the test, so it fails the run even if the flow catches it.
        fail(`${launch.key}: ${messageOf(cause)}`);
        if (cause instanceof FlowtapeError) throw cause;
        throw new FlowtapeError("bad_script", messageOf(cause), undefined, { cause });
      }
    };
    return {
      scripts: (task) => entryFor(task) !== undefined,
      agent: (name, task) => scriptedAgent(take, name, task),
      perform: (definition, running) => runScripted(take, definition, running),
    };
  };

  const all = [...entries.values()];
  return {
    launches,
    unused: () => all.flatMap(({ task, replies, used }) => replies.map((_, index) => ({ task, index })).slice(used)),
    ranOut: () => all.filter(({ repeats, replies, used }) => !repeats && used > replies.length).map(({ task }) => task),
    [TASK_STUB]: stubFor,
  };
}

function scriptedAgent(take: TakeReply, agent: string, task: Parameters<TaskStub["agent"]>[1]): Agent {
  const { output: schema, outputFrom = schema ? "file" : "message" } = task?.definition.options ?? {};

  async function open(setup: ConversationSetup): Promise<Conversation> {
    const { call, model = null, signal } = setup;
    const { params } = task?.context ?? call;
    const directory = privateDirectory();
    const outputPath = join(directory, "output");

    async function send({ prompt, round }: Turn): Promise<AgentReply> {
      const scripted = await take(
        { type: "agent", ...call, params, agent, model, prompt, round, correction: round > 0 },
        setup,
      );
      if (signal.aborted) return { stop: "cancelled", reason: "cancelled", message: "", transcript: [] };
      const reply = scripted ?? { output: task ? exampleOutput("agent", schema, task.context) : "ok" };
      const { output, stop = "completed", quota, usage } = reply;
      const text = typeof output === "string" && !schema ? output : JSON.stringify(output);
      if (output !== undefined && outputFrom === "file") writeFileSync(outputPath, text);
      const message = reply.message ?? (output !== undefined && outputFrom === "message" ? text : "");
      const transcript: AgentReply["transcript"] = message ? [{ type: "message", text: message }] : [];
      return { stop: stop as AgentReply["stop"], reason: reasonOf(reply), message, quota, usage, transcript };
    }

    return { outputPath, places: { launch: directory }, send, close: async () => removeDirectory(directory) };
  }

  return { needsOutputInstructions: false, open };
}

async function runScripted(take: TakeReply, definition: Definition & FunctionDefinition, running: Running) {
  const { context, unit } = running;
  const { key, kind, attempt, params } = context;
  const launch = { key, kind, unit, attempt, params, agent: null, model: null, prompt: null };
  const reply = (await take({ type: "function", ...launch, round: 0, correction: false }, context)) ?? {};
  const { stop, output } = reply;
  const reason = reasonOf(reply) ?? "";
  if (stop === "timeout") return running.outcomes.failed(stop, reason);
  const run = () => {
    if (stop === "error") throw new Error(reason);
    if (stop === "rate_limited") throw Object.assign(new Error(reason), { status: 429 });
    return stop === "partial" ? partial(output, reason) : output;
  };
  return runFunction({ ...definition, options: { ...definition.options, run } }, running);
}

export function writeFiles(files: NonNullable<StubReply["files"]>, cwd: string): void {
  const outside = Object.keys(files).find((path) => !isPlainPath(posix.normalize(path)));
  if (outside !== undefined) throw new Error(`its reply names ${outside}, which lies outside the workspace or in .git`);
  for (const [path, content] of Object.entries(files)) {
    const file = join(cwd, path);
    if (content === null) rmSync(file, { force: true });
    else {
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, content);
    }
  }
}
