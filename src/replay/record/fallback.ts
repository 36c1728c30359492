import stableStringify from "fast-json-stable-stringify";
import { finalAttempt } from "../../tape/contents.ts";
import { isOutageStatus, type StoredCall } from "../../tape/exchanges/format.ts";
import type { Tape } from "../../tape/format.ts";

/** How a function task that ended well did without an answer that its `previous` tape has, if it did. */
export function fallbackOf(tape: Tape, previous: Tape): string | undefined {
  if (tape.type !== "function") return undefined;
  const [calls, before] = [callsOf(tape), callsOf(previous)];
  if (calls.length === 0) {
    const [now, then] = [tape, previous].map(({ fingerprint, observed }) => stableStringify([fingerprint, observed]));
    return now === then && before.some(isAnswered) ? "it made no request this time" : undefined;
  }
  const lastTo = (some: StoredCall[]) => new Map(some.map((call) => [call.request.url, call]));
  const earlier = lastTo(before);
  const down = [...lastTo(calls)].find(([url, call]) => isOutage(call) && isAnswered(earlier.get(url)));
  return down && `it went on after ${down[1].response ? `the status ${down[1].response.status}` : "a lost connection"}`;
}

function callsOf(tape: Tape): StoredCall[] {
  return finalAttempt(tape).exchanges?.calls ?? [];
}

function isOutage({ response, ended }: StoredCall): boolean {
  return ended === "server" || (response !== undefined && isOutageStatus(response.status));
}

function isAnswered(call: StoredCall | undefined): boolean {
  return call?.response !== undefined && call.response.status < 400 && call.ended !== "server";
}
