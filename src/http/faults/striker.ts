import { sha256 } from "../../core/hash.ts";
import type { Json } from "../../core/json.ts";
import { FAULTS, type Fault } from "../../core/types/fault.ts";
import { jsonOfBody, textOf } from "../body/body.ts";
import { documentsOf } from "../body/events.ts";
import type { Call, Reply } from "../call.ts";
import { type ExchangeResponse, headerValue } from "../exchange.ts";
import { tapedUrl } from "../hosts.ts";
import { comparedRpc, isRpc, withTodaysIds } from "../mcp/json-rpc.ts";
import { fieldsOf, itemsOf, stringOf } from "../models/parts.ts";
import { endpointOf, isModelPath } from "../models/providers.ts";
import { paidRequest } from "../models/spending.ts";
import { play } from "../play/play.ts";
import type { TrafficOptions } from "../traffic-contract.ts";
import type { CallFaults, EffectLog, TrafficFaults } from "./contract.ts";
import { damageOf } from "./damage.ts";

/** After these the server may have done what it was asked. The others say that it has not. */
const LEAVES_DONE: Fault[] = ["disconnect", "timeout", "truncate"];

/** A request with its true answer. */
interface Answered {
  sent: Json | undefined;
  response: ExchangeResponse;
  faults(): CallFaults;
}

/**
 * Stands between an owner's calls and their answers, whether those are played or sent for. It gives a call the fault that
 * is due, and holds its true answer back for when the same request comes again.
 */
export class Striker {
  readonly #options: TrafficOptions;
  readonly #faults: TrafficFaults;
  readonly #held = new Map<string, Answered>();

  constructor(options: TrafficOptions, faults: TrafficFaults) {
    this.#options = options;
    this.#faults = faults;
  }

  async answer(call: Call, truly: () => Reply | Promise<Reply>): Promise<Reply> {
    const sent = jsonOfBody(call.body);
    const identity = `${call.method} ${call.url} ${sha256(isRpc(sent) ? JSON.stringify(comparedRpc(sent)) : call.body)}`;
    const held = this.#held.get(identity);
    if (held) {
      this.#held.delete(identity);
      const { response = held.response } = withTodaysIds({ ended: "whole", response: held.response }, held.sent, sent);
      return this.#strike(call, identity, { ...held, sent, response });
    }
    const numbered = this.#faults.count();
    const reply = await truly();
    if (reply.refused !== undefined) return reply;
    // Calls may race, so they are numbered as the tape has them. A test's `fault()` counts its own calls as it makes them.
    const isPlaced = call.launch !== undefined || (this.#faults.isPlanned && !this.#options.record);
    const own = () => numbered(isPlaced ? reply.taped?.position : undefined);
    const earlier = this.#faults.struckCalls.get(identity);
    const faults = earlier?.().due ? earlier : own;
    const { fits } = faults();
    if (reply.status < 200 || reply.status >= 400 || reply.taped?.isWhole === false || call.follows) {
      fits?.(this.#nameOf(call, sent), []);
      return reply;
    }
    const listsTools = this.#faults.effects && isRpc(sent) && sent.method === "tools/list";
    if (call.isAnswered) fits?.(`${this.#nameOf(call, sent)}, which a synchronous child sent`, []);
    if (call.isAnswered || (!fits && !listsTools)) {
      this.#noteEffect(call, sent);
      return reply;
    }
    const response = await drained(reply);
    if (listsTools) noteSafeTools(response, this.#faults.effects as EffectLog);
    return this.#strike(call, identity, { sent, response, faults });
  }

  /** Gives the fault that is due, if one is and it fits, and else the true answer. */
  #strike(call: Call, identity: string, answered: Answered): Promise<Reply> {
    const { sent, response } = answered;
    const { due, fits, struck } = answered.faults();
    const damage = damageOf(call.url, sent, response);
    const damaged = due && damage(due);
    if (damaged) {
      struck();
      this.#held.set(identity, answered);
      this.#faults.struckCalls.set(identity, answered.faults);
    } else fits?.(this.#nameOf(call, sent), FAULTS.filter(damage));
    if (!damaged || LEAVES_DONE.includes(due)) this.#noteEffect(call, sent);
    return play(damaged ?? { ended: "whole", response }, call, {
      places: this.#options.places,
      pace: undefined,
      closed: new AbortController().signal,
      overrun: () => new Error("the reply has ended"),
    });
  }

  #nameOf({ method, url }: Call, sent: Json | undefined): string {
    const isTool = isRpc(sent) && sent.method === "tools/call";
    return this.#options.redactor.text(
      isTool ? `the MCP tool ${sent.params?.name}` : `${method} ${tapedUrl(url).split("?", 1)[0]}`,
    );
  }

  #noteEffect(call: Call, sent: Json | undefined): void {
    const { effects } = this.#faults;
    if (!effects || isSafeToRepeat(call, sent, effects)) return;
    const headers = call.headers();
    effects.note(
      this.#nameOf(call, sent),
      headerValue(headers, "idempotency-key") ?? headerValue(headers, "x-idempotency-key"),
    );
  }
}

function isSafeToRepeat(call: Call, sent: Json | undefined, { safeTools }: EffectLog): boolean {
  if (isRpc(sent)) return sent.method !== "tools/call" || safeTools.has(stringOf(sent.params?.name));
  if (!/^(POST|PATCH)$/i.test(call.method)) return true;
  const isGraphQlQuery = /^\s*(query\b|\{)/.test(stringOf(fieldsOf(sent).query));
  const paid = paidRequest({ ...call, headers: call.headers() });
  return isGraphQlQuery || (paid ? paid.type === "call" : isModelPath(endpointOf(call.url)));
}

function noteSafeTools({ body }: ExchangeResponse, { safeTools }: EffectLog): void {
  const tools = documentsOf(textOf(body) ?? "").documents.flatMap((one) =>
    itemsOf(fieldsOf(fieldsOf(one).result).tools),
  );
  for (const { name, annotations } of tools) {
    const { readOnlyHint, idempotentHint } = fieldsOf(annotations);
    if (readOnlyHint === true || idempotentHint === true) safeTools.add(stringOf(name));
  }
}

async function drained({ status, statusText, headers, url, body }: Reply): Promise<ExchangeResponse> {
  const chunks: Uint8Array[] = [];
  for (let chunk = await body.read(); chunk; chunk = await body.read()) chunks.push(chunk);
  return { status, statusText, headers, url, body: Buffer.concat(chunks), chunks: chunks.map(({ length }) => length) };
}
