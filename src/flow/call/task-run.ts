import { performance } from "node:perf_hooks";
import type { Declared, OpenTask, Outcome } from "../../context/task-backend.ts";
import { type Awaitable, andThen, isPending, recovering } from "../../core/awaitable.ts";
import { now, sleep } from "../../core/clock.ts";
import { FlowtapeError, messageOf } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import { whenAborted } from "../../core/signals.ts";
import type { AttemptSummary, TaskEvent } from "../../core/types/events.ts";
import type { Fingerprinted } from "../../core/types/fingerprint.ts";
import { isOk, type Stop, type TaskResult } from "../../core/types/task-result.ts";
import { numbered } from "../../tape/names.ts";
import { spacedBranchWarnings } from "../../workspace/dead-branches.ts";
import type { InputFiles } from "../../workspace/workspace.ts";
import { AttemptWork, type Started } from "../attempt/attempt.ts";
import type { Definition } from "../declare/definition.ts";
import type { CallOptions } from "../declare/options.ts";
import { fingerprintCall } from "./fingerprint-call.ts";
import { type AgentSpec, agentSpecOf, type Prepared, prepare, settingOf } from "./prepare.ts";
import { storedNames } from "./stored-names.ts";
import type { TaskGroup } from "./task-group.ts";
import { absentInputs, watchInputs } from "./watch-inputs.ts";

export interface Call {
  unit: string | null;
  params: unknown;
  options: unknown;
}

const RETRIED: readonly Stop[] = ["error", "timeout", "rate_limited", "invalid_output"];

/**
 * One call of a task, from its key to its result.
 *
 * Objects on the path of a played task never have a spread before new fields. Node 20 gives each such object a
 * hidden class of its own, which is slow and takes much memory when ten thousand tasks are waiting.
 */
export class TaskRun {
  readonly #group: TaskGroup;
  readonly #definition: Definition;
  readonly #call: Call;
  readonly #unit: string | null;
  readonly #family: string;
  readonly #number: number;
  readonly #key: string;
  readonly #signal: AbortSignal;
  readonly #history: AttemptSummary[] = [];
  #releaseClaim: (() => void) | undefined;
  #releaseSlot: (() => void) | undefined;
  #startedAt = now();
  #readyAt = 0;
  #fingerprint: string | undefined;
  #open: OpenTask | undefined;

  constructor(group: TaskGroup, definition: Definition, call: Call) {
    const { key, signal } = callOptions(definition, call.options);
    const { unit, family } = storedNames(definition.kind, call.unit, key, group);
    this.#group = group;
    this.#definition = definition;
    this.#call = call;
    this.#unit = unit;
    this.#family = family;
    this.#number = group.count(definition.kind, family);
    this.#key = numbered(family, this.#number);
    const outer = group.parent?.signal ?? group.run.interrupted;
    this.#signal = signal ? AbortSignal.any([signal, outer]) : outer;
  }

  async result(report?: (event: TaskEvent) => void): Promise<TaskResult> {
    const { run, dropped } = this.#group;
    this.#group.taskBegan();
    try {
      const outcome = await this.#perform();
      const interrupted = run.interrupted.aborted || dropped.aborted;
      const closed = await this.#open?.close({ stop: outcome.record.stop, interrupted });
      if (!closed?.failure) return this.#ended(outcome, closed?.uncaptured, report);
      return this.#ended({ record: { stop: "error", reason: closed.failure } }, closed.uncaptured, report);
    } finally {
      this.#releaseClaim?.();
      this.#releaseSlot?.();
      this.#group.taskEnded();
    }
  }

  #ended(outcome: Outcome, uncaptured: string | undefined, report?: (event: TaskEvent) => void): TaskResult {
    const { run, parent, backend } = this.#group;
    const { stop, reason: stored, output } = outcome.record;
    const { source = backend.source ?? (backend.alwaysLive ? "live" : "played"), tape } = this.#open ?? {};
    const key = this.#key;
    const attempts = this.#history.length;
    const defaultReason = isOk(stop) ? null : stop;
    const reason = stored === undefined ? defaultReason : run.codec.places.restore(stored);
    if (isOk(stop)) run.journal?.output(this.#key, outcome.parsed ?? output, parent?.key);
    if (isOk(stop) && !parent && run.deck) run.outputs.set(key, output);
    const event: TaskEvent = {
      event: "task",
      key,
      stop,
      reason,
      attempts,
      source,
      kind: this.#definition.kind,
      unit: this.#unit,
      tape: tape?.key ?? null,
      stale: tape?.stale ?? false,
      borrowed: tape?.borrowed ?? false,
      fingerprint: this.#fingerprint ?? null,
      parent: parent?.key,
      tapeId: tape?.id,
      uncaptured: uncaptured && run.codec.redactor.text(uncaptured),
      startedAt: this.#startedAt,
      endedAt: now(),
      history: this.#history,
    };
    if (run.fork) event.fork = run.fork.name;
    report?.(event);
    run.emit(event);
    if (isOk(stop)) return { key, stop, reason, attempts, source, ok: true, output: outcome.value };
    return { key, stop, reason: reason ?? stop, attempts, source, ok: false, cause: outcome.cause };
  }

  async #perform(): Promise<Outcome> {
    const group = this.#group;
    const { backend, run } = group;
    const given = {
      kind: this.#definition.kind,
      unit: this.#call.unit ?? "",
      key: this.#key,
      params: this.#call.params,
      cwd: run.workspace.root,
    };
    let release = backend.hold();
    try {
      // This `await` is never skipped. So in every mode, the caller's next statements run before the inputs are read.
      const prepared = await prepare(this.#definition, given, run);
      release();
      const globs = [...prepared.inputs.globs, ...prepared.changes.globs].filter(Boolean);
      for (const warning of spacedBranchWarnings(this.#definition.kind, globs)) run.warn(warning);
      const claim = group.claims.claim(prepared.inputs, prepared.changes);
      this.#releaseClaim = claim.release;
      if (claim.ready && !(await this.#waitFor(claim.ready))) return this.#cancelled();
      this.#readyAt = performance.now();
      if (backend.alwaysLive && !(await this.#takeSlot())) return this.#cancelled();

      if (run.fork) run.workspace.bringMatching?.(prepared.changes);
      const inputs = backend.fingerprints === "none" ? undefined : run.workspace.hashInputs(prepared.inputs);
      release = backend.hold();
      const opening = this.#openWith(prepared, inputs);
      const { open, agent } = isPending(opening) ? await opening : opening;
      release();
      const reallyRuns = open.source === "live" || open.source === "executed";
      if (open.turn) await open.turn;
      else if (reallyRuns && !backend.alwaysLive && !(await this.#takeSlot())) return this.#cancelled();
      if (this.#signal.aborted || (group.dropped.aborted && !open.tape)) return this.#cancelled();
      claim.started();

      this.#startedAt = now();
      const afterwards = reallyRuns && watchInputs(run, prepared, this.#call.params, inputs, open.source);
      const outcome = await this.#attempts({ group, unit: this.#unit, signal: this.#signal, agent, ...prepared }, open);
      if (afterwards) afterwards();
      return outcome;
    } catch (error) {
      release();
      // A throw before the task is opened comes from its params, globs, instructions or outside state.
      const stop = this.#open ? "error" : "invalid_input";
      return { record: { stop, reason: run.codec.text(messageOf(error)) }, cause: error };
    }
  }

  #openWith(
    prepared: Prepared,
    inputs: InputFiles | undefined,
  ): Awaitable<{ open: OpenTask; agent: Started["agent"] }> {
    const definition = this.#definition;
    const spec = definition.type === "agent" ? agentSpecOf(definition, this.#group.run) : undefined;
    return andThen(spec?.instructions(this.#group.run.workspace.lend(prepared.context)) ?? "", (instructions) => {
      const agent = spec && { spec, instructions };
      return andThen(this.#fingerprintOf(prepared, inputs, agent), (fingerprint) => {
        if (typeof fingerprint !== "string") this.#fingerprint = fingerprint.fingerprint;
        this.#open = this.#group.backend.open({
          fingerprint,
          unit: this.#unit,
          family: this.#family,
          type: definition.type,
          kind: definition.kind,
          call: this.#number,
          key: this.#key,
          changes: prepared.changes,
          alwaysRun: definition.type === "function" && definition.options.alwaysRun === true,
          readyAt: this.#readyAt,
          declared: declaredOf(prepared, inputs, spec),
        });
        return { open: this.#open, agent };
      });
    });
  }

  /** The call's fingerprint, or a string that says why it has none. */
  #fingerprintOf(prepared: Prepared, inputs: InputFiles | undefined, agent: Started["agent"]) {
    if (!inputs) return "it ran outside any run";
    const { backend, run } = this.#group;
    const facts = { unit: this.#call.unit, family: this.#family, inputs: inputs.hashes, agent };
    return recovering<Fingerprinted | string>(
      () => fingerprintCall(run, prepared, facts),
      (error) => {
        if (backend.fingerprints === "required") throw error;
        return messageOf(error);
      },
    );
  }

  async #attempts(task: Started, open: OpenTask): Promise<Outcome> {
    const { run, parent } = this.#group;
    const { kind, options } = this.#definition;
    const { source } = open;
    const isRunning = source === "live" || source === "executed";
    for (let attempt = 1; ; attempt++) {
      if (isRunning) {
        const where = { parent: parent?.key, ...(run.fork && { fork: run.fork.name }) };
        run.emit({ event: "attempt", key: this.#key, kind, source, attempt, ...where, startedAt: now() });
      }
      const outcome = await open.attempt(attempt, new AttemptWork(task, attempt));

      const summary = summaryOf(outcome);
      const { stop, retryable } = outcome.record;
      this.#history.push(summary);
      if (!RETRIED.includes(stop) || retryable === false || attempt > (options.retries ?? 0)) {
        if (!open.startsOver?.(stop)) return outcome;
        this.#history.length = attempt = 0;
        continue;
      }
      if (isRunning) run.emit({ event: "retry", key: this.#key, kind, parent: parent?.key, failed: summary });
      if (source === "live") {
        const first = settingOf(run.config, kind, "backoffMs") ?? (stop === "rate_limited" ? 1000 : 100);
        await sleep(Math.min(first * 2 ** (attempt - 1), Math.max(first, 30_000)), this.#signal);
      }
      if (this.#signal.aborted) return this.#cancelled();
    }
  }

  #takeSlot(): Promise<boolean> {
    const slot = this.#group.limiter.request();
    this.#releaseSlot = slot.release;
    return this.#waitFor(slot.ready);
  }

  /** False when the task was cancelled, or dropped, before its wait ended. */
  async #waitFor(ready: Promise<unknown>): Promise<boolean> {
    const signals = [this.#signal, this.#group.dropped];
    await Promise.race([ready, ...signals.map(whenAborted)]);
    return !signals.some((signal) => signal.aborted);
  }

  #cancelled(): Outcome {
    const reason = this.#signal.aborted ? "cancelled" : "the flow ended before it could start";
    return { record: { stop: "cancelled", reason } };
  }
}

function summaryOf({ record, answers, process }: Outcome): AttemptSummary {
  const { stop, reason, failedChecks, agent, model, corrections, hops, usage, durationMs } = record;
  return { stop, reason, failedChecks, agent, model, corrections, hops, usage, durationMs, answers, process };
}

function declaredOf(prepared: Prepared, files: InputFiles | undefined, spec: AgentSpec | undefined): Declared {
  const { definition, inputs } = prepared;
  const { site, options } = definition;
  const hasCode = options.version === undefined && (definition.type === "function" || options.validators !== undefined);
  return {
    site: hasCode ? site : undefined,
    file: site.files[0]?.path,
    observe: options.observe,
    mayRefresh: options.refresh !== false,
    inputs: inputs.globs,
    declaresInputs: () =>
      options.inputs !== undefined && files !== undefined && absentInputs(prepared, files).length === 0,
    run: definition.type === "function" ? definition.options.run : undefined,
    isLate: definition.isLate,
    params: prepared.context.params,
    hasOutsideState: options.outsideState !== undefined,
    agent: spec,
  };
}

export function callOptions({ kind }: Definition, options: unknown): CallOptions {
  if (options === undefined) return {};
  const fits = ([name, value]: [string, unknown]) =>
    value === undefined ||
    (name === "key" ? typeof value === "string" && value !== "" : name === "signal" && value instanceof AbortSignal);
  if (isObject(options) && Object.entries(options).every(fits)) return options;
  throw new FlowtapeError(
    "bad_call",
    `the arguments of ${kind} do not fit`,
    `call it as ${kind}(unit, params), ${kind}(unit) or ${kind}(params), then { key, signal }; a unit is a string`,
  );
}
