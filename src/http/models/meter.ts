import { type Awaitable, andThen } from "../../core/awaitable.ts";
import { asBuffer } from "../../core/bytes.ts";
import type { Prices } from "../../core/config/http-config.ts";
import { PlayedMarks } from "../../core/redact/played-marks.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import { printable } from "../../core/text.ts";
import { sumUsage, type Usage } from "../../core/types/task-result.ts";
import type { Call } from "../call.ts";
import { type Answer, type Exchange, headerValue } from "../exchange.ts";
import type { CostLimit, Hold } from "./cost-limit.ts";
import { paidRequest, type Spending, spendingOf } from "./spending.ts";

/** What an owner's live calls are paid from. */
export interface Purse {
  readonly limit: CostLimit;
  /** By id, the stored replies that the run has met: `counted`, or the hold of one that has not finished. */
  readonly storedReplies: Map<string, Hold | "counted" | undefined>;
  /** Why a call may not be sent, whatever it costs. `sent` gives all of its request as a text. */
  objection(sent: () => string): string | undefined;
  /** The owner's code is given these marks, in a recorded answer. */
  notePlayed(marks: string[]): void;
  /** Gives, once, the hold of the agent's launch. Its first call takes that one's place. */
  takeLaunch?(): Hold | undefined;
  /** Counts what a reply cost. It charges `limit` too. */
  spend(usage: Usage): void;
  /** The limit has refused a call. Returns `reason`. */
  refused(reason: string): string;
  /** A call's cost cannot be known, so a limit cannot be kept. */
  cannotCount(problem: string): void;
}

/** Call it with the exchange when that has ended. */
export type Settle = (exchange: Exchange) => void;

interface MeterOptions {
  purse?: Purse;
  prices?: Prices;
  redactor: Redactor;
  canStartOver?: boolean;
}

const JOB = "a batch or a training job is charged only later\n  run it without --max-cost";

/** Lets one owner's calls go to the network as far as its purse allows, and counts what they cost. */
export class Meter {
  /** What the replies from the network used, and the last model that answered. */
  readonly result: { usage?: Usage; model?: string } = {};
  readonly #options: MeterOptions;
  readonly #storedReplies: Purse["storedReplies"];
  readonly #reusedMarks = new PlayedMarks();
  readonly #closed = new AbortController();

  constructor(options: MeterOptions) {
    this.#options = options;
    this.#storedReplies = options.purse?.storedReplies ?? new Map();
  }

  /** Waits until the call may be sent. A string says why it may not. Rejects if the client gives up first. */
  admit(call: Call, body: string | Uint8Array): Awaitable<Settle | string> {
    const { purse } = this.#options;
    const settleUnheld: Settle = (exchange) => this.#settle(exchange, undefined);
    if (!purse || call.isPaid) return settleUnheld;
    const objection = purse.objection(() => sentText(call, body));
    if (objection !== undefined) return objection;
    if (purse.limit.leftUsd === undefined) return settleUnheld;
    const paid = paidRequest({ method: call.method, url: call.url, headers: call.headers(), body });
    if (!paid) return settleUnheld;
    if (paid.type === "job") {
      purse.cannotCount(JOB);
      return "--max-cost cannot count a batch or a training job";
    }
    const signals = [call.signal, this.#closed.signal];
    return andThen(purse.limit.reserve(paid.model ?? "", signals, purse.takeLaunch?.()), (hold): Settle | string =>
      typeof hold === "string" ? purse.refused(hold) : (exchange) => this.#settle(exchange, hold),
    );
  }

  /**
   * Whether a task that goes on from recorded answers must ask for this one again, since it would get a mark in place
   * of a secret, such as a login's token. A test plays such an answer, or each run of it would pay.
   */
  mustAskAgain(recorded: () => Answer): boolean {
    const { canStartOver, redactor } = this.#options;
    return canStartOver === true && marksInBody(recorded(), redactor).length > 0;
  }

  /** A recording has been given this recorded answer, so the marks in it must not be sent. */
  reused(recorded: Answer): void {
    const { purse, redactor } = this.#options;
    const marks = [...marksInBody(recorded, redactor), ...marksInHeaders(recorded, redactor)];
    this.#reusedMarks.add(marks, { type: "reply", owner: "" });
    purse?.notePlayed(marks);
  }

  /** Whether a request holds a mark from a reused answer, such as a cookie's. */
  sendsReusedMark(call: Call, body: string | Uint8Array): boolean {
    return !call.isPaid && !this.#reusedMarks.isEmpty && this.#reusedMarks.foundIn(sentText(call, body)).length > 0;
  }

  /** The owner has ended, so the calls that still wait for room are never sent. */
  close(): void {
    this.#closed.abort(new Error("its task or test ended before the call could be sent"));
  }

  #settle(exchange: Exchange, hold: Hold | undefined): void {
    const { purse, prices } = this.#options;
    const spending = spendingOf(exchange, prices);
    const { stored, usage } = spending;
    if (stored && exchange.request.method.toUpperCase() === "GET") {
      this.#fetched(spending, stored);
    } else if (!usage && (stored?.isUnfinished || wasCutShort(exchange))) {
      if (stored?.isUnfinished) this.#storedReplies.set(stored.id, hold);
      if (hold) purse?.limit.keep(hold);
    } else {
      if (stored) this.#storedReplies.set(stored.id, "counted");
      this.#count(spending, hold);
    }
  }

  /** A reply that was made in the background is counted when it is first seen finished. Any other is paid for already. */
  #fetched(spending: Spending, { id, isBackground }: NonNullable<Spending["stored"]>): void {
    const earlier = this.#storedReplies.get(id);
    if (!spending.usage || earlier === "counted" || !(isBackground || this.#storedReplies.has(id))) return;
    this.#storedReplies.set(id, "counted");
    this.#count(spending, earlier);
  }

  #count({ usage, model, uncounted }: Spending, hold: Hold | undefined): void {
    const { purse } = this.#options;
    if (usage) {
      this.result.usage = sumUsage([this.result.usage, usage]);
      if (model) this.result.model = model;
      purse?.spend(usage);
    }
    if (uncounted && purse?.limit.leftUsd !== undefined) purse.cannotCount(printable(uncounted));
    if (hold) purse?.limit.release(hold, usage?.costUsd);
  }
}

/** Whether a reply had begun or was given up on. A provider charges for that. A failed connection costs nothing. */
function wasCutShort({ ended, response }: Exchange): boolean {
  if (response) return ended !== "whole" && response.status < 300;
  return ended !== "server";
}

/** A recorded answer holds marks where it held secrets. A recording that goes on from it must not send those. */
function marksInBody({ response }: Answer, redactor: Redactor): string[] {
  const body = response && asBuffer(response.body);
  return body?.includes("REDACTED") ? redactor.marksIn(body.toString("latin1")) : [];
}

function marksInHeaders({ response }: Answer, redactor: Redactor): string[] {
  return response ? redactor.marksIn([response.url, ...response.headers.flat()].join("\n")) : [];
}

/** All of a request as one text, in which to look for marks. */
function sentText(call: Call, body: string | Uint8Array): string {
  const headers = call.headers();
  const basic = /^Basic (\S+)/i.exec(headerValue(headers, "authorization") ?? "")?.[1] ?? "";
  const content = typeof body === "string" ? body : asBuffer(body).toString("latin1");
  return [call.url, ...headers.flat(), Buffer.from(basic, "base64").toString("latin1"), content].join("\n");
}
