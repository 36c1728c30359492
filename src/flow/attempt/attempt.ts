import { setMaxListeners } from "node:events";
import type { RunContext } from "../../context/run-context.ts";
import type { LiveTools, MakeOutput, Outcome, TaskBackend, Work } from "../../context/task-backend.ts";
import { type Awaitable, andThen, isPending } from "../../core/awaitable.ts";
import { clearRealTimeout, realTimeout } from "../../core/clock.ts";
import { FlowtapeError, messageOf } from "../../core/errors.ts";
import { callTaskFunction } from "../../core/process/node-call.ts";
import { onAbort, whenAborted } from "../../core/signals.ts";
import { isOk, type Stop } from "../../core/types/task-result.ts";
import { plainJson } from "../../fingerprint/values.ts";
import type { Attempt } from "../../tape/format.ts";
import { type InstructedAgent, type Prepared, settingOf } from "../call/prepare.ts";
import { type Parent, TaskGroup } from "../call/task-group.ts";
import type { Definition, FunctionDefinition } from "../declare/definition.ts";
import { PARTIAL, type PartialOutput, type TaskContext } from "../declare/options.ts";
import { flowScope } from "../flow-scope.ts";
import { checkOutput } from "./check-output.ts";
import { Outcomes } from "./outcomes.ts";
import { isStorable } from "./stored-error.ts";
import { SCRIPT_OR_TAPES, taskStubOf } from "./task-stub.ts";

/** A task that is ready for its attempts. */
export interface Started extends Prepared {
  group: TaskGroup;
  unit: string | null;
  /** Aborts when the task is cancelled. */
  signal: AbortSignal;
  agent?: InstructedAgent;
}

/** An attempt that is really running. */
export interface Running {
  run: RunContext;
  unit: string | null;
  context: TaskContext;
  outcomes: Outcomes;
  /** Unlike the context's signal, it does not abort on a timeout. */
  taskSignal: AbortSignal;
  /** Says whether the context's signal aborted for a timeout or for a cancellation. */
  aborted(): { stop: Stop; reason: string };
}

/** One attempt of a task, as its backend can have it done. */
export class AttemptWork implements Work {
  readonly #task: Started;
  readonly #number: number;
  readonly #outcomes: Outcomes;
  readonly #notes: Parent["notes"] = {};
  #ended = false;

  constructor(task: Started, number: number) {
    const { group, definition } = task;
    this.#task = task;
    this.#number = number;
    this.#outcomes = new Outcomes(group.run.codec, definition.options.output, group.backend.fingerprints);
  }

  async live(tools: LiveTools): Promise<Outcome> {
    const { group, definition, signal, unit, agent } = this.#task;
    const { run } = group;
    const outcomes = this.#outcomes;
    const taskStub =
      definition.type === "agent" || run.taskStub?.scripts(this.#task.context) ? taskStubOf(run) : undefined;
    try {
      if (!taskStub) await run.requireServices(definition.options.services ?? [], signal);
    } catch (error) {
      if (!(error instanceof FlowtapeError)) throw error;
      return outcomes.untapeable(signal.aborted ? "cancelled" : "error", error);
    }

    const timeoutMs = settingOf(run.config, definition.kind, "timeoutMs", definition.options.timeoutMs);
    const ending = attemptEnding(signal, tools.ended, timeoutMs);
    const context = this.#context(ending.signal);
    const running: Running = { run, unit, context, outcomes, taskSignal: signal, aborted: ending.why };
    try {
      const outcome = await this.#within(tools.inner, ending.signal, async () => {
        if (definition.type === "function")
          return taskStub?.perform(definition, running) ?? runFunction(definition, running);
        const { runAgent } = await import("./agent-attempt.ts");
        return runAgent(definition, agent as InstructedAgent, running, tools);
      });
      if (outcome.transcript) run.journal?.transcript(context.key, this.#number, outcome.transcript);
      return { ...outcome, record: { ...outcome.record, ...this.#notes } };
    } finally {
      ending.dispose();
    }
  }

  play(record: Attempt, inner: TaskBackend, transcript?: string): Awaitable<Outcome> {
    const { group, definition, signal, context } = this.#task;
    const { journal, codec } = group.run;
    if (group.run.taskStub?.scripts(context))
      group.run.fail(
        `${context.key}: its tape was played, and not the stub agent's script for it\n  ${SCRIPT_OR_TAPES}`,
      );
    for (const { name, row } of record.logs ?? []) journal?.log(name, row);
    for (const { name, value } of record.saves ?? []) journal?.save(name, value);
    if (transcript) journal?.transcript(context.key, this.#number, transcript);
    if (!isOk(record.stop)) return { record, cause: this.#outcomes.causeOf(record, context.key, group.run.fail) };
    // Validators run again below. What they log is on the tape already, so it must not be written twice.
    this.#ended = true;
    return this.#within(inner, signal, () => {
      const checking = checkOutput(definition, codec.decode(record.output), this.#context(signal));
      return andThen(checking, (verdict) => this.#outcomes.played(record, verdict));
    });
  }

  supply(make: MakeOutput, inner: TaskBackend): Promise<Outcome> {
    const { definition, signal, context } = this.#task;
    return this.#within(inner, signal, async () => {
      const given = make(definition.options.output, context);
      return this.#outcomes.judged(await checkOutput(definition, given, this.#context(signal)));
    });
  }

  /** Tasks that `work` calls belong to this attempt, and end before it does. */
  async #within(inner: TaskBackend, signal: AbortSignal, work: () => Awaitable<Outcome>): Promise<Outcome> {
    const { group, context } = this.#task;
    const nested = new TaskGroup(group.run, inner, { key: context.key, signal, notes: this.#notes });
    let outcome: Outcome;
    try {
      const working = flowScope.with({ group: nested, flow: undefined }, work);
      outcome = isPending(working) ? await working : working;
    } catch (error) {
      // The task's own throws are caught elsewhere. This is a validator that cannot start, or a transform that threw.
      outcome = this.#outcomes.thrown(error);
      if (error instanceof FlowtapeError) outcome = { ...outcome, untapeable: error.message };
      outcome.record.retryable = false;
    }
    const closing = nested.close({ dropWaiting: !isOk(outcome.record.stop) });
    if (closing) await closing;
    this.#ended = true;
    return outcome;
  }

  #context(signal: AbortSignal): TaskContext {
    const { run, parent, backend } = this.#task.group;
    const { kind, unit, key, params, cwd } = this.#task.context;
    const lists = parent ? [this.#notes, parent.notes] : [this.#notes];
    const stored = (value: unknown, root: string) => {
      run.codec.redactor.learn();
      // A run that records nothing need not fail on a value that a tape cannot hold, and logs it as plain JSON.
      const isKeptWhole = backend.fingerprints === "required" || isStorable(value);
      return run.codec.encode(isKeptWhole ? value : plainJson(value), root);
    };
    return run.workspace.lend<TaskContext>({
      kind,
      unit,
      key,
      params,
      cwd,
      attempt: this.#number,
      signal,
      log: (given, value) => {
        if (this.#ended || !run.journal) return;
        const row = stored(value, `log("${given}")`);
        const name = run.codec.text(given);
        for (const notes of lists) {
          notes.logs ??= [];
          notes.logs.push({ name, row });
        }
        run.journal.log(name, row);
      },
      save: (given, saved) => {
        if (this.#ended || !run.journal) return;
        const value = stored(saved, `save("${given}")`);
        const name = run.codec.text(given);
        for (const notes of lists)
          notes.saves = [...(notes.saves ?? []).filter((old) => old.name !== name), { name, value }];
        run.journal.save(name, value);
      },
    });
  }
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** The signal of one attempt. It aborts when the task is cancelled, when the traffic has `ended` it, or on a timeout. */
function attemptEnding(cancelled: AbortSignal, ended: AbortSignal | undefined, timeoutMs: number | undefined) {
  const ending = new AbortController();
  setMaxListeners(0, ending.signal);
  const timeout = `timed out after ${timeoutMs} ms`;
  const timeOut = () => ending.abort(new DOMException(timeout, "TimeoutError"));
  const timer = timeoutMs ? realTimeout(timeOut, Math.min(timeoutMs, LONGEST_TIMER_MS)) : undefined;
  if (cancelled.aborted) ending.abort(cancelled.reason);
  const stopListening = onAbort(cancelled, () => ending.abort(cancelled.reason));
  onAbort(ended, () => ending.abort(ended?.reason));
  return {
    signal: ending.signal,
    why(): { stop: Stop; reason: string } {
      if (cancelled.aborted) return { stop: "cancelled", reason: "cancelled" };
      if (ended?.aborted) return { stop: "error", reason: messageOf(ended.reason) };
      return { stop: "timeout", reason: timeout };
    },
    dispose() {
      clearRealTimeout(timer);
      stopListening();
    },
  };
}

export async function runFunction(definition: Definition & FunctionDefinition, running: Running): Promise<Outcome> {
  const { context, outcomes, aborted } = running;
  const { run, retryOn } = definition.options;
  const perform = async (): Promise<Outcome> => {
    let returned: unknown;
    try {
      returned = await callTaskFunction(run, context);
    } catch (error) {
      running.run.codec.redactor.learn();
      const outcome = outcomes.thrown(error);
      // The answer of `retryOn` goes on the tape: it may read what a tape cannot hold, so a replay does not ask it again.
      if (retryOn && !context.signal.aborted && !retryOn(error)) outcome.record.retryable = false;
      return outcome;
    }
    running.run.codec.redactor.learn();
    const part = returned instanceof Object && PARTIAL in returned ? (returned as PartialOutput<unknown>) : undefined;
    const verdict = await checkOutput(definition, part ? part.value : returned, context);
    return outcomes.judged(verdict, part && String(part.reason ?? "partial"));
  };
  // A function that ignores its signal cannot be stopped, only left behind.
  const outcome = context.signal.aborted ? undefined : await Promise.race([perform(), whenAborted(context.signal)]);
  if (outcome && (isOk(outcome.record.stop) || !context.signal.aborted)) return outcome;
  const { stop, reason } = aborted();
  return outcomes.failed(stop, reason);
}
