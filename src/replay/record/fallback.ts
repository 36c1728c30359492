/** Finds a function task that ended well, though it did not get an answer that it asked for or used to get. */

import stableStringify from "fast-json-stable-stringify";
import { isOk } from "../../core/types/task-result.ts";
import { mayLackKey, NO_KEY } from "../../http/record/failure.ts";
import { askedOn, unanswered } from "../../http/record/unanswered.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { finalAttempt } from "../../tape/contents.ts";
import type { Tape } from "../../tape/format.ts";

/** Gives a reason whenever the recording of `tape` must fail. `blobs` holds those of both tapes. */
export function fallbackOf(tape: Tape, blobs: BlobSource, previous: Tape | undefined): string | undefined {
  if (tape.type !== "function") return undefined;
  const { exchanges, tasks = [] } = finalAttempt(tape);
  const earlier = previous && finalAttempt(previous);
  for (const inner of tasks.filter((one) => isOk(finalAttempt(one).stop))) {
    const fallback = fallbackOf(
      inner,
      blobs,
      earlier?.tasks?.find(({ key }) => key === inner.key),
    );
    if (fallback !== undefined) return `in ${inner.key} inside it, ${fallback}`;
  }
  if (!exchanges) return previous && withoutRequest(tape, previous);
  const readEarlier = () => askedOn(earlier?.exchanges && { exchanges: earlier.exchanges, blobs });
  const failure = unanswered(askedOn({ exchanges, blobs }), readEarlier);
  return failure && `it went on after ${failure}`;
}

/** An edit explains why a task no longer makes a request, unless a missing key explains it as well. */
function withoutRequest(tape: Tape, previous: Tape): string | undefined {
  const calls = finalAttempt(previous).exchanges?.calls ?? [];
  const answered = calls.filter(({ response }) => response && response.status < 400);
  if (answered.length === 0) return undefined;
  if (mayLackKey(answered.map(({ request }) => request.url))) return NO_KEY;
  const [now, then] = [tape, previous].map(({ fingerprint, observed }) => stableStringify([fingerprint, observed]));
  return now === then ? "it made no request this time" : undefined;
}
