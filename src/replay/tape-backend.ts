import type { Decision } from "../context/run-context.ts";
import type { OpenTask, TaskBackend, TaskCall } from "../context/task-backend.ts";
import type { Fingerprinted } from "../core/types/fingerprint.ts";
import { differences } from "../fingerprint/compare.ts";
import { blobProblem, finalAttempt } from "../tape/contents.ts";
import type { Tape } from "../tape/format.ts";
import { Answers, type BackendParts } from "./answers.ts";
import { Refusals } from "./choose/refusals.ts";
import type { Choice } from "./choose/tape-index.ts";

const MOST_BORROWS = 100;

/** Decides for each call whether it is played, executed, run live or refused. */
export class TapeBackend implements TaskBackend {
  readonly decisions: Decision[] = [];
  readonly #parts: BackendParts;
  readonly #answers: Answers;
  readonly #borrows = new Map<string, number>();
  readonly #refusals: Refusals;
  #moments = 0;

  constructor(parts: BackendParts) {
    this.#parts = parts;
    this.#answers = new Answers(parts, (inner) => new TapeBackend(inner));
    this.#refusals = new Refusals(parts.stage, parts.parentKey);
  }

  get alwaysLive(): boolean {
    return !this.#parts.policy.plays;
  }

  get fingerprints(): "required" | "optional" {
    return this.#parts.stage.deck ? "required" : "optional";
  }

  hold(): () => void {
    return this.#answers.hold();
  }

  open(call: TaskCall): OpenTask {
    const { policy, tapeIndex, recorder } = this.#parts;
    const { fingerprint } = call;
    if (typeof fingerprint === "string") return this.#answers.live(call, { match: "missing" });
    const borrow = policy.spends ? "none" : policy.strict ? "same" : "any";
    const found = tapeIndex.choose(call, fingerprint, { borrow });
    const choice = recorder?.reconcile(call, fingerprint, found) ?? found;
    const { match, indexed } = choice;
    const why =
      choice.match === "stale" || choice.match === "borrowed" ? differences(choice.indexed.tape, fingerprint) : [];
    const ownId = tapeIndex.ownId(call);
    const decision: Decision = {
      key: call.key,
      kind: call.kind,
      id: indexed?.id ?? ownId,
      ownId,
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
      source: open.source,
      tape: open.tape,
      turn: open.turn,
      attempt: open.attempt,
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
    const refuse = (problem: string, reason = problem) => this.#answers.refused(call, decision, problem, reason);
    const maySpend = policy.spends && !redo?.spared.has(fingerprint.fingerprint);
    const live = () => {
      decision.action = "live";
      return this.#answers.live(call, choice);
    };

    if (choice.match === "corrupt") {
      const { code, message } = choice.indexed.tape;
      return maySpend && (redo || !policy.plays) && code !== "newer_format" ? live() : refuse(message);
    }
    if (!policy.plays || redo?.ids.has(decision.id)) return live();
    const executes = call.alwaysRun || policy.executes(call.kind, call.type);
    if (choice.match === "missing") {
      if (executes && call.type === "function" && !maySpend) return this.#answers.executed(call, decision);
      return maySpend ? live() : refuse(refusals.missing(call, decision.id), `no tape for ${call.key}`);
    }

    const { indexed } = choice;
    const { tape, id } = indexed;
    const isStale = choice.match === "stale";
    const unplayable = refusals.unplayable(tape, id);
    if (unplayable !== undefined && !executes) decision.match = "unplayable";
    const refusesStale = isStale && (policy.strict || tape.imported !== undefined);
    if (maySpend) {
      const ranOut = !redo && ["rate_limited", "deferred"].includes(finalAttempt(tape).stop);
      // A stale tape that another call has matched is that call's answer, and playing it would be borrowing.
      const isOutdated =
        isStale && (refusesStale || redo !== undefined || indexed.taken || !this.#parts.recorder?.isFree(id));
      if (ranOut || isOutdated || decision.match === "unplayable" || (redo && this.#lacksBlobs(tape))) return live();
    }
    if (choice.match === "borrowed") {
      const family = this.#parts.tapeIndex.familyIdOf(call);
      const borrows = (this.#borrows.get(family) ?? 0) + 1;
      this.#borrows.set(family, borrows);
      if (borrows > MOST_BORROWS) stage.abort(refusals.endlessLoop(call, MOST_BORROWS));
      else if (borrows <= 3 && !executes) stage.warn(refusals.borrowed(call, tape, decision.why));
    }
    if (executes) return this.#answers.executed(call, decision, indexed);
    if (unplayable !== undefined) return refuse(unplayable);
    if (refusesStale) return refuse(refusals.stale(tape, id, decision.why));
    if (isStale) stage.warn(`${call.key}: ${refusals.stale(tape, id, decision.why)}`);
    return this.#answers.played(call, decision, indexed);
  }

  #lacksBlobs(tape: Tape): boolean {
    const blobs = this.#parts.stage.deck?.blobs;
    return blobs !== undefined && blobProblem(tape, blobs) !== undefined;
  }
}
