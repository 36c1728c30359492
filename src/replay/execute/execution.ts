import type { Outcome, TaskBackend, TaskCall, Work } from "../../context/task-backend.ts";
import { now } from "../../core/clock.ts";
import { type Guard, guardsWith } from "../../core/process/activity.ts";
import { isSealed } from "../../core/scope.ts";
import type { Difference, Fingerprinted } from "../../core/types/fingerprint.ts";
import type { Sight } from "../../core/types/relay.ts";
import { isOk, type Usage } from "../../core/types/task-result.ts";
import type { PairedRequest } from "../../http/match/pairing.ts";
import { OwnerTraffic } from "../../http/traffic.ts";
import type { PaidAnswers, TrafficResult } from "../../http/traffic-contract.ts";
import { trafficScope } from "../../http/traffic-scope.ts";
import { MemoryBlobs } from "../../tape/blobs.ts";
import { CAPTURED_KINDS } from "../../tape/exchanges/format.ts";
import type { Attempt, FileChange, Tape } from "../../tape/format.ts";
import { UNIGNORED } from "../../workspace/patterns.ts";
import { type RunValues, runValuesOf } from "../depends/run-values.ts";
import { observeEdits } from "../observe/agent-reads.ts";
import type { EarlierStep } from "../observe/earlier-work.ts";
import { Observation } from "../observe/observation.ts";
import type { ReplayContext } from "../observe/observer.ts";
import { refused } from "../play/play.ts";
import { attemptUsage, trafficOptions } from "../record/run-traffic.ts";
import { whyUnplayable } from "../record/unplayable.ts";
import type { Proved } from "../refresh/proved.ts";
import { AttemptPurse, FREE_TOOLS } from "../resume/attempt-purse.ts";
import { modelAnswers } from "../resume/paid-share.ts";
import type { RecordedAnswers } from "../resume/recorded-answers.ts";
import { hideDecksFromSearches, localOnTape, sightOf } from "./agent-sight.ts";
import { AttemptFiles } from "./attempt-files.ts";
import type { Enclosing, Untapeable } from "./enclosing.ts";
import { ForkGuard } from "./fork-guard.ts";
import { HistoryCapture, lackingHistory, noteEarlierWork } from "./history-capture.ts";
import { makeTape } from "./make-tape.ts";

export interface ExecutionOptions {
  /**
   * What becomes of a request that has no recorded answer. With `send` it goes to the network. Otherwise the task is
   * sealed, and the miss either fails the run (`fail`) or shows that the task's tape no longer holds (`disprove`).
   */
  onMiss: "send" | "fail" | "disprove";
  /** The task is observed and its writes are traced, so that `tape` can be called. */
  makesTape: boolean;
  /** The key of the tape that holds the task. For a task inside another, that is the outer one's. */
  tapeKey: string;
  /** The tape that the new one replaces. */
  previous?: Tape;
  /** Under `accept`: a request with no answer takes that of the recorded one in its place. */
  pairs?: boolean;
  /** Is asked before the task starts a program. */
  consent?: Guard;
}

export interface AttemptOptions {
  answers: RecordedAnswers;
  /** The attempt that this one repeats, for a sealed task. */
  recorded?: Attempt;
  paidAnswers?: PaidAnswers;
  /** Makes the backend for the tasks that are called inside the attempt. */
  inner: (enclosing: Enclosing) => TaskBackend;
}

/** An attempt whose work and traffic have ended. */
interface Ran {
  outcome: Outcome;
  traffic: TrafficResult;
  /** Its traffic ended it, since it could not go on. */
  wasEnded: boolean;
  sight: Sight | undefined;
}

/**
 * A task whose code really runs, and all that its attempts did. This is the one way to run a task: a recording, a proof,
 * `--execute` and a stub run differ only in their options, and in what they do with `tape`.
 */
export class Execution {
  readonly blobs: MemoryBlobs;
  /** Its own requests that took over an answer, and how those differ together with those of the tasks inside it. */
  readonly paired: PairedRequest[] = [];
  readonly requestChanges: Difference[];
  untapeable: Untapeable | undefined;
  hasReused = false;
  hasPaid = false;
  cannotResume: string | undefined;
  /** Under `refresh`: why its recorded answers do not suffice. */
  disproved: Proved | undefined;
  #observation: Observation | undefined;
  #firstHistory: HistoryCapture | undefined;
  /** What its attempts did to the workspace. */
  readonly #changes: FileChange[] = [];
  readonly #run: ReplayContext;
  readonly #call: TaskCall;
  readonly #enclosing: Enclosing | undefined;
  readonly #options: ExecutionOptions;
  readonly #isLive: boolean;
  readonly #attempts: Attempt[] = [];
  readonly #noted: EarlierStep[] = [];
  readonly #values: RunValues | undefined;

  constructor(
    { run, enclosing }: { run: ReplayContext; enclosing?: Enclosing },
    call: TaskCall,
    options: ExecutionOptions,
  ) {
    this.#values = options.makesTape ? runValuesOf(call, run) : undefined;
    this.#run = run;
    this.#call = call;
    this.#enclosing = enclosing;
    this.#options = options;
    this.#isLive = options.onMiss === "send";
    this.requestChanges = enclosing?.requestChanges ?? [];
    this.blobs = enclosing?.blobs ?? new MemoryBlobs(run.deck?.blobs);
  }

  async attempt(work: Work, options: AttemptOptions): Promise<Outcome> {
    const [run, call] = [this.#run, this.#call];
    const { recorded, answers } = options;
    const purse = this.#isLive ? this.#purse(answers) : undefined;
    const refusal = this.#refusal() ?? purse?.refuseToStart();
    if (refusal !== undefined) return refused(run, refusal);

    // A fork is nearly empty until `complete` checks its files out, so starting the watch before that is cheap.
    const endTreeWatch = call.changes === UNIGNORED ? run.workspace.watchUnignored?.() : undefined;
    run.workspace.complete();
    const history = new HistoryCapture(run, this.#enclosing?.historyWatch);
    this.#firstHistory ??= history;
    const observation = this.#observe();
    const startedAt = now();
    run.codec.redactor.learn();
    run.undeclared?.begin();
    const files = new AttemptFiles(run, call, {
      makesTape: observation !== undefined,
      outer: this.#enclosing?.trace,
      endTreeWatch,
    });
    const enclosing = this.#enclosingOf(files, history);
    await enclosing.watch(call.changes);
    const agentReads = observation && call.type === "agent" ? await import("../observe/agent-reads.ts") : undefined;
    if (observation && agentReads) {
      files.trace?.program([]);
      if (this.#attempts.length === 0) agentReads.observeSetup(observation, call, run);
    }

    const runWork = () => this.#runWork(work, options, enclosing, purse);
    const ran = await (purse ? purse.around(runWork) : runWork());
    const { outcome, usage } = this.#settle(ran, enclosing.tapes);

    const rivals = files.trace?.rivals.map(({ writer }) => (writer[0] as TaskCall).key) ?? [];
    files.end(agentReads?.writtenByTools(outcome, run) ?? []);
    const record: Attempt = { ...outcome.record, usage, durationMs: now() - startedAt };
    const git = this.#endHistory(history, files, { rivals, hasTasks: enclosing.tapes.length > 0 });
    if (git) record.git = git;
    // Later tapes were recorded on top of this task's recorded changes. So where no tape is made, those are the earlier work.
    this.#noted.push(...noteEarlierWork(run, recorded && !observation ? recorded : { files: files.changes, git }));
    if (!observation) return { ...outcome, record };

    const { transcript } = outcome;
    const { exchanges, model } = ran.traffic;
    const evidence = { attempt: record, transcript, changes: files.changes, exchanges, blobs: this.blobs };
    this.#observeChanges(observation, files, agentReads?.observeUse(observation, call, evidence, run));
    record.model ??= model;
    record.exchanges = exchanges;
    if (ran.sight && agentReads) record.local = localOnTape(ran.sight, () => agentReads.sentText(evidence));
    record.captured = this.#isLive ? CAPTURED_KINDS : recorded?.captured;
    if (enclosing.tapes.length > 0) record.tasks = enclosing.tapes;
    if (transcript) record.transcript = this.blobs.put(transcript);
    this.#keep(record, files);
    return { ...outcome, record };
  }

  #purse({ playable }: RecordedAnswers): AttemptPurse {
    return new AttemptPurse(this.#run, this.#call, {
      ...this.#options,
      isResumed: playable !== undefined,
      onStop: (problem) => this.#keepOffTape({ problem, isReported: true }),
    });
  }

  /** Why the task must not start. A run with no deck lets it, and only keeps it off the tapes of its run directory. */
  #refusal(): string | undefined {
    const { history, deck, fail } = this.#run;
    const refusal = history.lacking === undefined ? this.#values?.refusal : lackingHistory(history.lacking);
    if (refusal === undefined) return undefined;
    this.#keepOffTape({ problem: refusal, isReported: deck !== undefined });
    if (!deck) return undefined;
    fail(`${this.#call.key}: ${refusal}`, this.#call.key);
    return refusal;
  }

  /** One observation serves all attempts. Undefined for a task that makes no tape. */
  #observe(): Observation | undefined {
    if (this.#values && !this.#observation) {
      this.#observation = new Observation(this.#run, this.#enclosing?.observation, this.#call);
      this.#observation.useValues(this.#values);
    }
    return this.#observation;
  }

  #endHistory(
    history: HistoryCapture,
    files: AttemptFiles,
    { rivals, hasTasks }: { rivals: string[]; hasTasks: boolean },
  ) {
    const observation = this.#observation;
    const mayUseGit =
      this.#call.type === "agent" || !observation || observation.ranProgram || observation.wroteInGit || hasTasks;
    const { git, isUnrepeatable, problem } = history.end(mayUseGit, this.blobs, observation, {
      written: files.paths,
      rivals,
    });
    if (problem !== undefined) this.#keepOffTape({ problem });
    if (isUnrepeatable) files.unkept.push({ path: ".git", why: "unstorable" });
    return git;
  }

  /** `overwritten` is present for an agent: the files that it replaced without reading them. */
  #observeChanges(observation: Observation, files: AttemptFiles, overwritten: string[] | undefined): void {
    const [run, call] = [this.#run, this.#call];
    const { paths } = files;
    if (overwritten || observation.ranProgram) observeEdits(observation, files.changes, overwritten ?? [], run);
    for (const path of paths) if (!observation.files.has(path)) observation.wrote(path);
    run.observer.files.noteWritten(paths);
    if (paths.some((path) => run.codec.redactor.text(path) !== path))
      this.#keepOffTape({ problem: "the name of a file that it wrote holds a secret" });
    if (!run.deck) return;
    const unplayable = whyUnplayable(call, observation, paths, run);
    if (unplayable) this.#keepOffTape({ problem: unplayable });
    if (this.#isLive && !call.alwaysRun) run.observer.effects.leftUnkept(call, files.unkept, { isThere: true });
  }

  /** Adds the attempt, with its files, to those of the tape. */
  #keep(record: Attempt, files: AttemptFiles): void {
    const { previous, tapeKey } = this.#options;
    if (previous && this.#isLive && this.#attempts.length === 0) files.warnOfRepeats(previous, tapeKey);
    const upToDate = previous && isOk(record.stop) ? files.leftAsTheyWere(previous, this.#changes) : [];
    const stored = files.stored(upToDate, this.blobs);
    if (stored.length > 0) record.files = stored;
    if (files.unkept.length > 0) record.unkept = files.unkept;
    for (const change of [...files.changes, ...upToDate]) this.#changes.push(change);
    this.#attempts.push(record);
  }

  #enclosingOf({ watch, trace }: AttemptFiles, history: HistoryCapture): Enclosing {
    return {
      blobs: this.blobs,
      requestChanges: this.requestChanges,
      tapes: [],
      watch: async (patterns) => {
        await this.#enclosing?.watch(patterns);
        await watch.add(patterns);
      },
      keepOffTape: (why) => this.#keepOffTape(why),
      observation: this.#observation,
      trace,
      historyWatch: history.watch,
      noteAnswers: (noted) => this.#noteAnswers(noted),
      disprove: (proved) => {
        this.disproved ??= proved;
      },
    };
  }

  /** Runs the work with traffic of its own, within the budget. */
  async #runWork(work: Work, options: AttemptOptions, enclosing: Enclosing, purse?: AttemptPurse): Promise<Ran> {
    const [run, observation] = [this.#run, this.#observation];
    const { onMiss, tapeKey, consent, pairs } = this.#options;
    const { recorded, answers } = options;
    const ended = new AbortController();
    const sight = this.#call.type === "agent" ? this.#sight(options) : undefined;
    const traffic = new OwnerTraffic({
      ...trafficOptions(run, this.#call.key, () => run.remedies.again(tapeKey)),
      omitsRemedy: onMiss === "disprove",
      precedesLiveWork: !isSealed(),
      play: () => answers.playable,
      faults: run.faults.of(this.#call.key, this.#enclosing ? tapeKey : this.#call.key),
      record: onMiss === "fail" ? undefined : this.blobs,
      captured: this.#isLive ? undefined : (recorded?.captured ?? []),
      canStartOver: true,
      pairs,
      sight,
      endOwner: (miss) => ended.abort(new Error(miss ?? "it cannot go on from its recorded answers")),
      ...(purse && { purse, paidAnswers: options.paidAnswers }),
    });
    const guard = run.fork && new ForkGuard(run, (problem) => traffic.refuse(problem));
    const scope = {
      traffic,
      guards: guardsWith({
        fork: guard,
        effects: enclosing.trace ?? run.observer.effects,
        ...(consent && { consent }),
      }),
      childVariables: run.history.childVariables,
      sealed: !this.#isLive,
      ...(observation && { activity: () => observation }),
    };
    const outcome = await trafficScope.with(scope, () =>
      work.live({
        inner: options.inner(enclosing),
        relay: traffic.relay,
        hidden: sight?.hidden,
        ended: ended.signal,
        recorded,
        ...(purse?.agentTools ?? FREE_TOOLS),
      }),
    );
    run.codec.redactor.learn();
    guard?.end();
    return { outcome, traffic: await traffic.close(), wasEnded: ended.signal.aborted, sight };
  }

  /** A stub agent starts no program, and so sees nothing. */
  #sight({ recorded, answers }: AttemptOptions): Sight | undefined {
    const run = this.#run;
    if (run.taskStub) return undefined;
    const answering = answers.playable && this.#options.previous?.attempts;
    const sight = sightOf(run, answering ?? (recorded ? [recorded] : []));
    if (this.#isLive) hideDecksFromSearches(run, sight);
    return sight;
  }

  /** Counts what an attempt spent, and fails it if its traffic did. */
  #settle({ outcome: given, traffic, wasEnded }: Ran, nested: Tape[]): { outcome: Outcome; usage?: Usage } {
    const [run, isLive] = [this.#run, this.#isLive];
    let outcome = given;
    const { reused, paid: asked } = modelAnswers(traffic);
    const paid = asked - (traffic.failed ?? 0);
    if (isLive) run.budget.countAnswers(reused, paid);
    if (isLive && reused + paid > 0) outcome = { ...outcome, answers: { reused, paid } };
    this.#noteAnswers({ hasReused: traffic.played > 0, hasPaid: asked > 0 });
    for (const pair of traffic.paired ?? []) {
      this.paired.push(pair);
      this.requestChanges.push(...pair.why);
    }
    if (traffic.unpaired !== undefined) this.disproved ??= { outcome: "diverged", problem: traffic.unpaired };
    this.cannotResume ??= traffic.cannotResume;
    // Another attempt would go on from the same answers.
    if (traffic.cannotResume !== undefined && wasEnded) outcome = failedForGood(outcome, traffic.cannotResume);

    const usage = attemptUsage(run, outcome.record, traffic, {
      isLiveAgent: this.#call.type === "agent" && isLive,
      nested,
    });
    // If a live attempt has failed already, the calls that this cut off are not reported too.
    const [miss] = !isLive || isOk(outcome.record.stop) || wasEnded ? traffic.misses : [];
    if (miss === undefined) {
      if (outcome.untapeable !== undefined) this.#keepOffTape({ problem: outcome.untapeable, isFailure: true });
      return { outcome, usage };
    }
    if (this.#options.onMiss === "disprove")
      this.disproved ??= { outcome: "diverged", problem: miss, needsSetting: traffic.needsSetting };
    else run.fail(miss, this.#call.key);
    this.#keepOffTape({ problem: miss, isReported: true });
    return { outcome: { ...failedForGood(outcome, run.codec.text(miss)), untapeable: miss }, usage };
  }

  #noteAnswers(noted: { hasReused?: boolean; hasPaid?: boolean }): void {
    this.hasReused ||= noted.hasReused === true;
    this.hasPaid ||= noted.hasPaid === true;
    this.#enclosing?.noteAnswers(noted);
  }

  /** Puts its files, and a copy's repository, back as they were before its first attempt. */
  takeBack(): void {
    this.#firstHistory?.takeBack();
    this.#run.observer.earlier.forget(this.#noted);
    this.#run.playback?.takeBack(this.#changes, (hash) => this.#run.snapshots.contentOf(hash));
  }

  /** Takes this execution back, and gives a new one of the same call. */
  startOver(): Execution {
    this.takeBack();
    return new Execution({ run: this.#run, enclosing: this.#enclosing }, this.#call, this.#options);
  }

  #keepOffTape(why: Untapeable): void {
    this.untapeable ??= why;
    this.#enclosing?.keepOffTape(why);
  }

  /**
   * Undefined when no attempt was made. A task that was cancelled between attempts ends with one that says so.
   * `answeredAt` holds the dates of the answers that it was given again.
   */
  tape(fingerprint: Fingerprinted, stop: Attempt["stop"], answeredAt: string[]): Tape | undefined {
    const last = this.#attempts.at(-1);
    if (!last || !this.#observation) return undefined;
    const attempts = last.stop === stop ? this.#attempts : [...this.#attempts, { stop, reason: stop }];
    const changes = this.#enclosing ? undefined : this.#changes;
    const executed = { attempts, observation: this.#observation, blobs: this.blobs, changes, answeredAt };
    return makeTape(this.#run, this.#call, fingerprint, executed);
  }
}

function failedForGood(outcome: Outcome, reason: string): Outcome {
  const record: Attempt = { ...outcome.record, stop: "error", reason, output: undefined, retryable: false };
  return { ...outcome, value: undefined, record };
}
