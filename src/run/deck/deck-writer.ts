import { timestamp } from "../../core/clock.ts";
import { messageOf } from "../../core/errors.ts";
import { captureOf } from "../../flow/journal/run-format.ts";
import type { TapeIndex } from "../../replay/choose/tape-index.ts";
import { OverwrittenTapes } from "../../replay/record/overwritten-tapes.ts";
import { Recorder } from "../../replay/record/recorder.ts";
import { redactTape } from "../../replay/record/redact-tape.ts";
import { noteMergedFiles } from "../../replay/record/superseded.ts";
import type { Deck } from "../../tape/deck.ts";
import { type DeckRun, FORMAT, type Tape, type UndeclaredChanges } from "../../tape/format.ts";
import type { Run } from "../create-run.ts";
import { entryText, guessEntry } from "../plan/entry.ts";
import { RecordedEnvironment } from "./recorded-environment.ts";
import type { RootTraffic, TrafficSummary } from "./root-traffic.ts";

export interface RunEnd {
  ok: boolean;
  /** Whether the flow handled the failure on the tape with this id. */
  isHandled(id: string): boolean;
  interrupted: boolean;
  undeclared: UndeclaredChanges | undefined;
  own: RootTraffic;
  traffic: TrafficSummary;
  /** The files that declared the run's tasks. */
  files: Iterable<string>;
}

/** All that a run which can spend writes down: tapes as tasks end, then its own traffic and the manifests. */
export class DeckWriter {
  readonly recorder: Recorder;
  readonly #context: Run;
  readonly #environment: RecordedEnvironment;
  readonly #schedule: (write: () => void) => void;
  readonly #startedAt = timestamp();
  #run: DeckRun | undefined;

  /** A live run has no deck, and stores its tapes in its run directory alone. */
  constructor(context: Run, tapeIndex: TapeIndex, schedule = (write: () => void) => write()) {
    const { plan, openDeck, owner } = context;
    const { scope } = plan.subject;
    this.#context = context;
    this.#schedule = schedule;
    this.#environment = new RecordedEnvironment(context);
    this.recorder = new Recorder({
      run: context,
      tapeIndex,
      scope,
      runDeck: () => this.#runDeck,
      overwritten: openDeck && new OverwrittenTapes(openDeck.deck, context.state, scope),
      beforeWrite: () => this.#openDeck(),
      plays: context.policy.plays,
      keepFailures: plan.keepFailures === true,
      keepFailuresWith: plan.subject.type === "test" ? "FLOWTAPE_KEEP_FAILURES=1" : "--keep-failures",
      marksFailures: this.#marksFailures,
      answerLogs: context.answerLogs,
      deferred: owner.storesOnlyIfPassed,
    });
  }

  /** A test, a case or an outer run may expect a failure, and judges for itself whether the recording went well. */
  get #marksFailures(): boolean {
    const { plan, owner } = this.#context;
    return (
      owner.describeRun !== undefined && !plan.keepFailures && !plan.subject.isInner && plan.recordWith === undefined
    );
  }

  get #runDeck(): Deck {
    return captureOf(this.#context.directory.path);
  }

  /** Takes note of the flow's kwargs, before the flow can change them. */
  describe(kwargs: unknown): void {
    this.#run = this.#context.owner.describeRun?.(this.#context, kwargs);
  }

  /** `--record-missing` leaves the deck alone until it has something to store. */
  begin(): void {
    if (this.#context.plan.mode === "record") this.#openDeck();
    // A run that is killed can still be imported, kwargs and all.
    if (this.#run)
      this.#runDeck.writeManifest({ format: FORMAT, type: "flow", complete: false, run: this.#run, order: [] });
  }

  #openDeck(): void {
    const context = this.#context;
    const { openDeck, say } = context;
    try {
      openDeck?.begin(this.#run, this.#environment, say);
    } catch (error) {
      context.abort(messageOf(error));
      throw error;
    }
  }

  finish(end: RunEnd): void {
    const { openDeck, owner } = this.#context;
    if (!end.ok && !end.interrupted) this.#forgetUselessAnswers();
    if (owner.storesOnlyIfPassed && !end.ok) {
      this.recorder.hideLateSecrets();
      return;
    }
    this.#schedule(() => {
      try {
        this.#write(end);
      } finally {
        // The run may have closed its deck by now, and writing marks that as being recorded.
        openDeck?.close();
      }
    });
  }

  #write(end: RunEnd): void {
    const { openDeck, forks } = this.#context;
    const { recorder } = this;
    recorder.commit();
    recorder.unmarkFailures(end.isHandled);
    recorder.hideLateSecrets();
    if (openDeck) noteMergedFiles(openDeck.deck, [...recorder.order].reverse(), forks.merged);
    const trafficTape = this.#storeRootTraffic(end);
    if (end.ok) recorder.forgetOverwritten();
    if (!this.#run) {
      this.#keepEnvironment();
      return;
    }
    const run = this.#endedRun(this.#run, end);
    this.#completeDeck(run, end);
    this.#completeRunDeck(run, end, trafficTape);
  }

  /** A failed run that paid for nothing would fail in the same way on the same logged answers. */
  #forgetUselessAnswers(): void {
    const { budget, answerLogs, warn } = this.#context;
    if (budget.answers.paid === 0 && budget.refusal() === undefined && answerLogs?.forgetPlayed())
      warn("it failed again on the answers of its last recording alone, so the next recording asks for new ones");
  }

  /** Gives the tape of the calls that were made outside any task, if that is new. */
  #storeRootTraffic({ own, ok }: RunEnd): Tape | undefined {
    const { plan, openDeck, codec, answerLogs } = this.#context;
    // A flow's finishing order goes in the manifest. A test's goes on its traffic tape.
    const { written, emptied } = own.changes(plan.subject.scope === undefined ? [] : [...this.recorder.order]);
    const tapes = written.map((tape) => redactTape(tape, codec.redactor));
    if (openDeck) {
      for (const tape of tapes) {
        this.#openDeck();
        openDeck.deck.write(tape, own.blobs);
        this.recorder.recorded.tapes.push(tape.key);
      }
      for (const id of emptied) openDeck.deck.remove(id);
      if (ok || tapes.length > 0) answerLogs?.of(openDeck.trafficId).remove();
    }
    return tapes[0];
  }

  #endedRun(begun: DeckRun, { ok, files }: RunEnd): DeckRun {
    const { subject, name, project } = this.#context.plan;
    // The file that called `runFlow` cannot be the entry: loading it would start another run.
    const candidates = [...files].filter((file) => !subject.isInner && file !== subject.caller);
    const guessed = begun.entry === null && begun.kwargs !== undefined && guessEntry(name, candidates);
    const failed = (!ok && this.#marksFailures) || undefined;
    return { ...begun, ...(guessed && { entry: entryText(guessed, project) }), ok, failed };
  }

  #completeDeck(run: DeckRun, end: RunEnd): void {
    const { openDeck, say, warn } = this.#context;
    const { order, recorded } = this.recorder;
    if (!openDeck) return;
    if (!end.ok && recorded.tapes.length === 0 && openDeck.revert(say)) return;
    if (!openDeck.isRecording && !(end.ok && openDeck.isOutdatedBy(run, order))) return;
    this.#openDeck();
    openDeck.complete(run, { ...end, order }, this.#environment);
    if (recorded.tapes.length > 0) recorded.deckBytes = openDeck.deck.bytes();
    const ignored = openDeck.ignoredWarning();
    if (ignored) warn(ignored);
  }

  #completeRunDeck(run: DeckRun, end: RunEnd, trafficTape: Tape | undefined): void {
    const runDeck = this.#runDeck;
    if (trafficTape && end.traffic.sent > 0) runDeck.write(trafficTape, end.own.blobs);
    if (end.undeclared) runDeck.writeUndeclared(end.undeclared);
    const state = {
      complete: !end.interrupted,
      order: this.recorder.inRunDeck,
      environment: this.#environment.addedTo(),
    };
    runDeck.writeManifest({ format: FORMAT, type: "flow", run, ...state }, { whole: true });
  }

  #keepEnvironment(): void {
    const { plan, openDeck } = this.#context;
    // A test file's own run ends after those of all its tests.
    const mayReplace = plan.mode === "record" && plan.subject.lastsUntilExit === true;
    if (openDeck?.isRecording || mayReplace)
      openDeck?.keepEnvironment(this.#environment, mayReplace ? this.#startedAt : undefined);
  }
}
