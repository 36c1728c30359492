import type { Budget } from "../../context/budget.ts";
import { timestamp } from "../../core/clock.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { unlessError } from "../../core/fallible.ts";
import { memoized } from "../../core/memo.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { sumUsage } from "../../core/types/task-result.ts";
import { fromParts } from "../../fingerprint/compute.ts";
import { spends } from "../../flow/journal/run-format.ts";
import { passesThrough } from "../../http/hosts.ts";
import type { PairedRequest } from "../../http/match/pairing.ts";
import { mayLackKey, NO_KEY } from "../../http/record/failure.ts";
import { OwnerTraffic } from "../../http/traffic.ts";
import type { Playable, TrafficOptions, TrafficResult } from "../../http/traffic-contract.ts";
import { trafficOptions } from "../../replay/record/run-traffic.ts";
import type { AnswerLog } from "../../replay/resume/answer-log.ts";
import { modelAnswers } from "../../replay/resume/paid-share.ts";
import { RecordedAnswers } from "../../replay/resume/recorded-answers.ts";
import { MemoryBlobs } from "../../tape/blobs.ts";
import { blobProblem, finalAttempt } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import { CAPTURED_KINDS, type StoredExchanges } from "../../tape/exchanges/format.ts";
import { byList, exchangeCount, joinExchanges } from "../../tape/exchanges/parts.ts";
import { type Attempt, FORMAT, type Tape } from "../../tape/format.ts";
import { idOf, nextSerial, serialOf, TRAFFIC_KIND } from "../../tape/names.ts";
import type { Run } from "../create-run.ts";

/** Stands for `--keep-failures` under a test runner, which takes no flags of flowtape's. */
export const KEEP_FAILURES_VARIABLE = "FLOWTAPE_KEEP_FAILURES";

/** A tape of exchanges that belong to no task. */
export function trafficTape(name: string, attempt: Omit<Attempt, "stop">, order?: string[]): Tape {
  const identity = { type: "traffic", kind: TRAFFIC_KIND, unit: null, key: name } as const;
  const fingerprint = fromParts({ definition: {}, params: {}, inputs: {} });
  return {
    format: FORMAT,
    ...identity,
    ...fingerprint,
    recordedAt: timestamp(),
    order,
    attempts: [{ stop: "completed", captured: CAPTURED_KINDS, ...attempt }],
  };
}

/** What became of an owner's own calls, as plain data. */
export interface TrafficSummary extends Omit<TrafficResult, "exchanges" | "parts" | "paired"> {
  /** The id and the key of their tape. */
  id: string;
  name: string;
  /** Under `accept`: by the id of a tape, the requests that took over its answers. */
  paired: Record<string, PairedRequest[]>;
}

/** The HTTP calls that a flow's body, a test or a command makes outside any task. */
export class RootTraffic {
  readonly traffic: OwnerTraffic;
  readonly blobs: MemoryBlobs;
  readonly #name: string;
  readonly #previous: Tape | undefined;
  readonly #exchanges: StoredExchanges | undefined;
  /** The tapes that hold `#exchanges`. */
  readonly #read: Tape[];
  readonly #run: Run;
  readonly #log: AnswerLog | undefined;
  #keepsOthers: boolean;
  /** Undefined until `close`, and for a recording that went without an answer, of which nothing is stored. */
  #result: TrafficResult | undefined;
  /** The parts of a command's tape, as they were when this run's exchanges were merged into them. */
  #parts: Tape[] = [];

  constructor(run: Run) {
    const { plan, owner, openDeck, policy } = run;
    const { mode, redo } = plan;
    const id = openDeck?.trafficId ?? "";
    this.#run = run;
    this.#name = owner.trafficKey(plan);
    this.#read = this.#readTapes();
    this.#exchanges = joinExchanges(this.#read);
    this.#previous = unlessError(openDeck?.traffic);
    this.blobs = new MemoryBlobs(openDeck?.deck.blobs);
    this.#log = run.answerLogs?.of(id);
    const isRedone = policy.redo?.isForced(id) === true;
    this.#keepsOthers = (mode !== "record" && !isRedone && !redo?.dropsUnplayed) || owner.sharesTrafficTape;
    const play = () => (isRedone ? this.#reusableAnswers(id) : this.#allAnswers());
    this.traffic = new OwnerTraffic({
      ...trafficOptions(run, owner.callerName(plan), run.remedies.missing),
      ...(spends(mode) ? this.#recordingOptions() : { captured: this.#capturedKinds() }),
      omitsRemedy: plan.refresh !== undefined && plan.accepts === undefined && !plan.subject.isInner,
      fromStart: run.remedies.fromStart,
      faults: run.faults.of(this.#name),
      pairs: plan.accepts !== undefined,
      shownCauses: plan.subject.type === "test" ? shownCausesOf(run.budget.outermost) : undefined,
      play: mode === "record" ? undefined : play,
      isTest: plan.subject.type === "test",
      rerunsInReplay: openDeck !== undefined,
      endOwner: (miss) => miss !== undefined && run.abort(miss),
    });
  }

  /** A command's tape has several parts. Undefined for any other owner. */
  #partsOnDisk(): (Tape | FlowtapeError | undefined)[] | undefined {
    return this.#run.owner.sharesTrafficTape ? this.#run.openDeck?.deck.parts(this.#name) : undefined;
  }

  /** Throws for a damaged tape, unless this run is to replace it. */
  #readTapes(): Tape[] {
    const { plan, openDeck } = this.#run;
    const mayReplace = plan.mode === "record" || plan.redo !== undefined;
    return (this.#partsOnDisk() ?? [openDeck?.traffic]).flatMap((tape) => {
      if (tape instanceof FlowtapeError && (tape.code === "newer_format" || !mayReplace)) throw tape;
      return unlessError(tape) ?? [];
    });
  }

  #recorded(): Playable | undefined {
    const { deck } = this.#run;
    return this.#exchanges && deck && { exchanges: this.#exchanges, blobs: deck.blobs };
  }

  #allAnswers(): Playable | undefined {
    return RecordedAnswers.all([{ exchanges: this.#exchanges }], this.#run.deck?.blobs, this.#log?.earlier(""))
      .playable;
  }

  #reusableAnswers(id: string): Playable | undefined {
    const { deck, policy } = this.#run;
    const { blobs } = deck as Deck;
    const tape = this.#previous && blobProblem(this.#previous, blobs) === undefined ? this.#previous : undefined;
    const kept = tape && policy.redo?.answersKept(id, tape);
    return RecordedAnswers.reusable(tape, blobs, kept ?? 0, this.#log?.earlier("") ?? []).playable;
  }

  #recordingOptions(): Partial<TrafficOptions> {
    const { plan, owner, deck } = this.#run;
    const needsAnswers = { earlier: () => this.#recorded(), isShared: owner.sharesTrafficTape };
    return {
      record: this.blobs,
      paidAnswers: this.#log?.writer(""),
      keep: () => (this.#keepsOthers ? this.#latest() : undefined),
      keepsOverFailures: () => !plan.keepFailures && this.#isPartial,
      needsAnswers: deck && !plan.keepFailures ? needsAnswers : undefined,
    };
  }

  /** The exchanges as they are on disk now. Another process may have recorded a command into this deck meanwhile. */
  #latest(): ReturnType<NonNullable<TrafficOptions["keep"]>> {
    const { deck } = this.#run;
    this.#parts = this.#partsOnDisk()?.flatMap((one) => unlessError(one) ?? []) ?? [];
    const exchanges = joinExchanges(this.#parts);
    if (!exchanges || !deck) return this.#recorded();
    return { exchanges, blobs: deck.blobs, partSizes: this.#parts.map(exchangeCount) };
  }

  #capturedKinds(): readonly string[] | undefined {
    if (this.#previous) return finalAttempt(this.#previous).captured ?? [];
    // Format 1 has no tape for an owner whose only traffic was of a kind that it did not capture.
    return this.#run.openDeck?.manifest?.format === 1 ? [] : undefined;
  }

  get #isPartial(): boolean {
    return this.#run.plan.subject.partial === true;
  }

  /** A run that did not end `whole` may not have made all its calls, so their old answers stay. */
  async close({ whole }: { whole: boolean }): Promise<TrafficSummary> {
    const { policy, budget, openDeck } = this.#run;
    this.#keepsOthers ||= !whole || this.#isPartial;
    const result = await this.traffic.close();
    const { exchanges, parts, paired = [], recovered = 0, ...summary } = result;
    const lack = this.#whatItLacked(result);
    // An owner that has failed by itself shows its own error.
    if (whole && lack !== undefined) this.#refuse(lack);
    const { reused, paid } = modelAnswers(result);
    if (policy.spends) budget.countAnswers(reused, paid);
    if (this.#log && recovered > 0) this.#log.wasPlayed = true;
    // For the tape, an answer that an earlier run left unstored is as new as one that was just sent.
    const counts = { played: result.played - recovered, sent: result.sent + recovered };
    if (lack === undefined) this.#result = { ...result, ...counts };
    return { ...summary, ...counts, id: openDeck?.trafficId ?? "", name: this.#name, paired: this.#byTape(paired) };
  }

  #byTape(paired: PairedRequest[]): TrafficSummary["paired"] {
    const lists = byList(this.#read.map(exchangeCount), paired);
    return Object.fromEntries(this.#read.flatMap((tape, at) => (lists[at]?.length ? [[idOf(tape), lists[at]]] : [])));
  }

  #whatItLacked(result: TrafficResult): string | undefined {
    const { played, sent, unanswered } = result;
    if (unanswered !== undefined) return `its recording met ${unanswered}`;
    if (sent > 0) return this.#callsLeftOutForKey(result);
    return played === 0 && this.#mayLackKey() ? NO_KEY : undefined;
  }

  /** Words for a test that calls only some of its tape's services, while a key that its deck was recorded with is unset. */
  #callsLeftOutForKey({ exchanges, played, sent }: TrafficResult): string | undefined {
    const { plan, owner, openDeck } = this.#run;
    if (this.#keepsOthers || plan.keepFailures || !spends(plan.mode) || !owner.storesOnlyIfPassed) return undefined;
    const unset = openDeck?.manifest?.environment?.keys.filter((name) => !process.env[name]) ?? [];
    const [before, now] = [servicesOf(this.#exchanges), servicesOf(exchanges)];
    const gone = before.find((service) => !now.includes(service));
    // A test that calls a new service has been edited, and may well need another key than before.
    if (unset.length === 0 || !gone || now.some((service) => !before.includes(service))) return undefined;
    const what = played + sent === 0 ? "made no request" : `did not call ${gone}`;
    return `it ${what} this time, and ${unset.join(", ")} ${unset.length === 1 ? "is" : "are"} not set`;
  }

  #mayLackKey(): boolean {
    const { plan } = this.#run;
    if (this.#keepsOthers || plan.keepFailures || !spends(plan.mode) || !this.#previous) return false;
    const calls = finalAttempt(this.#previous).exchanges?.calls ?? [];
    const urls = calls.map(({ request }) => request.url);
    return mayLackKey(urls.filter((url) => !passesThrough(url, this.#run.config.http)));
  }

  #refuse(cause: string): void {
    const { plan, owner, fail } = this.#run;
    const how = plan.subject.type === "test" ? `set ${KEEP_FAILURES_VARIABLE}=1` : "add --keep-failures";
    fail(
      `${owner.callerName(plan)}: ${cause}, so its tape is left as it was\n  mend the cause and record it again; to tape that on purpose, ${how}`,
    );
  }

  /**
   * After `close`: the tapes on which something is new, and the ids of a command's parts that are left with no exchange.
   * `order` is that of a test's tasks.
   */
  changes(order: string[]): { written: Tape[]; emptied: string[] } {
    const result = this.#result;
    if (result?.parts && result.sent > 0) return this.#changedParts(result);
    const tape = result && !result.parts ? this.#wholeTape(result, order) : undefined;
    return { written: tape ? [tape] : [], emptied: [] };
  }

  #changedParts({ parts = [], usage, model }: TrafficResult): ReturnType<RootTraffic["changes"]> {
    const family = this.#name;
    const serials = this.#parts.flatMap((tape) => serialOf(tape) ?? []);
    const changed = parts.flatMap((exchanges, index) => {
      if (!exchanges) return [];
      const old = this.#parts[index];
      const key = old?.key ?? `${family}~${nextSerial(serials, JSON.stringify(exchanges))}`;
      return {
        ...trafficTape(key, { exchanges }),
        family: key === family ? undefined : family,
        imported: old?.imported,
        accepted: this.#run.plan.mode === "record" ? undefined : old?.accepted,
      };
    });
    const written = changed.filter((tape) => exchangeCount(tape) > 0);
    const last = written.at(-1);
    if (last) Object.assign(finalAttempt(last), { usage, model });
    return { written, emptied: changed.flatMap((tape) => (exchangeCount(tape) > 0 ? [] : (idOf(tape) ?? []))) };
  }

  #wholeTape(result: TrafficResult, order: string[]): Tape | undefined {
    const previous = this.#previous;
    const all = this.#isPartial ? [...new Set([...(previous?.order ?? []), ...order])] : order;
    const listed = all.length > 0 ? all : undefined;
    const { exchanges, usage, playedUsage, model, sent, played } = result;
    const attempt = { exchanges, usage: sumUsage([usage, playedUsage]), model };
    const isReplaced = previous !== undefined && this.#dropsUnplayed(previous, result);
    if (previous && sent === 0 && this.#keepsWhole(result, order, isReplaced)) return undefined;
    if (isReplaced && played > 0) {
      const resumed = trafficTape(this.#name, attempt, listed);
      return { ...resumed, recordedAt: previous.recordedAt, accepted: previous.accepted };
    }
    // A tape that keeps earlier answers keeps the mark of those that were accepted.
    const accepted = this.#keepsOthers ? previous?.accepted : undefined;
    if (sent > 0) return { ...trafficTape(this.#name, attempt, listed), accepted };
    if (isReplaced && finalAttempt(previous).exchanges) return trafficTape(this.#name, {}, listed);
    if (!previous) return listed && trafficTape(this.#name, {}, listed);
    return String(previous.order) === String(listed) ? undefined : { ...previous, order: listed };
  }

  #dropsUnplayed(previous: Tape, { sent, played }: TrafficResult): boolean {
    const isSame = sent === 0 && played === exchangeCount(previous);
    return !this.#keepsOthers && !(isSame && this.#run.plan.redo?.dropsUnplayed);
  }

  /** A test may have skipped its requests for a passing reason, and an unused answer does no harm. */
  #keepsWhole(result: TrafficResult, order: string[], isReplaced: boolean): boolean {
    const { owner, warn } = this.#run;
    const isIdle = owner.storesOnlyIfPassed && result.played + order.length === 0;
    const cause = this.#callsLeftOutForKey(result) ?? (isIdle ? "it made no request this time" : undefined);
    const remedy = isIdle ? `\n  if it needs no tape now, replay the tests and run: ${FLOWTAPE} prune` : "";
    if (cause && isReplaced) warn(`${this.#name}: ${cause}, so its tape is kept${remedy}`);
    return cause !== undefined;
  }
}

/** The start of each request's URL, with one step of its path, since a gateway serves many providers. */
function servicesOf(exchanges: StoredExchanges | undefined): string[] {
  return exchanges?.calls.map(({ request }) => request.url.split(/[/?]/, 4).join("/")) ?? [];
}

/** By the budget that a test file or a command shares with its tests. */
const shownCausesOf = memoized((_: Budget) => new Map<string, string>());
