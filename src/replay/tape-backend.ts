import type { OpenTask, TaskBackend, TaskCall } from "../context/task-backend.ts";
import { causeId } from "../core/diff/causes.ts";
import { OLD_GUESS_WARNING } from "../core/redact/marks.ts";
import type { Difference, Fingerprinted } from "../core/types/fingerprint.ts";
import { isOk } from "../core/types/task-result.ts";
import { matchesByOldGuess, otherSecrets } from "../fingerprint/compare.ts";
import type { BlobSource } from "../tape/blobs.ts";
import { answerCount, blobProblem, finalAttempt, hashOnlyFiles } from "../tape/contents.ts";
import type { Tape } from "../tape/format.ts";
import { idOf } from "../tape/names.ts";
import { Actions } from "./actions.ts";
import type { BackendParts } from "./backend-parts.ts";
import { type Decision, decide, type Facts } from "./choose/decide.ts";
import type { DecidedCall } from "./choose/decided-call.ts";
import { isChosen } from "./choose/policy.ts";
import { Refusals } from "./choose/refusals.ts";
import { type Choice, isReadable, type ReadableTape, TapeIndex } from "./choose/tape-index.ts";
import { type Enclosing, enclosingInFork } from "./execute/enclosing.ts";
import { observeNestedCall } from "./observe/nested-tasks.ts";
import type { ReplayContext } from "./observe/observer.ts";
import { restate } from "./observe/store.ts";
import { tapesThatMarked } from "./play/played-marks.ts";
import { runsForFault, withFirstAttemptStruck } from "./play/struck-task.ts";
import { isOnlyDiverged } from "./refresh/divergence.ts";
import { doubtOfServers } from "./refresh/played-servers.ts";
import { isRequested, needsConsent, programsOf, whyUnprovable } from "./refresh/proved.ts";
import { compareWithTapes } from "./stale/compare.ts";

const MOST_BORROWS = 100;

/** Answers a run's calls from its deck: finds each call's tape, asks `decide` what to do, and has `Actions` do it. */
export class TapeBackend implements TaskBackend {
  readonly decisions: DecidedCall[];
  readonly #parts: BackendParts;
  readonly #actions: Actions;
  readonly #borrows = new Map<string, number>();
  readonly #refusals: Refusals;
  readonly #moments: { count: number };

  /** A fork's backend has the `outer` one of its caller. */
  constructor(given: Omit<BackendParts, "inner">, outer?: TapeBackend) {
    const parts: BackendParts = { ...given, inner: (tapes, fields) => innerBackend(given.run, tapes, fields) };
    this.#parts = parts;
    this.decisions = outer?.decisions ?? [];
    this.#moments = outer ? outer.#moments : { count: 0 };
    this.#actions = new Actions(parts, outer ? outer.#actions : undefined);
    this.#refusals = new Refusals(parts.run, parts.parentKey);
  }

  get enclosing(): Enclosing | undefined {
    return this.#parts.enclosing;
  }

  forFork(run: ReplayContext): TaskBackend {
    const { enclosing } = this.#parts;
    return new TapeBackend({ ...this.#parts, run, enclosing: enclosing && enclosingInFork(enclosing, run) }, this);
  }

  get alwaysLive(): boolean {
    return !this.#parts.policy.plays;
  }

  get fingerprints(): "required" | "optional" {
    return this.#parts.run.deck ? "required" : "optional";
  }

  hold(): () => void {
    return this.#actions.hold();
  }

  hasTapes(kind: string, family: string): boolean | undefined {
    return this.#parts.run.deck && this.#parts.tapeIndex.hasFamily(kind, family);
  }

  open(call: TaskCall): OpenTask {
    const { run, tapeIndex, enclosing } = this.#parts;
    const { fingerprint } = call;
    if (enclosing?.observation) observeNestedCall(enclosing.observation, call, run);
    if (typeof fingerprint === "string") return this.#actions.live(call, { match: "missing" });
    const { choice, why, absent } = this.#findTape(call, fingerprint);
    const { match, indexed } = choice;
    const ownId = tapeIndex.ownId(call);
    const decided: DecidedCall = {
      key: call.key,
      kind: call.kind,
      id: indexed?.id ?? ownId,
      ownId,
      match,
      action: "refused",
      fingerprint: fingerprint.fingerprint,
      today: match === "exact" ? undefined : fingerprint,
      why,
      absent,
      marksFrom: tapesThatMarked(run, call),
      fork: run.fork?.name,
      mayRefresh: call.declared.mayRefresh,
      started: ++this.#moments.count,
    };
    this.decisions.push(decided);
    if (choice.match === "stale") this.#noteStale(call, choice.indexed.tape, decided);
    const facts = this.#factsOf(call, choice, decided);
    facts.proves = this.#proves(call, choice, decided);
    if (facts.isUnplayable && facts.plays && !facts.executes && !facts.forced) decided.match = "unplayable";
    const open = this.#underFaults(call, choice, facts, () => this.#carryOut(facts, call, choice, decided));
    return {
      ...open,
      close: async (end) => {
        const closed = await open.close(end);
        decided.ended = ++this.#moments.count;
        return closed;
      },
    };
  }

  #underFaults(call: TaskCall, { match, indexed }: Choice, facts: Facts, carryOut: () => OpenTask): OpenTask {
    const { run, parentKey } = this.#parts;
    const { faults } = run;
    if (!faults.isActive) return carryOut();
    const tape = indexed && isReadable(indexed) && facts.plays && parentKey === undefined ? indexed.tape : undefined;
    if (tape && runsForFault(faults, call, tape, match === "borrowed")) facts.executes = true;
    const fault = faults.forTask(call, parentKey);
    return fault ? withFirstAttemptStruck(carryOut(), fault, call, this) : carryOut();
  }

  #noteStale(call: TaskCall, tape: Tape, decided: DecidedCall): void {
    const { run, policy, enclosing } = this.#parts;
    const { why, today } = decided;
    if (!isOnlyDiverged(why)) decided.cause = causeId(why, today?.params);
    if (!policy.accepts || enclosing || !isChosen(policy.accepts, tape.key, decided.cause)) return;
    decided.isAccepted = true;
    if (tape.observed) decided.restated = restate(tape, call, run);
  }

  /** The tape that a call gets, and how it differs from what the call asks today. */
  #findTape(call: TaskCall, fingerprint: Fingerprinted): { choice: Choice; why: Difference[]; absent?: string[] } {
    const { run, policy, tapeIndex, recorder } = this.#parts;
    const comparison = compareWithTapes(call, fingerprint, run, policy);
    const found = tapeIndex.choose(call, comparison.matches, { borrow: this.#mayBorrow });
    const choice = recorder?.reconcile(call, comparison.matches, found) ?? found;
    if (choice.match === "missing" || choice.match === "corrupt") return { choice, why: [] };
    const { tape, takenBy } = choice.indexed;
    // Only a proof asks for these.
    const absent = () => policy.refresh && comparison.absent(tape);
    if (choice.match !== "exact") {
      const why = comparison.differences(tape);
      const isSameButForSecrets = choice.match === "borrowed" && why.length === 0;
      return { choice, why: isSameButForSecrets ? otherSecrets(takenBy, fingerprint) : why, absent: absent() };
    }
    choice.indexed.takenBy = fingerprint;
    if (matchesByOldGuess(tape, fingerprint))
      run.warn(`${call.key}: its tape ${OLD_GUESS_WARNING}\n  record it again: ${run.remedies.again(call.key)}`);
    for (const name of comparison.unchecked(tape)) run.observer.unchecked.add(name);
    return { choice, why: [], absent: absent() };
  }

  get #mayBorrow(): "any" | "same" | "none" {
    const { policy, enclosing } = this.#parts;
    if (policy.spends || (policy.refresh && enclosing)) return "none";
    return policy.strict ? "same" : "any";
  }

  #factsOf(call: TaskCall, choice: Choice, { id, fingerprint, isAccepted }: DecidedCall): Facts {
    const { policy, recorder, run } = this.#parts;
    const { plays, redo } = policy;
    const facts: Facts = {
      match: choice.match,
      type: call.type,
      plays,
      strict: policy.strict && !isAccepted,
      maySpend: policy.spends && !redo?.notAsked.has(fingerprint),
      rerecords: redo !== undefined,
      forced: redo?.isForced(id),
      executes: plays && (call.alwaysRun || policy.executes(call.kind, call.type)),
    };
    if (choice.match === "missing") return facts;
    if (choice.match === "corrupt") return { isNewerFormat: choice.indexed.tape.code === "newer_format", ...facts };
    const { tape, taken } = choice.indexed;
    facts.isImported = tape.imported !== undefined;
    facts.isUnplayable = hashOnlyFiles(tape).length > 0;
    facts.lacksBlobs = redo && run.deck && blobProblem(tape, run.deck.blobs) !== undefined;
    facts.wasRateLimited = ["rate_limited", "deferred"].includes(finalAttempt(tape).stop);
    facts.belongsToAnother = taken || !recorder?.isFree(id);
    facts.hasFailed = tape.failed ?? (policy.redoesFailures && !isOk(finalAttempt(tape).stop));
    // Nothing says what a tape with no observations depends on, so it cannot go into the enclosing task's new tape.
    if (policy.spends && this.#parts.enclosing && !tape.observed) facts.forced = true;
    return facts;
  }

  /** Whether `refresh` runs this call. If it is asked to and cannot, the reason is noted on `decided`. */
  #proves(call: TaskCall, choice: Choice, decided: DecidedCall): boolean {
    const { policy, enclosing, parentKey, run } = this.#parts;
    const { refresh } = policy;
    if (!refresh) return false;
    if (choice.match === "missing") return enclosing !== undefined && call.type === "function";
    if (choice.match !== "exact" && choice.match !== "stale") return false;
    const { tape, taken } = choice.indexed;
    const isStale = choice.match === "stale";
    // `accept` runs a task only to learn today's requests, and there are none to take where the tape has no answer.
    const isWanted = policy.accepts ? decided.isAccepted && answerCount(tape) > 0 : isRequested(refresh, tape, isStale);
    if (!enclosing && !isWanted) return false;
    const isNamed = refresh.keys.includes(parentKey ?? tape.key);
    const problem =
      doubtOfServers(tape, decided.why, call, run) ??
      (isStale && taken ? "another call has matched its tape" : undefined) ??
      blobProblem(tape, run.deck?.blobs as BlobSource)?.message ??
      whyUnprovable(tape, call, isNamed);
    if (problem !== undefined)
      decided.proof = { outcome: "unprovable", problem: enclosing ? `${call.key} inside it: ${problem}` : problem };
    const starts = isNamed || refresh.mayStartPrograms || call.alwaysRun ? [] : programsOf(tape);
    if (starts.length > 0) decided.proof ??= needsConsent(starts);
    return decided.proof === undefined;
  }

  #carryOut(facts: Facts, call: TaskCall, choice: Choice, decided: DecidedCall): OpenTask {
    const actions = this.#actions;
    const decision = decide(facts);
    if (decision.action === "record") {
      decided.action = "live";
      const tape = choice.indexed && isReadable(choice.indexed) ? choice.indexed.tape : undefined;
      const doubt = tape && doubtOfServers(tape, decided.why, call, this.#parts.run);
      return actions.live(call, choice, { asksServers: doubt !== undefined });
    }
    if (choice.match === "borrowed") this.#countBorrowing(call, choice.indexed.tape, decided, decision);
    const indexed = choice.indexed as ReadableTape;
    switch (decision.action) {
      case "refuse":
        if (decision.because === "stale") this.#explainStale(call, choice, decided);
        return actions.refused(call, decided, this.#refusals.explain(decision.because, call, choice, decided));
      case "prove":
        return actions.proved(call, decided, indexed, () =>
          this.#carryOut({ ...facts, proves: false }, call, choice, decided),
        );
      case "execute":
        return actions.executed(call, decided, indexed);
      case "stale":
        if (!decided.isAccepted) this.#parts.run.playedStale(this.#explainStale(call, choice, decided), decided.cause);
        return actions.played(call, decided, indexed);
      default:
        return actions.played(call, decided, indexed);
    }
  }

  #explainStale(call: TaskCall, choice: Choice, decided: DecidedCall): string {
    const problem = `${call.key}: ${this.#refusals.explain("stale", call, choice, decided)}`;
    decided.staleProblem = this.#parts.run.codec.redactor.text(problem);
    decided.stepsForCause = this.#refusals.steps((choice.indexed as ReadableTape).tape, decided.why, {
      isForAll: true,
    });
    return decided.staleProblem;
  }

  /** A loop that waits for another answer would borrow the same tape for ever, so borrowing has a limit. */
  #countBorrowing(call: TaskCall, tape: Tape, { why }: DecidedCall, { action }: Decision): void {
    const { run, tapeIndex } = this.#parts;
    const family = tapeIndex.familyIdOf(call);
    const borrows = (this.#borrows.get(family) ?? 0) + 1;
    this.#borrows.set(family, borrows);
    if (borrows > MOST_BORROWS) run.abort(this.#refusals.endlessLoop(call, MOST_BORROWS));
    else if (action === "execute") return;
    else if (why.length > 0) run.playedStale(this.#refusals.borrowed(call, tape, why));
    else if (borrows <= 3) run.warn(this.#refusals.borrowed(call, tape, why));
  }
}

function innerBackend(run: ReplayContext, ...[tapes, parts]: Parameters<BackendParts["inner"]>): TapeBackend {
  const entries = tapes.map((tape): [string, Tape] => [idOf(tape) ?? "", tape]);
  return new TapeBackend({ ...parts, run, tapeIndex: new TapeIndex(entries), order: entries.map(([id]) => id) });
}
