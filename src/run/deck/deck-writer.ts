import { join } from "node:path";
import type { Stage } from "../../context/run-context.ts";
import { messageOf, UsageError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import type { TrafficResult } from "../../http/traffic-contract.ts";
import type { TapeIndex } from "../../replay/choose/tape-index.ts";
import { OverwrittenTapes } from "../../replay/record/overwritten-tapes.ts";
import { Recorder } from "../../replay/record/recorder.ts";
import { redactTape } from "../../replay/record/redact-tape.ts";
import type { Deck } from "../../tape/deck.ts";
import { type DeckRun, FORMAT, type UndeclaredChanges } from "../../tape/format.ts";
import { STATE_DIRECTORY } from "../../workspace/workspace.ts";
import { entryText, guessEntry } from "../plan/entry.ts";
import type { Plan } from "../plan/plan.ts";
import type { OpenDeck } from "./open-deck.ts";
import type { OwnTraffic } from "./own-traffic.ts";

export interface RecordingParts {
  plan: Plan;
  stage: Stage;
  /** Absent in a live run, which stores in its run directory alone. */
  openDeck: OpenDeck | undefined;
  tapeIndex: TapeIndex;
  capture: () => Deck;
  say: (message: string) => void;
}

export interface RunEnd {
  ok: boolean;
  interrupted: boolean;
  undeclared: UndeclaredChanges | undefined;
  own: OwnTraffic;
  traffic: TrafficResult;
  /** The files that declared the run's tasks. */
  files: Iterable<string>;
}

/** All that a run which can spend writes down: tapes as tasks end, then its own traffic and the manifests. */
export class DeckWriter {
  readonly recorder: Recorder;
  readonly #parts: RecordingParts;
  #run: DeckRun | undefined;

  constructor(parts: RecordingParts) {
    const { plan, stage, openDeck, tapeIndex, capture } = parts;
    const { subject } = plan;
    const scope = subject.type === "flow" ? undefined : subject.scope;
    this.#parts = parts;
    this.recorder = new Recorder({
      stage,
      tapeIndex,
      scope,
      capture,
      overwritten: openDeck && new OverwrittenTapes(openDeck.deck, join(plan.runsDirectory, STATE_DIRECTORY), scope),
      beforeWrite: () => this.#openDeck(),
      keepFailures: plan.keepFailures === true,
      deferred: subject.type === "test",
    });
  }

  /** Takes note of the flow's kwargs, before the flow can change them. */
  describe(kwargs: unknown): void {
    const { plan, stage, openDeck } = this.#parts;
    const { subject, project, config } = plan;
    if (subject.type !== "flow") return;
    const earlier = openDeck?.manifest?.run;
    const run: DeckRun = {
      flow: plan.name,
      entry: subject.entry ? entryText(subject.entry, project) : earlier?.flow === plan.name ? earlier.entry : null,
      config: typeof config === "string" ? shownPath(config, project) : null,
      workspace: plan.fixture ?? null,
      git: plan.git,
      model: plan.model && stage.codec.redactor.text(plan.model),
    };
    if (subject.isInner) Object.assign(run, { entry: null, config: null });
    try {
      this.#run = { ...run, kwargs: stage.codec.encode(kwargs, "kwargs") };
    } catch (error) {
      if (openDeck) throw new UsageError("bad_kwargs", messageOf(error));
      this.#run = { ...run, entry: null };
    }
  }

  /** `--record-missing` leaves the deck alone until it has something to store. */
  begin(): void {
    if (this.#parts.plan.mode === "record") this.#openDeck();
    // A run that is killed can still be imported, kwargs and all.
    if (this.#run)
      this.#parts.capture().writeManifest({ format: FORMAT, type: "flow", complete: false, run: this.#run, order: [] });
  }

  #openDeck(): void {
    const { openDeck, stage, say } = this.#parts;
    try {
      openDeck?.begin(this.#run, say);
    } catch (error) {
      stage.abort(messageOf(error));
      throw error;
    }
  }

  finish(end: RunEnd): void {
    const { plan, stage, openDeck, capture } = this.#parts;
    const { recorder } = this;
    const isFlow = plan.subject.type === "flow";
    // Only a test's passing try is kept.
    if (plan.subject.type === "test" && !end.ok) return;
    recorder.commit();

    const own = end.own.tape(end.traffic, isFlow ? [] : [...recorder.order]);
    const tape = own && redactTape(own, stage.codec.redactor);
    if (tape && openDeck) {
      this.#openDeck();
      openDeck.deck.write(tape, end.own.blobs);
      recorder.recorded.tapes.push(tape.key);
    }
    if (end.ok) recorder.forgetDisplaced();
    if (!this.#run) return;

    // Loading the file that started this run would start another.
    const candidates = [...end.files].filter(
      (file) => plan.subject.type === "flow" && !plan.subject.isInner && file !== plan.subject.caller,
    );
    const guessed =
      this.#run.entry === null && this.#run.kwargs !== undefined ? guessEntry(plan.name, candidates) : undefined;
    const run = { ...this.#run, ...(guessed && { entry: entryText(guessed, plan.project) }), ok: end.ok };
    const isVoid = !end.ok && recorder.recorded.tapes.length === 0;
    const isReverted = isVoid && openDeck?.revert(this.#parts.say);
    if (openDeck && !isReverted && (openDeck.isRecording || (end.ok && openDeck.isOutdatedBy(run, recorder.order)))) {
      this.#openDeck();
      openDeck.complete(run, { ...end, order: recorder.order });
      const ignored = openDeck.ignoredWarning();
      if (ignored) stage.warn(ignored);
    }

    const captured = capture();
    if (tape && end.traffic.sent > 0) captured.write(tape, end.own.blobs);
    if (end.undeclared) captured.writeUndeclared(end.undeclared);
    captured.writeManifest({ format: FORMAT, type: "flow", complete: !end.interrupted, run, order: recorder.captured });
  }
}
