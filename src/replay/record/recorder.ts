import type { RunContext } from "../../context/run-context.ts";
import type { Closed, TaskCall } from "../../context/task-backend.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { agree } from "../../core/json.ts";
import { firstLine } from "../../core/text.ts";
import { isOk } from "../../core/types/task-result.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { finalAttempt, hashOnlyFiles, tapeChanges } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import type { Tape } from "../../tape/format.ts";
import { numbered } from "../../tape/names.ts";
import { type Choice, isReadable, type ReadableTape, type TapeIndex } from "../choose/tape-index.ts";
import type { Untapeable } from "../execute/enclosing.ts";
import type { AnswerLog, AnswerLogs } from "../resume/answer-log.ts";
import { fallbackOf } from "./fallback.ts";
import type { OverwrittenTapes } from "./overwritten-tapes.ts";
import { redactTape } from "./redact-tape.ts";
import { Slots } from "./slots.ts";
import { withSuperseded } from "./superseded.ts";
import { whyIncomplete } from "./unplayable.ts";

/** The place in the deck to which a live task will be recorded. */
export interface Slot {
  id: string;
  key: string;
  /** The tape that is there now. */
  previous?: Tape;
  /** Its task runs in every replay, so the tape need not hold its files. */
  alwaysRun: boolean;
  /** Holds the task's paid answers until its tape is stored. */
  log?: AnswerLog;
}

/** What a run stored in its deck. */
export interface Recorded {
  /** The keys of the tapes that were written. */
  tapes: string[];
  /** The workspace files on those tapes, and their size. */
  files: number;
  bytes: number;
  /** The size of the whole deck, where a flow has stored a tape in it. */
  deckBytes?: number;
  hashOnly: string[];
  /** The tasks that ran and cannot be replayed as they ran. */
  unreplayable: { key: string; reason: string }[];
}

export interface RecorderOptions {
  run: RunContext;
  tapeIndex: TapeIndex;
  scope?: string;
  overwritten?: OverwrittenTapes;
  /** The run directory's own deck, which takes every live task. */
  runDeck: () => Deck;
  /** Called before a task is paid for, and before each write to the deck. */
  beforeWrite: () => void;
  /** The run plays the tapes that it can. */
  plays: boolean;
  keepFailures: boolean;
  /** How the user turns `keepFailures` on. */
  keepFailuresWith: string;
  /** Marks the tape of a failed task as `failed`, until the flow is known to have handled that failure. */
  marksFailures: boolean;
  answerLogs?: AnswerLogs;
  /** Holds every write to the deck until `commit`, as for a test that may yet fail. */
  deferred: boolean;
}

/** Gives each live task a place in the deck, and stores its tape there as it ends. */
export class Recorder {
  readonly recorded: Recorded = { tapes: [], files: 0, bytes: 0, hashOnly: [], unreplayable: [] };
  /** The ids of the run's tapes, in finishing order. */
  readonly order = new Set<string>();
  /** The ids of the tapes in the run directory's own deck, in finishing order. */
  readonly inRunDeck: string[] = [];
  readonly #options: RecorderOptions;
  readonly #slots = new Slots();
  readonly #pending: (() => void)[] = [];
  /** The slots for which the deck has no tape after all. */
  readonly #empty = new Set<string>();
  /** By id, the tapes that this run has marked as `failed`. */
  readonly #failed = new Map<string, Tape>();
  /** The kinds that run in every replay, whose tapes need not hold their files. */
  readonly #alwaysRun = new Set<string>();
  /** The redactor's version when the first task ended. */
  #firstVersion: number | undefined;
  #lateSecrets: typeof import("./late-secrets.ts") | undefined;

  constructor(options: RecorderOptions) {
    this.#options = options;
  }

  isFree(id: string): boolean {
    return this.#slots.isFree(id);
  }

  /** For a call with no fresh tape: looks for a match among the tapes that an interrupted recording overwrote. */
  reconcile(call: TaskCall, matches: (tape: Tape) => boolean, choice: Choice): Choice {
    const { tapeIndex, plays } = this.#options;
    const isOpen = plays && (choice.match === "missing" || choice.match === "stale");
    const tape = isOpen ? this.#options.overwritten?.take(tapeIndex.familyIdOf(call), matches) : undefined;
    return tape ? { match: "exact", indexed: { id: "", ordinal: 0, tape, taken: true, played: true } } : choice;
  }

  /**
   * Picks the place for a live task's tape. If a tape with its fingerprint exists, it is that place, so that no file is
   * renamed. Otherwise it is the call's own key, or else the first free one.
   */
  reserve(call: TaskCall, choice: Choice): Slot {
    const { tapeIndex, deferred, beforeWrite } = this.#options;
    if (!deferred) beforeWrite();
    if (call.alwaysRun) this.#alwaysRun.add(call.kind);
    const family = tapeIndex.familyIdOf(call);
    const number = this.#slots.take(family, call, choice.match === "exact" ? choice.indexed.ordinal : undefined);
    const id = numbered(family, number);
    const there = tapeIndex.at(call, number);
    const previous = there && isReadable(there) ? there.tape : undefined;
    return {
      id,
      key: numbered(call.family, number),
      previous,
      alwaysRun: call.alwaysRun,
      log: this.#options.answerLogs?.of(tapeIndex.ownId(call)),
    };
  }

  /** Protects a tape that is being played, moving it if another call has taken its place. Gives its id. */
  keepPlayed(call: TaskCall, indexed: ReadableTape): string {
    if (call.alwaysRun) this.#alwaysRun.add(call.kind);
    if (indexed.id !== "" && this.isFree(indexed.id)) {
      this.#slots.occupy(this.#options.tapeIndex.familyIdOf(call), call, indexed.ordinal);
      return indexed.id;
    }
    if (!indexed.taken) return indexed.id;
    const slot = this.reserve(call, { match: "missing" });
    this.#toDeck(slot, { ...indexed.tape, key: slot.key, lineage: undefined });
    return slot.id;
  }

  /** `tape` is absent for a task that never ran, or that an interruption cut short. */
  store(slot: Slot, tape: Tape | undefined, blobs: BlobSource, untapeable: Untapeable | undefined): Closed {
    const { run, scope } = this.#options;
    if (!slot.previous) this.#empty.add(slot.id);
    if (!tape || untapeable) {
      if (run.deck && tape && untapeable) this.#cannotReplay(tape.key, untapeable);
      return { uncaptured: untapeable?.problem };
    }
    const clean = redactTape({ ...tape, scope }, run.codec.redactor);
    // Each copy is tried, so that one failed write does not lose the answers.
    const inDeck = orError(() => this.#keep(slot, clean, blobs));
    const inRunDirectory = orError(() => this.inRunDeck.push(this.#options.runDeck().write(clean, blobs)));
    const failure = [inDeck, inRunDirectory].find((result) => result instanceof FlowtapeError)?.message;
    if (failure === undefined) return {};
    run.budget.close("a tape could not be stored");
    run.fail(failure, tape.key);
    return { failure, uncaptured: failure };
  }

  #keep(slot: Slot, tape: Tape, blobs: BlobSource): void {
    const { run, keepFailures, keepFailuresWith } = this.#options;
    const { deck } = run;
    if (!deck) return;
    const { stop } = finalAttempt(tape);
    const replacesOk = slot.previous !== undefined && isOk(finalAttempt(slot.previous).stop);
    const stays = replacesOk ? `, so its earlier tape stays (${shownPath(deck.pathOf(slot.id))})` : "";
    if (replacesOk && stop === "cancelled") {
      this.recorded.unreplayable.push({ key: tape.key, reason: "it ended cancelled, so its earlier tape stays" });
      return;
    }
    const failure = keepFailures ? undefined : failureOf(tape, blobs, slot.previous, replacesOk);
    if (failure !== undefined) {
      const remedy = `mend the cause and record it again; to tape that on purpose, use ${keepFailuresWith}`;
      this.#cannotReplay(tape.key, { problem: `${failure}${stays}\n  ${remedy}`, isFailure: true });
      return;
    }
    const incomplete = slot.alwaysRun ? undefined : whyIncomplete(tape);
    if (incomplete !== undefined) this.#cannotReplay(tape.key, { problem: incomplete });
    if (incomplete !== undefined && replacesOk && whyIncomplete(slot.previous as Tape) === undefined) return;
    const placed: Tape = { ...tape, key: slot.key };
    if (this.#options.marksFailures && !isOk(stop) && stop !== "cancelled") placed.failed = true;
    const stored = withSuperseded(slot.previous, placed, { rewound: true });
    this.#toDeck(slot, stored, blobs, () => {
      this.#count(stored);
      if (stored.failed) this.#failed.set(slot.id, stored);
      slot.log?.remove();
    });
    this.#empty.delete(slot.id);
  }

  /** The deck would not give what this run gave, so the recording has failed, whatever the flow makes of the task. */
  #cannotReplay(key: string, { problem, isReported, isFailure }: Untapeable): void {
    this.recorded.unreplayable.push({ key, reason: firstLine(problem) });
    if (!isReported) this.#options.run.fail(`${key} was not recorded: ${problem}`, isFailure ? key : undefined);
  }

  #toDeck(slot: Slot, tape: Tape, blobs?: BlobSource, then?: () => void): void {
    const { run, beforeWrite, deferred } = this.#options;
    const write = () => {
      beforeWrite();
      const { previous } = slot;
      if (previous && (previous.fingerprint !== tape.fingerprint || !agree(previous.observed, tape.observed)))
        this.#options.overwritten?.add(previous);
      run.deck?.write(tape, blobs);
      then?.();
    };
    if (deferred) this.#pending.push(write);
    else write();
  }

  #count(tape: Tape): void {
    const { recorded } = this;
    recorded.tapes.push(tape.key);
    for (const { after } of tapeChanges(tape)) {
      if (after?.type !== "file" || after.hashOnly) continue;
      recorded.files++;
      recorded.bytes += after.size;
    }
    recorded.hashOnly.push(...hashOnlyFiles(tape).map((file) => file.path));
  }

  finished(id: string): void {
    if (!this.#empty.has(id)) this.order.add(id);
    this.#firstVersion ??= this.#options.run.codec.redactor.version;
  }

  /** Call it once all tasks have ended. It loads what `hideLateSecrets` needs, if anything was learnt since the first did. */
  async prepareToHide(): Promise<void> {
    const { version } = this.#options.run.codec.redactor;
    if ((this.#firstVersion ?? version) !== version) this.#lateSecrets = await import("./late-secrets.ts");
  }

  /** Hides the secrets that became known after some of the run's tapes were written. */
  hideLateSecrets(): void {
    const { run, runDeck } = this.#options;
    if (!this.#lateSecrets) return;
    const { hideLateSecrets } = this.#lateSecrets;
    if (this.inRunDeck.length > 0) hideLateSecrets(runDeck(), this.inRunDeck, run.codec);
    for (const tape of run.deck ? hideLateSecrets(run.deck, this.order, run.codec) : []) {
      const problem = this.#alwaysRun.has(tape.kind) ? undefined : whyIncomplete(tape);
      if (problem !== undefined) this.#cannotReplay(tape.key, { problem });
    }
  }

  /** Takes the `failed` mark off the tapes whose failure the flow has handled. */
  unmarkFailures(isHandled: (id: string) => boolean): void {
    for (const [id, tape] of this.#failed)
      if (isHandled(id)) this.#options.run.deck?.write({ ...tape, failed: undefined });
  }

  /** Makes the writes that were held back. */
  commit(): void {
    for (const write of this.#pending.splice(0)) write();
  }

  /** Deletes the overwritten tapes. After a whole run, no call is left that could match one. */
  forgetOverwritten(): void {
    if (this.recorded.unreplayable.length === 0) this.#options.overwritten?.clear();
  }
}

/** Why a tape is no good answer: its task fell back after an outage, or failed where it once did not. */
function failureOf(tape: Tape, blobs: BlobSource, previous: Tape | undefined, replacesOk: boolean): string | undefined {
  const { stop } = finalAttempt(tape);
  if (isOk(stop)) return fallbackOf(tape, blobs, previous);
  return replacesOk ? `it ended ${stop}` : undefined;
}
