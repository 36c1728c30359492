import type { Agent, AgentReply, Conversation } from "../../agents/agent.ts";
import type { Route } from "../../agents/routes.ts";
import type { LiveTools, Outcome } from "../../context/task-backend.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { mapStrings } from "../../core/json.ts";
import { sumUsage, type Usage } from "../../core/types/task-result.ts";
import type { TranscriptEvent } from "../../core/types/transcript.ts";
import { plainJson } from "../../fingerprint/values.ts";
import type { Attempt } from "../../tape/format.ts";
import type { InstructedAgent } from "../call/prepare.ts";
import type { AgentDefinition, Definition } from "../declare/definition.ts";
import { AgentOutput } from "./agent-output.ts";
import type { Running } from "./attempt.ts";
import { checkOutput, type Verdict } from "./check-output.ts";
import { taskStubOf } from "./task-stub.ts";

const DEFAULT_CORRECTIONS = 2;
/** These failures come from this machine or this run and not from the task, so they go on no tape. */
const CIRCUMSTANCES: AgentReply["code"][] = ["refused_key", "missing_program", "unsupported", "max_cost"];

/** One attempt of an agent task, with what its conversations have said and used so far. */
interface AgentAttempt extends Running {
  definition: Definition & AgentDefinition;
  agent: InstructedAgent;
  tools: LiveTools;
  output: AgentOutput;
  transcript: string;
  usage?: Usage;
}

/** Holds a conversation on each route that the attempt needs, with correction rounds in each. */
export async function runAgent(
  definition: AgentAttempt["definition"],
  agent: InstructedAgent,
  running: Running,
  tools: LiveTools,
): Promise<Outcome> {
  const { run, outcomes } = running;
  const { kind, options } = definition;
  const { routes } = agent.spec;
  const output = new AgentOutput(options.output, options.outputFrom, options.changes !== undefined);
  const attempt: AgentAttempt = { ...running, definition, agent, tools, output, transcript: "" };
  const hops: NonNullable<Attempt["hops"]> = [];
  let outcome: Outcome | undefined;
  if (tools.recorded) outcome = await converse(attempt, recordedRoute(routes, tools.recorded));
  else await run.beforeLaunch?.(kind, routes);
  while (!outcome) {
    const route = run.router.current(kind, routes);
    const tried = route && (await converse(attempt, route));
    if (!route || !tried) outcome = outcomes.failed("deferred", "every route is rate limited or resting");
    else if (tried.record.stop !== "rate_limited" || routes.length === 1) outcome = tried;
    else {
      hops.push({ ...route, reason: tried.record.reason });
      run.router.limited(kind, routes, route);
    }
  }
  const record = { ...outcome.record, usage: attempt.usage, hops: hops.length > 0 ? hops : undefined };
  return { ...outcome, record, transcript: attempt.transcript || undefined };
}

/** Counts a launch. Returns the attempt's outcome if a limit forbids it. */
function refuseLaunch({ tools, outcomes }: AgentAttempt): Outcome | undefined {
  const reason = tools.launch();
  return reason === undefined ? undefined : { ...outcomes.failed("deferred", reason), untapeable: reason };
}

async function converse(attempt: AgentAttempt, route: Route): Promise<Outcome> {
  const { run, context, outcomes, unit, tools, output } = attempt;
  const { spec, instructions } = attempt.agent;
  const refused = refuseLaunch(attempt);
  if (refused) return refused;
  let agent: Agent;
  let conversation: Conversation;
  try {
    agent = taskStubOf(run)?.agent(route.agent, attempt) ?? run.agentFor(route.agent);
    conversation = await agent.open({
      call: { key: context.key, kind: context.kind, unit, attempt: context.attempt, params: plainJson(context.params) },
      cwd: context.cwd,
      projectRoot: run.projectRoot,
      model: route.model,
      recordedModel: tools.recorded?.model,
      outputSchema: output.jsonSchema,
      maxTurns: spec.maxTurns,
      maxCostUsd: tools.costLeft(),
      mcpServers: spec.mcpServers,
      plugin: spec.plugin,
      signal: context.signal,
      relay: tools.relay,
      hidden: tools.hidden,
      offline: tools.recorded !== undefined,
    });
  } catch (error) {
    if (!(error instanceof FlowtapeError)) throw error;
    return outcomes.untapeable("error", error);
  }
  try {
    for (const environment of conversation.environments ?? []) run.codec.redactor.learn(environment);
    const request = agent.needsOutputInstructions && output.request(conversation.outputPath);
    return await holdRounds(attempt, conversation, route, request ? `${instructions}\n\n${request}` : instructions);
  } finally {
    await conversation.close();
  }
}

async function holdRounds(attempt: AgentAttempt, conversation: Conversation, route: Route, instructions: string) {
  const { run, outcomes, context, definition, output, taskSignal } = attempt;
  const { corrections: allowed = DEFAULT_CORRECTIONS, partialOn } = definition.options;
  const places = run.codec.places.with(conversation.places);
  const stored = (text: string) => places.hide(run.codec.redactor.text(text));
  const corrections: string[][] = [];
  /** The verdict on the agent's latest output. It is cleared when the agent is sent back to correct that. */
  let verdict: Verdict | undefined;

  function note(event: TranscriptEvent): void {
    attempt.transcript += `${JSON.stringify(mapStrings(run.codec.redactor.json(event), places.hide))}\n`;
  }

  async function judge(message: string, within = context): Promise<Verdict> {
    const read = await output.read(conversation.outputPath, message);
    return read.ok ? checkOutput(definition, read.given, within) : read;
  }

  async function correctionFor(message: string): Promise<string | undefined> {
    verdict ??= await judge(message);
    if (verdict.ok || corrections.length >= allowed || context.signal.aborted) return undefined;
    const { problems } = verdict;
    verdict = undefined;
    corrections.push(problems.map((problem) => stored(problem)));
    return output.correction(problems, conversation.outputPath);
  }

  // The user's own stop hook can keep the agent working after ours has let it stop, so each stop is judged afresh.
  function beforeStop(message: string) {
    verdict = undefined;
    return correctionFor(message);
  }

  async function outcomeOf(reply: AgentReply): Promise<Outcome> {
    if (reply.stop === "completed" && verdict && (verdict.ok || !context.signal.aborted))
      return outcomes.judged(verdict);
    const { stop, reason = `the agent ended with ${stop}` } = context.signal.aborted ? attempt.aborted() : reply;
    if (partialOn?.includes(stop) && !taskSignal.aborted) {
      const verdict = await judge(reply.message, { ...context, signal: taskSignal });
      if (verdict.ok) return outcomes.judged(verdict, `${stop}: ${reason}`);
    }
    const record: Attempt = { stop, reason: stored(reason) };
    if (reply.code) record.error = { name: "AgentError", message: stored(reason), code: reply.code };
    const cause = outcomes.causeOf(record, context.key, run.fail);
    if (!CIRCUMSTANCES.includes(reply.code)) return { record, cause };
    return { record: { ...record, retryable: false }, cause, untapeable: reason };
  }

  for (let prompt = instructions; ; ) {
    note({ type: "prompt", text: prompt, round: corrections.length });
    const sent = await conversation.send({ prompt, round: corrections.length, beforeStop });
    const reply = attempt.tools.relay?.hasRefused?.() ? asPlainFailure(sent) : sent;
    run.codec.redactor.learn();
    reply.transcript.forEach(note);
    attempt.usage = sumUsage([attempt.usage, reply.usage]);
    attempt.tools.spend(reply.usage);
    if (reply.quota !== undefined) run.router.noteQuota(route, reply.quota);
    const correction = reply.stop === "completed" && (await correctionFor(reply.message));
    const outcome = correction ? refuseLaunch(attempt) : await outcomeOf(reply);
    if (outcome) {
      Object.assign(outcome.record, {
        agent: route.agent,
        agentVersion: reply.version,
        model: route.model ?? reply.model,
        message: reply.message ? stored(reply.message) : undefined,
        corrections: corrections.length > 0 ? corrections : undefined,
      });
      return { ...outcome, process: reply.process };
    }
    prompt = correction as string;
  }
}

/** An agent repeats flowtape's refusal, which quotes the request. Words such as "rate limit" in that say nothing of the provider. */
function asPlainFailure(reply: AgentReply): AgentReply {
  const blamesProvider = reply.stop === "rate_limited" || reply.stop === "timeout" || reply.code === "refused_key";
  return blamesProvider ? { ...reply, stop: "error", code: undefined } : reply;
}

function recordedRoute(routes: [Route, ...Route[]], { agent, model }: Attempt): Route {
  const ofAgent = routes.filter((route) => route.agent === agent);
  return ofAgent.find((route) => route.model === model) ?? ofAgent[0] ?? routes[0];
}
