/** Finds a function task that ended well, though it did not get an answer that it asked for or used to get. */
import stableStringify from "fast-json-stable-stringify";
import { isObject } from "../../core/json.ts";
import { requestKey } from "../../http/match/matcher.ts";
import { ExchangeReader } from "../../http/play/exchange-reader.ts";
import { type Answer, asksModel, holdsErrorEvent, outageOf } from "../../http/record/failure.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { finalAttempt } from "../../tape/contents.ts";
import type { StoredCall } from "../../tape/exchanges/format.ts";
import type { Tape } from "../../tape/format.ts";

export interface Fallback {
  how: string;
  /** The earlier tape has what is lacking now, and no edit explains the lack. */
  isLoss: boolean;
}

export function fallbackOf(tape: Tape, blobs: BlobSource, previous: Tape | undefined): Fallback | undefined {
  if (tape.type !== "function") return undefined;
  const before = (previous && finalAttempt(previous).exchanges?.calls.map(answerOf)) ?? [];
  const { exchanges } = finalAttempt(tape);
  if (!exchanges?.calls.length) {
    if (!previous || before.every(failureOf)) return undefined;
    const [now, then] = [tape, previous].map(({ fingerprint, observed }) => stableStringify([fingerprint, observed]));
    return { how: "it made no request this time", isLoss: now === then };
  }
  const answers = exchanges.calls.map(answerOf);
  if (!answers.some(failureOf)) return undefined;

  const reader = new ExchangeReader(exchanges, blobs);
  const requests = answers.map((_, position) => requestKey(reader.request(position)));
  const answered = new Set(requests.filter((_, position) => !failureOf(answers[position] as Answer)));
  const byRequest = new Map(requests.map((request, position) => [request, answers[position] as Answer]));
  const unanswered = [...byRequest].flatMap(([request, answer]) => (answered.has(request) ? [] : answer));

  const found = [...new Set(unanswered.map(({ url }) => url))].flatMap((url) => {
    const [failed = [], earlier = []] = [unanswered, before].map((some) => some.filter((one) => one.url === url));
    // A task may always meet some failures, as when it tries one model after another.
    if (failed.length <= earlier.filter(failureOf).length) return [];
    const outage = failed.map(outageOf).find(Boolean);
    const isLoss = outage !== undefined && !earlier.every(failureOf);
    const how = `it went on after ${outage ?? failureOf(failed[0] as Answer)}`;
    return isLoss || asksModel(url) ? { how, isLoss } : [];
  });
  return found.find(({ isLoss }) => isLoss) ?? found[0];
}

function answerOf({ request: { url }, response, ended }: StoredCall): Answer {
  const { status, headers, reply, text } = response ?? {};
  const lines = isObject(text) ? text["@lines"] : [text];
  const hasErrorEvent = isObject(reply) ? "error" in reply : Array.isArray(lines) && holdsErrorEvent(lines.join("\n"));
  return { url, ended, status, contentType: headers?.["content-type"]?.toString(), hasErrorEvent };
}

function failureOf(answer: Answer): string | undefined {
  return outageOf(answer) ?? ((answer.status ?? 0) >= 400 ? `the status ${answer.status}` : undefined);
}
