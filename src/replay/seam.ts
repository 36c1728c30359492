import { nextTurn } from "../core/clock.ts";
import { FlowtapeError } from "../core/errors.ts";
import type { Fingerprinted } from "../core/fingerprint.ts";
import { isOk } from "../core/task-result.ts";
import { differences } from "../fingerprint/compare.ts";
import { finalAttempt, tapeBlobs } from "../tape/contents.ts";
import type { Attempt, Tape } from "../tape/format.ts";
import { idOf } from "../tape/names.ts";
import type { Closed, OpenTask, Outcome, Seam, TaskCall, Work } from "../tape/seam.ts";
import { type Enclosing, Performance } from "./performance.ts";
import { attemptOf, playAttempt, refused } from "./play.ts";
import type { Recorder } from "./recorder.ts";
import { Refusals } from "./refusals.ts";
import { type Choice, type Readable, Shelf } from "./shelf.ts";
import type { Decision, Policy, Stage } from "./stage.ts";
import { Turns } from "./turns.ts";

const MOST_BORROWS = 100;

export interface SeamParts {
  stage: Stage;
  policy: Policy;
  shelf: Shelf;
  /** The ids of the tapes in their recorded finishing order. */
  order: readonly string[];
  /** Takes the tapes of a flow's live tasks. */
  recorder?: Recorder;
  /** For the tasks inside an attempt: that attempt, if it really runs, and the key of the tape that holds it. */
  enclosing?: Enclosing;
  parentKey?: string;
}

/** Decides for each call whether it is played, executed, run live or refused, and does that. */
export class TapeSeam implements Seam {
  readonly decisions: Decision[] = [];
  readonly #parts: SeamParts;
  readonly #ranks: Map<string, number>;
  readonly #turns = new Turns();
  readonly #borrows = new Map<string, number>();
  readonly #refusals: Refusals;
  #moments = 0;

  constructor(parts: SeamParts) {
    this.#parts = parts;
    this.#ranks = new Map(parts.order.map((id, rank) => [id, rank]));
    this.#refusals = new Refusals(parts.stage, parts.parentKey);
  }

  get alwaysLive(): boolean {
    return !this.#parts.policy.plays;
  }

  get fingerprints(): "required" | "optional" {
    return this.#parts.stage.deck ? "required" : "optional";
  }

  hold(): () => void {
    return this.#turns.hold();
  }

  open(call: TaskCall): OpenTask {
    const { policy, shelf, recorder } = this.#parts;
    const { fingerprint } = call;
    if (typeof fingerprint === "string") return this.#live(call, { match: "missing" });
    const borrow = policy.spends ? "none" : policy.strict ? "same" : "any";
    const found = shelf.choose(call, fingerprint, { borrow });
    const choice = recorder?.reconcile(call, fingerprint, found) ?? found;
    const { match, shelved } = choice;
    const why =
      choice.match === "stale" || choice.match === "borrowed" ? differences(choice.shelved.tape, fingerprint) : [];
    const decision: Decision = {
      key: call.key,
      kind: call.kind,
      id: shelved?.id ?? shelf.ownId(call),
      match,
      action: "refused",
      fingerprint: fingerprint.fingerprint,
      today: match === "exact" ? undefined : fingerprint,
      why,
      started: ++this.#moments,
    };
    this.decisions.push(decision);
    const open = this.#decide(call, fingerprint, choice, decision);
    return {
      ...open,
      close: async (end) => {
        const closed = await open.close(end);
        decision.ended = ++this.#moments;
        return closed;
      },
    };
  }

  #decide(call: TaskCall, fingerprint: Fingerprinted, choice: Choice, decision: Decision): OpenTask {
    const { policy, stage } = this.#parts;
    const { redo } = policy;
    const refusals = this.#refusals;
    const refuse = (problem: string, reason = problem) => this.#refused(call, decision, problem, reason);
    const maySpend = policy.spends && !redo?.spared.has(fingerprint.fingerprint);
    const live = () => {
      decision.action = "live";
      return this.#live(call, choice);
    };

    if (choice.match === "corrupt") {
      const { code, message } = choice.shelved.tape;
      return maySpend && (redo || !policy.plays) && code !== "newer_format" ? live() : refuse(message);
    }
    if (!policy.plays || redo?.ids.has(decision.id)) return live();
    const executes = call.alwaysRun || policy.executes(call.kind, call.type);
    if (choice.match === "missing") {
      if (executes && call.type === "function" && !maySpend) return this.#executed(call, decision);
      return maySpend ? live() : refuse(refusals.missing(call, decision.id), `no tape for ${call.key}`);
    }

    const { shelved } = choice;
    const { tape, id } = shelved;
    const isStale = choice.match === "stale";
    const unplayable = refusals.unplayable(tape, id);
    if (unplayable !== undefined && !executes) decision.match = "unplayable";
    const refusesStale = isStale && (policy.strict || tape.imported !== undefined);
    if (maySpend) {
      const ranOut = !redo && ["rate_limited", "deferred"].includes(finalAttempt(tape).stop);
      // A stale tape that another call has matched is that call's answer, and playing it would be borrowing.
      const isOutdated =
        isStale && (refusesStale || redo !== undefined || shelved.taken || !this.#parts.recorder?.isFree(id));
      if (ranOut || isOutdated || decision.match === "unplayable" || (redo && this.#lacksBlobs(tape))) return live();
    }
    if (choice.match === "borrowed") {
      const family = this.#parts.shelf.familyIdOf(call);
      const borrows = (this.#borrows.get(family) ?? 0) + 1;
      this.#borrows.set(family, borrows);
      if (borrows > MOST_BORROWS) stage.abort(refusals.endlessLoop(call, MOST_BORROWS));
      else if (borrows <= 3 && !executes) stage.warn(refusals.borrowed(call, tape, decision.why));
    }
    if (executes) return this.#executed(call, decision, shelved);
    if (unplayable !== undefined) return refuse(unplayable);
    if (refusesStale) return refuse(refusals.stale(tape, id, decision.why));
    if (isStale) stage.warn(`${call.key}: ${refusals.stale(tape, id, decision.why)}`);
    return this.#played(call, decision, shelved);
  }

  #lacksBlobs(tape: Tape): boolean {
    const blobs = this.#parts.stage.deck?.blobs;
    try {
      if (blobs) for (const hash of tapeBlobs(tape, blobs)) blobs.get(hash);
      return false;
    } catch (error) {
      if (error instanceof FlowtapeError) return true;
      throw error;
    }
  }

  /** It waits behind every played task, by when the flow may have cancelled it, as it may have when recorded. */
  #refused(call: TaskCall, decision: Decision, problem: string, reason: string): OpenTask {
    const { turn, done } = this.#turns.wait(Number.MAX_SAFE_INTEGER);
    return {
      source: "played",
      turn,
      attempt: async () => this.#failure(call, decision, problem, reason),
      close: async () => {
        done();
        return {};
      },
    };
  }

  #failure(call: TaskCall, decision: Decision, problem: string, reason = problem): Outcome {
    decision.problem = problem;
    this.#parts.stage.fail(problem.startsWith(reason) && problem !== reason ? problem : `${call.key}: ${problem}`);
    return refused(this.#parts.stage, reason);
  }

  #played(call: TaskCall, decision: Decision, shelved: Readable): OpenTask {
    const { stage, recorder, parentKey } = this.#parts;
    const { tape } = shelved;
    decision.action = "played";
    const id = recorder?.keepPlayed(call, shelved) ?? shelved.id;
    const { turn, done } = this.#turns.wait(this.#ranks.get(shelved.id) ?? this.#ranks.size);
    const tapeKey = parentKey ?? tape.key;
    return {
      source: "played",
      tape: tapeUse(decision, tape, id),
      turn,
      attempt: async (number, work) => {
        const recorded = attemptOf(tape, number);
        try {
          const outcome = await playAttempt(
            stage,
            { key: call.key, tapeKey, recorded, inner: this.#inner(recorded, tapeKey) },
            work,
          );
          if (isOk(recorded.stop))
            decision.refusedOutput = isOk(outcome.record.stop) ? undefined : outcome.record.reason;
          return outcome;
        } catch (error) {
          if (!(error instanceof FlowtapeError)) throw error;
          if (/_blob$|^corrupt_tape$/.test(error.code)) decision.match = "corrupt";
          return this.#failure(call, decision, error.message);
        }
      },
      close: async () => {
        recorder?.finished(id);
        done();
        return {};
      },
    };
  }

  #executed(call: TaskCall, decision: Decision, shelved?: Readable): OpenTask {
    const { stage, recorder, enclosing, parentKey } = this.#parts;
    const performance = new Performance(stage, call, enclosing);
    const tape = shelved?.tape;
    const tapeKey = parentKey ?? tape?.key ?? call.key;
    decision.action = "executed";
    const id = shelved && (recorder?.keepPlayed(call, shelved) ?? shelved.id);
    const attempt = async (number: number, work: Work): Promise<Outcome> => {
      // An attempt that failed before its first request when recorded may get further now.
      const later = tape?.attempts.slice(number - 1).find((candidate) => candidate.exchanges ?? candidate.tasks);
      const against: Attempt = later ?? (tape ? attemptOf(tape, number) : { stop: "completed" });
      if (tape && call.type === "agent" && against.untaped !== undefined) {
        return this.#failure(call, decision, this.#refusals.notExecutable(tape, against.untaped));
      }
      return performance.attempt(work, { against, tapeKey, inner: (within) => this.#inner(against, tapeKey, within) });
    };
    return {
      source: "executed",
      tape: tape && id !== undefined ? tapeUse(decision, tape, id) : undefined,
      attempt,
      close: async () => {
        if (id !== undefined) recorder?.finished(id);
        return {};
      },
    };
  }

  #live(call: TaskCall, choice: Choice): OpenTask {
    const { stage, recorder, enclosing, parentKey } = this.#parts;
    const { fingerprint } = call;
    const performance = new Performance(stage, call, enclosing);
    const slot = recorder?.reserve(call, choice);
    const tapeKey = parentKey ?? slot?.key ?? call.key;
    const inner = (within: Enclosing) =>
      new TapeSeam({ stage, policy: LIVE, shelf: new Shelf([]), order: [], enclosing: within, parentKey: tapeKey });
    return {
      source: "live",
      tape: slot && stage.deck && { key: slot.key, id: slot.id, stale: false, borrowed: false },
      attempt: (_, work) => performance.attempt(work, { inner, tapeKey, previous: slot?.previous }),
      close: async ({ stop, interrupted }): Promise<Closed> => {
        const tape = typeof fingerprint === "string" ? undefined : performance.tape(fingerprint, stop);
        const unfit = typeof fingerprint === "string" ? `it has no fingerprint: ${fingerprint}` : performance.unfit;
        if (unfit !== undefined) enclosing?.spoil(unfit);
        const isCutShort = stop === "cancelled" && interrupted;
        const closed =
          slot && recorder ? recorder.store(slot, isCutShort ? undefined : tape, performance.blobs, unfit) : {};
        // Each task ends in a turn of its own, as played ones do, so the order that is recorded is the one that counts.
        await nextTurn();
        if (slot) recorder?.finished(slot.id);
        else if (tape) enclosing?.tapes.push(tape);
        return closed;
      },
    };
  }

  /** Inside a played or executed attempt, agents are played from it, and functions run if the attempt does. */
  #inner(recorded: Attempt, parentKey: string, enclosing?: Enclosing): Seam {
    const { stage, policy } = this.#parts;
    let made: Seam | undefined;
    const seam = (): Seam => {
      const tapes = recorded.tasks ?? [];
      made ??= new TapeSeam({
        stage,
        policy: {
          plays: true,
          spends: false,
          strict: policy.strict,
          executes: (kind, type) => (enclosing !== undefined && type === "function") || policy.executes(kind, type),
        },
        shelf: Shelf.ofNested(tapes),
        order: tapes.map((tape) => idOf(tape) ?? ""),
        enclosing,
        parentKey,
      });
      return made;
    };
    return {
      alwaysLive: false,
      fingerprints: "required",
      hold: () => seam().hold(),
      open: (call) => seam().open(call),
    };
  }
}

const LIVE: Policy = { plays: false, spends: true, strict: false, executes: () => false };

function tapeUse({ match }: Decision, { key }: Tape, id: string): OpenTask["tape"] {
  return { key, id, stale: match === "stale", borrowed: match === "borrowed" };
}
