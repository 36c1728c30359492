import type { Closed, OpenTask, Outcome, TaskBackend, TaskCall, Work } from "../context/task-backend.ts";
import { nextTurn } from "../core/clock.ts";
import { FlowtapeError } from "../core/errors.ts";
import { isOk } from "../core/types/task-result.ts";
import { answerCount, blobProblem } from "../tape/contents.ts";
import type { Attempt, Tape } from "../tape/format.ts";
import type { BackendParts } from "./backend-parts.ts";
import type { DecidedCall } from "./choose/decided-call.ts";
import type { Policy } from "./choose/policy.ts";
import { Refusals } from "./choose/refusals.ts";
import { type Choice, isReadable, type ReadableTape } from "./choose/tape-index.ts";
import type { Enclosing } from "./execute/enclosing.ts";
import { Execution } from "./execute/execution.ts";
import { observeNestedTape } from "./observe/nested-tasks.ts";
import type { Observation } from "./observe/observation.ts";
import { CompletionOrder } from "./play/completion-order.ts";
import { attemptOf, playAttempt, refused } from "./play/play.ts";
import { LiveTask, type LiveTaskOptions } from "./record/live-task.ts";
import { isOnlyDiverged } from "./refresh/divergence.ts";
import { mayBeServersWork, watchServerFiles } from "./refresh/played-servers.ts";
import { Proof } from "./refresh/proof.ts";
import type { Proved } from "./refresh/proved.ts";
import { RecordedAnswers } from "./resume/recorded-answers.ts";

/** What can become of a call: it is refused, played, executed, proved or run live. */
export class Actions {
  readonly #parts: BackendParts;
  readonly #ranks: Map<string, number>;
  readonly #completionOrder: CompletionOrder;
  readonly #refusals: Refusals;

  constructor(parts: BackendParts, outer?: Actions) {
    this.#completionOrder = outer ? outer.#completionOrder : new CompletionOrder();
    this.#parts = parts;
    this.#ranks = outer ? outer.#ranks : new Map(parts.order.map((id, rank) => [id, rank]));
    this.#refusals = new Refusals(parts.run, parts.parentKey);
  }

  hold(): () => void {
    return this.#completionOrder.hold();
  }

  /**
   * A refusal is reported after all played tasks. The flow may cancel this call first, as it did while recording, and
   * then no tape is needed.
   */
  refused(call: TaskCall, decided: DecidedCall, problem: string): OpenTask {
    const { turn, done } = this.#completionOrder.wait(Number.MAX_SAFE_INTEGER);
    return {
      source: "played",
      turn,
      attempt: async () => this.#failure(call, decided, problem),
      close: async () => {
        done();
        return {};
      },
    };
  }

  #failure({ key }: TaskCall, decided: DecidedCall, problem: string): Outcome {
    const { run, enclosing, policy } = this.#parts;
    const lacksTape = decided.match === "missing";
    decided.problem = problem;
    if (enclosing && policy.refresh) enclosing.disprove(decided.proof ?? { outcome: "diverged", problem });
    else run.fail(lacksTape ? problem : `${key}: ${problem}`, key);
    return refused(run, lacksTape ? `no tape for ${key}` : problem);
  }

  played(call: TaskCall, decided: DecidedCall, indexed: ReadableTape): OpenTask {
    const { run, recorder, parentKey, enclosing } = this.#parts;
    const { tape } = indexed;
    decided.action = "played";
    const id = recorder?.keepPlayed(call, indexed) ?? indexed.id;
    const { turn, done } = this.#completionOrder.wait(this.#ranks.get(indexed.id) ?? this.#ranks.size);
    const tapeKey = parentKey ?? tape.key;
    return {
      source: "played",
      tape: tapeUse(decided, tape, id),
      turn,
      attempt: async (number, work) => {
        const recorded = attemptOf(tape, number);
        if (enclosing?.observation && number === 1)
          await this.#addToEnclosing(call, tape, enclosing, enclosing.observation);
        enclosing?.trace?.willWrite(recorded.files?.map(({ path }) => path) ?? [], { deep: true });
        enclosing?.trace?.addInner({ files: [], unkept: recorded.unkept ?? [] });
        run.observer.effects.played([call, ...(enclosing?.trace?.writer ?? [])], recorded);
        try {
          const outcome = await playAttempt(
            run,
            { decided, tapeKey, recorded, enclosing, inner: this.#inner(recorded, tapeKey) },
            work,
          );
          if (isOk(recorded.stop))
            decided.refusedOutput = isOk(outcome.record.stop) ? undefined : outcome.record.reason;
          return outcome;
        } catch (error) {
          if (!(error instanceof FlowtapeError)) throw error;
          if (/_blob$|^corrupt_tape$/.test(error.code)) decided.match = "corrupt";
          return this.#failure(call, decided, error.message);
        }
      },
      close: async () => {
        recorder?.finished(id);
        done();
        return {};
      },
    };
  }

  /** Makes a played tape part of the new tape of the attempt around it. */
  async #addToEnclosing(call: TaskCall, tape: Tape, enclosing: Enclosing, observation: Observation): Promise<void> {
    const { run, policy } = this.#parts;
    await enclosing.watch(call.changes);
    observeNestedTape(observation, tape, enclosing.blobs, run);
    enclosing.tapes.push({ ...tape, key: call.key });
    enclosing.noteAnswers({ hasReused: true });
    if (policy.spends) run.budget.countAnswers(answerCount(tape), 0);
  }

  /** Proved tasks run one at a time, in the recorded order, so that the flow takes the way that it took then. */
  proved(call: TaskCall, decided: DecidedCall, indexed: ReadableTape | undefined, otherwise: () => OpenTask): OpenTask {
    const report = (proved: Proved) => {
      decided.proof = proved;
    };
    const isStale = decided.match !== "exact" && !isOnlyDiverged(decided.why);
    const options = { tape: indexed?.tape, isStale, absent: decided.absent ?? [], otherwise, report };
    const proof = new Proof(this.#parts, call, options);
    const { turn, done } = this.#completionOrder.wait(this.#ranks.get(indexed?.id ?? "") ?? this.#ranks.size);
    decided.action = "executed";
    return {
      source: "executed",
      tape: indexed && tapeUse(decided, indexed.tape, indexed.id),
      turn,
      attempt: (number, work) => proof.attempt(number, work),
      startsOver: (stop) => proof.startsOver(stop),
      close: async (end) => {
        done();
        return proof.close(end);
      },
    };
  }

  executed(call: TaskCall, decided: DecidedCall, indexed?: ReadableTape): OpenTask {
    const { run, recorder, parentKey } = this.#parts;
    const tape = indexed?.tape;
    const tapeKey = parentKey ?? tape?.key ?? call.key;
    const execution = new Execution(this.#parts, call, { onMiss: "fail", makesTape: false, tapeKey });
    decided.action = "executed";
    const id = indexed && (recorder?.keepPlayed(call, indexed) ?? indexed.id);
    const attempt = async (number: number, work: Work): Promise<Outcome> => {
      // A recorded attempt that failed before its first request has no answers, so those of the next one are used.
      const later = tape?.attempts.slice(number - 1).find((candidate) => candidate.exchanges ?? candidate.tasks);
      const recorded = later ?? attemptOf(tape, number);
      if (tape && call.type === "agent" && recorded.untaped !== undefined) {
        return this.#failure(call, decided, this.#refusals.notExecutable(tape, recorded.untaped));
      }
      const answers = RecordedAnswers.all([recorded], run.deck?.blobs);
      const unchangedFiles = watchServerFiles(recorded, run);
      const inner = (within: Enclosing) => this.#inner(recorded, tapeKey, within);
      const outcome = await execution.attempt(work, { recorded, answers, inner });
      // A trial of a fault is compared with another run that lacks the server's files too, so there they do not count.
      const lacking = isOk(outcome.record.stop) && !run.faults.isActive ? unchangedFiles() : [];
      if (lacking.length === 0) return outcome;
      const remedy = "play its tape instead; or, to let the server really run, give it tape: false";
      return this.#failure(call, decided, `${mayBeServersWork(lacking)}\n  ${remedy}`);
    };
    return {
      source: "executed",
      tape: tape && id !== undefined ? tapeUse(decided, tape, id) : undefined,
      attempt,
      close: async () => {
        if (id !== undefined) recorder?.finished(id);
        return {};
      },
    };
  }

  /** With `asksServers`, no recorded answer of an MCP server is given again. */
  live(call: TaskCall, choice: Choice, { asksServers = false } = {}): OpenTask {
    const { run, recorder, enclosing, parentKey } = this.#parts;
    const { fingerprint } = call;
    const slot = recorder?.reserve(call, choice);
    const outer = this.#parts.logPlace;
    const options: LiveTaskOptions = {
      tapeKey: parentKey ?? slot?.key ?? call.key,
      previous: slot?.previous,
      resumed: this.#resumable(choice),
      asksServers,
      logPlace: slot?.log
        ? { log: slot.log, task: "" }
        : outer && { ...outer, task: `${outer.task}/${call.kind}/${call.key}` },
    };
    const task = new LiveTask(this.#parts, call, options);
    return {
      source: "live",
      tape: slot && run.deck && { key: slot.key, id: slot.id, stale: false, borrowed: false },
      attempt: (number, work) => task.attempt(number, work),
      startsOver: (stop) => task.startsOver(stop),
      close: async ({ stop, interrupted }): Promise<Closed> => {
        const { blobs, untapeable: found } = task.execution;
        const tape = task.tape(stop);
        const untapeable =
          typeof fingerprint === "string" ? { problem: `it has no fingerprint: ${fingerprint}` } : found;
        if (untapeable) enclosing?.keepOffTape(untapeable);
        const isCutShort = stop === "cancelled" && interrupted;
        const closed = slot && recorder ? recorder.store(slot, isCutShort ? undefined : tape, blobs, untapeable) : {};
        // Played tasks end one per turn of the event loop. Live ones do too, so that a replay repeats the recorded order.
        await nextTurn();
        if (slot) recorder?.finished(slot.id);
        else if (tape) enclosing?.tapes.push(tape);
        return closed;
      },
    };
  }

  /** The tape that a live task goes on from. One that another call has matched is left alone: its answers are that call's. */
  #resumable({ match, indexed }: Choice): LiveTaskOptions["resumed"] {
    const { run, policy } = this.#parts;
    if (!policy.plays || !run.deck || !indexed || !isReadable(indexed) || (match !== "exact" && indexed.taken))
      return undefined;
    const { id, tape } = indexed;
    const kept = policy.redo?.answersKept(id, tape) ?? Number.POSITIVE_INFINITY;
    return kept > 0 && blobProblem(tape, run.deck.blobs) === undefined ? { tape, kept } : undefined;
  }

  /**
   * The backend for tasks that are called inside a played or executed attempt. Agent tasks are played from the tapes
   * inside `recorded`. Function tasks really run if the attempt around them does.
   */
  #inner(recorded: Attempt, parentKey: string, enclosing?: Enclosing): TaskBackend {
    const outer = this.#parts.policy;
    const policy: Policy = {
      plays: true,
      spends: false,
      strict: outer.strict,
      executes: (kind, type) => (enclosing !== undefined && type === "function") || outer.executes(kind, type),
    };
    // Few tasks call others, so the backend is made only when one does.
    let made: TaskBackend | undefined;
    const backend = (): TaskBackend => {
      made ??= this.#parts.inner(recorded.tasks ?? [], { policy, enclosing, parentKey });
      return made;
    };
    return {
      alwaysLive: false,
      fingerprints: "required",
      hold: () => backend().hold(),
      open: (call) => backend().open(call),
      forFork: (fork) => backend().forFork(fork),
      enclosing,
    };
  }
}

function tapeUse({ match, why }: DecidedCall, { key }: Tape, id: string): OpenTask["tape"] {
  const borrowed = match === "borrowed";
  return { key, id, stale: match === "stale" || (borrowed && why.length > 0), borrowed };
}
