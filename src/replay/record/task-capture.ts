import type { RunContext } from "../../context/run-context.ts";
import type { Outcome, TaskBackend, TaskCall, Work } from "../../context/task-backend.ts";
import { now, timestamp } from "../../core/clock.ts";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { ALLOW_ADVICE } from "../../core/redact/redactor.ts";
import { withScope } from "../../core/scope.ts";
import type { Fingerprinted } from "../../core/types/fingerprint.ts";
import { isOk, sumUsage, type Usage } from "../../core/types/task-result.ts";
import { priced } from "../../http/models/prices.ts";
import { openTraffic } from "../../http/traffic.ts";
import type { TrafficOptions } from "../../http/traffic-contract.ts";
import { MemoryBlobs } from "../../tape/blobs.ts";
import { finalStates, tapeUsage, whyHashOnly } from "../../tape/contents.ts";
import { type Attempt, type FileChange, FORMAT, type Tape } from "../../tape/format.ts";
import { defaultKey } from "../../tape/names.ts";
import { Watch } from "../../workspace/capture/watch.ts";
import { sameState, withTarget } from "../../workspace/file-state.ts";
import { Patterns } from "../../workspace/patterns.ts";

/** An attempt, as the tasks that are called inside it see it. */
export interface Enclosing {
  readonly blobs: MemoryBlobs;
  readonly tapes: Tape[];
  /** Makes these paths the attempt's changes too. */
  watch(patterns: Patterns): Promise<void>;
  /** Keeps the attempt off any tape. */
  markUnfit(reason: string): void;
}

/** The options that every owner of traffic in a run shares. */
export function trafficOptions(run: RunContext, owner: string, remedy: () => string): TrafficOptions {
  const { codec, config, pace, warn } = run;
  return {
    owner,
    remedy: run.deck ? () => `record it: ${remedy()}` : remedy,
    isForDeck: run.deck !== undefined,
    redactor: codec.redactor,
    places: codec.places,
    http: config.http,
    prices: config.prices,
    pace,
    warn,
    onUncounted: (reason) => warnOfUncounted(run, reason),
  };
}

function warnOfUncounted({ budget, warn }: RunContext, reason: string): void {
  if (budget.costLeft !== undefined) warn(`--max-cost cannot count all that is spent: ${reason}`);
}

/** A task that really runs, live or against recorded exchanges, and all that its attempts did. */
export class TaskCapture {
  readonly blobs: MemoryBlobs;
  /** Why it belongs on no tape, if it does not. */
  unfit: string | undefined;
  readonly #run: RunContext;
  readonly #call: TaskCall;
  readonly #enclosing: Enclosing | undefined;
  readonly #attempts: Attempt[] = [];

  constructor(run: RunContext, call: TaskCall, enclosing?: Enclosing) {
    this.#run = run;
    this.#call = call;
    this.#enclosing = enclosing;
    this.blobs = enclosing?.blobs ?? new MemoryBlobs(run.deck?.blobs);
  }

  /**
   * `against` makes it an execution, which is answered from that attempt and stores nothing. `previous` is the tape
   * that a live task replaces.
   */
  async attempt(
    work: Work,
    options: { inner: (enclosing: Enclosing) => TaskBackend; tapeKey: string; against?: Attempt; previous?: Tape },
  ): Promise<Outcome> {
    const run = this.#run;
    const { budget, deck } = run;
    const { key, type, changes } = this.#call;
    const { against } = options;
    const startedAt = now();
    run.codec.redactor.learn();
    run.undeclared?.begin();

    const watch = new Watch(run.workspace, run.snapshots);
    const enclosing: Enclosing = {
      blobs: this.blobs,
      tapes: [],
      watch: async (patterns) => {
        await this.#enclosing?.watch(patterns);
        await watch.add(patterns);
      },
      markUnfit: (reason) => this.#markUnfit(reason),
    };
    await enclosing.watch(new Patterns(changes));

    const permitted = (refusal: string | undefined) => {
      if (refusal === undefined) return undefined;
      this.#markUnfit(refusal);
      run.fail(`${refusal}, so the run stopped short\n  what has finished is kept; go on with: ${run.remedies.goOn()}`);
      return refusal;
    };
    const exchanges = against?.exchanges;
    const uncounted = new Set<string>();
    const traffic = openTraffic({
      ...trafficOptions(run, key, () => run.remedies.again(options.tapeKey)),
      ...(against
        ? { play: () => exchanges && deck && { exchanges, blobs: deck.blobs } }
        : // Only a function's requests are counted here. An agent reports its own cost, and may finish its turn.
          {
            record: this.blobs,
            ...(type === "agent" && { onUncounted: (reason: string) => uncounted.add(reason) }),
            ...(type === "function" && {
              beforeSpend: () => permitted(budget.refusal()),
              onUsage: (usage: Usage) => budget.spend(usage),
            }),
          }),
    });
    let outcome = await withScope({ traffic, sealed: against !== undefined }, () =>
      work.live({
        inner: options.inner(enclosing),
        relay: traffic.relay,
        against,
        launch: () => (against ? undefined : permitted(budget.launch())),
        spend: (usage) => against || budget.spend(usage),
        costLeft: () => (against ? undefined : budget.costLeft),
      }),
    );
    run.codec.redactor.learn();
    const sent = await traffic.close();

    let { usage } = outcome.record;
    if (type === "agent" && usage?.costUsd === undefined) {
      // Where its traffic gave no cost, as when it was not taped, the tokens that the agent reports give one.
      const hasTokens = (usage?.inputTokens ?? usage?.outputTokens) !== undefined;
      if (usage && hasTokens && !against && sent.usage?.costUsd === undefined)
        usage = priced(usage, outcome.record.model, run.config.prices);
      budget.spend({ ...sent.usage, ...usage });
      if (sent.usage?.costUsd !== undefined) for (const reason of uncounted) warnOfUncounted(run, reason);
    }
    usage = sumUsage([{ ...sent.usage, ...usage }, ...enclosing.tapes.map(tapeUsage)]);
    if (
      type === "agent" &&
      !against &&
      budget.costLeft !== undefined &&
      outcome.record.agent &&
      usage?.costUsd === undefined
    ) {
      run.warn(
        `${outcome.record.agent} reports no cost, so --max-cost cannot stop it; give prices in the config, or use --max-launches`,
      );
    }
    // Calls that a timeout or a cancellation cut off are no further fault.
    const [miss] = against || isOk(outcome.record.stop) ? sent.misses : [];
    if (miss !== undefined) {
      run.fail(miss);
      const record: Attempt = {
        ...outcome.record,
        stop: "error",
        reason: run.codec.text(miss),
        output: undefined,
        retryable: false,
      };
      outcome = { ...outcome, value: undefined, record, unfit: miss };
    }
    if (outcome.unfit !== undefined) this.#markUnfit(outcome.unfit);

    const files = watch.changes();
    const paths = files.map((change) => change.path);
    run.undeclared?.declared(paths);
    run.playback?.written(paths);
    run.workspace.adopt(paths, { fetch: false });
    const record: Attempt = { ...outcome.record, usage, durationMs: now() - startedAt };
    if (against) return { ...outcome, record };

    for (const path of deck ? watch.unkeptModules(paths) : [])
      run.warn(
        `${key}: it wrote in ${path}, which a replay will not repeat\n  to keep that, name ${path} in its changes`,
      );
    if (options.previous && isOk(record.stop)) files.push(...this.#leftAsTheyWere(options.previous, watch, paths));
    record.model ??= sent.model;
    record.exchanges = sent.exchanges;
    if (files.length > 0)
      record.files = files.sort((a, b) => byCodeUnit(a.path, b.path)).map((change) => this.#stored(change));
    if (enclosing.tapes.length > 0) record.tasks = enclosing.tapes;
    if (outcome.transcript) record.transcript = this.blobs.put(outcome.transcript);
    this.#attempts.push(record);
    return { ...outcome, record };
  }

  #markUnfit(reason: string): void {
    this.unfit ??= reason;
    this.#enclosing?.markUnfit(reason);
  }

  /** A build tool skips an output that is up to date from the last recording. The new tape must still hold that file. */
  #leftAsTheyWere(previous: Tape, watch: Watch, written: string[]): FileChange[] {
    const known = new Set([...written, ...this.#attempts.flatMap(({ files = [] }) => files.map(({ path }) => path))]);
    return [...finalStates(previous)].flatMap(([path, stored]) => {
      const state = withTarget(stored, this.#run.codec.places.restore);
      const before = watch.stateBefore(path);
      return before && before.type !== "directory" && !known.has(path) && sameState(before, state)
        ? [{ path, before, after: before }]
        : [];
    });
  }

  #stored({ path, before, after }: FileChange): FileChange {
    const { snapshots, codec, deck, warn } = this.#run;
    const { key } = this.#call;
    if (codec.redactor.text(path) !== path) this.#markUnfit(`the name of a file that it wrote holds a secret`);
    const store = (state: FileChange["after"]) =>
      withTarget(snapshots.store(state, this.blobs, codec.redactor), (target) =>
        codec.places.hideAll(codec.redactor.text(target)),
      );
    const change = { path, before: store(before), after: store(after) };
    if (deck && change.after?.type === "file" && change.after.hashOnly) {
      const cause = whyHashOnly({ path, size: change.after.size, why: change.after.hashOnly });
      warn(
        `${key}: ${cause}, so it is kept by hash only and the task cannot be replayed${change.after.hashOnly === "secret" ? `\n  ${ALLOW_ADVICE}` : ""}`,
      );
    }
    return change;
  }

  /** A played task does not call the tasks inside it, so nothing would look at the files that only they declare. */
  #warnOfInnerInputs(fingerprint: Fingerprinted): void {
    const inputsOf = ({ inputs }: Fingerprinted) => Object.keys(inputs.files ?? {});
    const written = this.#attempts.flatMap(({ files = [] }) =>
      files.filter(({ before }) => !before).map(({ path }) => path),
    );
    const covered = new Set([...inputsOf(fingerprint), ...written]);
    for (const inner of this.#attempts.flatMap(({ tasks = [] }) => tasks)) {
      const path = inputsOf(inner).find((input) => !covered.has(input));
      if (path === undefined) continue;
      const { key, kind } = this.#call;
      this.#run.warn(
        `${key}: ${inner.key} inside it reads ${path}, and an edit of that file will not make the tape stale\n  add it to the inputs of ${kind}`,
      );
      return;
    }
  }

  /** Undefined when no attempt was made. A task that was cancelled between attempts ends with one that says so. */
  tape(fingerprint: Fingerprinted, stop: Attempt["stop"], scope?: string): Tape | undefined {
    const { type, kind, unit, key, family } = this.#call;
    const last = this.#attempts.at(-1);
    if (!last) return undefined;
    const attempts = last.stop === stop ? this.#attempts : [...this.#attempts, { stop, reason: stop }];
    if (this.#run.deck) this.#warnOfInnerInputs(fingerprint);
    const ownKey = family === defaultKey(kind, unit) ? undefined : family;
    return {
      format: FORMAT,
      type,
      kind,
      unit,
      key,
      family: ownKey,
      scope,
      ...fingerprint,
      recordedAt: timestamp(),
      attempts,
    };
  }
}
