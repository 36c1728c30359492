import { timestamp } from "../../core/clock.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { unlessError } from "../../core/fallible.ts";
import { fromParts } from "../../fingerprint/compute.ts";
import { spends } from "../../flow/journal/run-format.ts";
import { openTraffic } from "../../http/traffic.ts";
import type { Traffic, TrafficOptions, TrafficResult } from "../../http/traffic-contract.ts";
import { trafficOptions } from "../../replay/record/task-capture.ts";
import { MemoryBlobs } from "../../tape/blobs.ts";
import { finalAttempt } from "../../tape/contents.ts";
import { exchangeCount, joinExchanges } from "../../tape/exchanges/parts.ts";
import { type Attempt, FORMAT, type Tape } from "../../tape/format.ts";
import { idOf, nextSerial, serialOf, TRAFFIC_KIND } from "../../tape/names.ts";
import type { Run } from "../create-run.ts";
import type { Plan } from "../plan/plan.ts";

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
    attempts: [{ stop: "completed", ...attempt }],
  };
}

/** The HTTP calls that a flow's body, a test or a command makes outside any task. */
export class OwnTraffic {
  readonly traffic: Traffic;
  readonly blobs: MemoryBlobs;
  readonly #name: string;
  readonly #previous: Tape | undefined;
  readonly #subject: Plan["subject"];
  #keepsOthers: boolean;
  /** The parts of a command's tape, as they were when this run's exchanges were merged into them. */
  #parts: Tape[] = [];

  constructor(run: Run) {
    const { plan, owner, openDeck } = run;
    const { subject, mode, redo } = plan;
    this.#name = owner.trafficKey(plan);
    const partsOnDisk = () => (owner.sharesTrafficTape ? openDeck?.deck.parts(this.#name) : undefined);
    const stored = partsOnDisk() ?? [openDeck?.traffic];
    for (const one of stored)
      if (one instanceof FlowtapeError && (one.code === "newer_format" || (mode !== "record" && !redo))) throw one;
    this.#subject = subject;
    this.#previous = unlessError(openDeck?.traffic);
    this.blobs = new MemoryBlobs(openDeck?.deck.blobs);
    const plays = mode !== "record" && !(openDeck && redo?.ids.includes(openDeck.trafficId));
    this.#keepsOthers = plays || owner.sharesTrafficTape;

    const exchanges = joinExchanges(stored.flatMap((one) => unlessError(one) ?? []));
    const recorded = () => exchanges && openDeck && { exchanges, blobs: openDeck.deck.blobs };
    // Another process may have recorded a command into this deck meanwhile.
    const latest = () => {
      this.#parts = partsOnDisk()?.flatMap((one) => unlessError(one) ?? []) ?? [];
      const joined = joinExchanges(this.#parts);
      if (!joined || !openDeck) return recorded();
      return { exchanges: joined, blobs: openDeck.deck.blobs, partSizes: this.#parts.map(exchangeCount) };
    };
    const spending: Partial<TrafficOptions> = {
      record: this.blobs,
      keep: () => (this.#keepsOthers ? latest() : undefined),
      keepsOver: () => (plan.keepFailures ? undefined : this.#isPartial ? "failures" : "outages"),
      beforeSpend: () => {
        const refusal = run.budget.refusal();
        if (refusal !== undefined) run.fail(`${refusal}, so the run stopped short`);
        return refusal;
      },
      onUsage: (usage) => run.budget.spend(usage),
    };
    this.traffic = openTraffic({
      ...trafficOptions(run, owner.callerName(plan), run.remedies.missing),
      play: plays ? recorded : undefined,
      ...(spends(mode) && spending),
    });
  }

  get #isPartial(): boolean {
    return this.#subject.partial === true;
  }

  /** A run that did not end `whole` may not have made all its calls, so their old answers stay. */
  close({ whole }: { whole: boolean }): Promise<TrafficResult> {
    this.#keepsOthers ||= !whole || this.#isPartial;
    return this.traffic.close();
  }

  /** For a command that had a tape already: the parts to store, and the ids of those that are left with no exchange. */
  changedParts({ parts, sent, usage, model }: TrafficResult): { written: Tape[]; emptied: string[] } {
    if (!parts || sent === 0) return { written: [], emptied: [] };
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
      };
    });
    const written = changed.filter((tape) => exchangeCount(tape) > 0);
    const last = written.at(-1);
    if (last) Object.assign(finalAttempt(last), { usage, model });
    return { written, emptied: changed.flatMap((tape) => (exchangeCount(tape) > 0 ? [] : (idOf(tape) ?? []))) };
  }

  /** The tape to store, if anything on it is new. `order` is that of a test's tasks. */
  tape(result: TrafficResult, order: string[] = []): Tape | undefined {
    if (result.parts) return undefined;
    const all = this.#isPartial ? [...new Set([...(this.#previous?.order ?? []), ...order])] : order;
    const listed = all.length > 0 ? all : undefined;
    if (result.sent > 0)
      return trafficTape(this.#name, { exchanges: result.exchanges, usage: result.usage, model: result.model }, listed);
    const previous = this.#previous;
    const isEmptied = !this.#keepsOthers && previous && finalAttempt(previous).exchanges;
    if (isEmptied || (!previous && listed)) return trafficTape(this.#name, {}, listed);
    return previous && String(previous.order) !== String(listed) ? { ...previous, order: listed } : undefined;
  }
}
