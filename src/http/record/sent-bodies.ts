import { asBuffer } from "../../core/bytes.ts";
import type { ExchangeRequest } from "../exchange.ts";

/** Less than this in common is not worth a reference. */
const LEAST_SHARED = 4096;
/** How many conversations may take turns, as an agent's sub-agents do, and each still find its own last request. */
const MOST_RECENT = 4;
const STEP = 1024;

/** A body that starts and ends like an earlier one. */
interface Delta {
  length: number;
  base?: Delta;
  head: number;
  middle: Buffer;
}

/**
 * Holds the request bodies of a recording until it is stored. Each request of a conversation repeats the one before, so
 * only what is new in it is kept, and a body is put together again whenever it is read.
 */
export class SentBodies {
  #recent: { body: Buffer; delta: Delta }[] = [];

  /** The same request, which holds its body in that way. */
  packed(request: ExchangeRequest): ExchangeRequest {
    const body = asBuffer(request.body);
    if (body.length < 2 * LEAST_SHARED) return request;
    const options = this.#recent.map((earlier) => ({ earlier, ...sharedEnds(earlier.body, body) }));
    const [best] = options
      .filter(({ head, tail }) => head + tail >= LEAST_SHARED)
      .sort((a, b) => b.head + b.tail - a.head - a.tail);
    const { earlier, head = 0, tail = 0 } = best ?? {};
    const middle = earlier ? Buffer.from(body.subarray(head, body.length - tail)) : body;
    const delta = { length: body.length, base: earlier?.delta, head, middle };
    const continues = (one: { body: Buffer }) => one === earlier && head + tail > one.body.length * 0.9;
    this.#recent = [{ body, delta }, ...this.#recent.filter((one) => !continues(one))].slice(0, MOST_RECENT);
    return withBody(request, delta);
  }
}

/** A function of its own, so that the getter holds on to nothing but `delta`. */
function withBody({ method, url, headers, selecting }: ExchangeRequest, delta: Delta): ExchangeRequest {
  return {
    method,
    url,
    headers,
    selecting,
    get body() {
      return unpacked(delta);
    },
  };
}

/** How many bytes two bodies share at their start and at their end, in whole steps. */
function sharedEnds(a: Buffer, b: Buffer): { head: number; tail: number } {
  const most = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head + STEP <= most && a.compare(b, head, head + STEP, head, head + STEP) === 0) head += STEP;
  const endsAlike = (size: number) =>
    a.compare(b, b.length - size, b.length - tail, a.length - size, a.length - tail) === 0;
  while (head + tail + STEP <= most && endsAlike(tail + STEP)) tail += STEP;
  return { head, tail };
}

function unpacked(whole: Delta): Buffer {
  if (!whole.base) return whole.middle;
  const body = Buffer.allocUnsafe(whole.length);
  const pending = [{ delta: whole, from: 0, to: whole.length, at: 0 }];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { delta, from, to, at } = next;
    const { base, head, middle, length } = delta;
    const end = head + middle.length;
    if (from < end && to > head)
      middle.copy(body, at + Math.max(head - from, 0), Math.max(from - head, 0), Math.min(to, end) - head);
    if (!base) continue;
    if (from < head) pending.push({ delta: base, from, to: Math.min(to, head), at });
    const [start, shift] = [Math.max(from, end), base.length - length];
    if (to > end) pending.push({ delta: base, from: start + shift, to: to + shift, at: at + start - from });
  }
  return body;
}
