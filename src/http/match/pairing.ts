import { causeId } from "../../core/diff/causes.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import type { MatchRules, ReadRequest, Recording } from "./match-rules.ts";
import { answersIn, asDifferences, nearestRequest, type RequestChange } from "./miss.ts";
import { whyAnswerCannotStand } from "./old-answer.ts";
import type { RequestView } from "./request-view.ts";

/** Today's request, for the place of a recorded one whose answer it takes over. */
export interface PairedRequest {
  position: number;
  request: RequestView;
  why: Difference[];
}

/** Under `accept`: gives each request that has no answer that of the recorded request in its place. */
export class Pairing {
  readonly pairs: PairedRequest[] = [];
  /** Why the first request that could not be paired was not. */
  refusal: string | undefined;
  readonly #causes = new Set<string>();

  /** Marks the position that it gives as used. A string says why the old answer cannot stand. */
  pair(request: ReadRequest, rules: MatchRules, recording: Recording | undefined): PairedRequest | string {
    const { matcher, normalize, sideWork } = rules;
    if (!recording || !matcher) return "no exchanges are recorded for it";
    if (sideWork?.hasStarted(request.view))
      return "its agent has started a subagent or a background command, whose ids differ in each run";
    const { reader, used } = recording;
    const sent = request.redacted();
    const normal = normalize(sent);
    const inItsPlace = function* (): Iterable<[number, RequestView]> {
      for (let position = 0; position < reader.length; position++) {
        const recorded = used.has(position) ? undefined : matcher.asComparedWith(normal, position);
        if (
          recorded?.method === normal.method &&
          recorded.url === normal.url &&
          answersIn(recorded) === answersIn(normal)
        )
          yield [position, recorded];
      }
    };
    const isKnownEdit = (changes: RequestChange[]) =>
      this.#causes.size > 0 && this.#causes.has(causeId(asDifferences(changes)));
    const nearest = nearestRequest(normal, inItsPlace(), used, isKnownEdit);
    if (!nearest?.differences.length) return "no recorded request stands in its place";

    const { position, differences } = nearest;
    const recorded = reader.request(position);
    if (binaryOf(recorded) !== binaryOf(sent)) return "its binary content differs, which cannot be shown";
    const objection = whyAnswerCannotStand(recorded.json, sent.json, reader.answer(position));
    if (objection !== undefined) return objection;

    // The address and the headers may be spelled otherwise today, though they match.
    const headers = differences.some(({ header }) => header) ? sent.headers : recorded.headers;
    const paired = { position, request: { ...sent, url: recorded.url, headers }, why: asDifferences(differences) };
    this.#causes.add(causeId(paired.why));
    this.pairs.push(paired);
    used.add(position);
    return paired;
  }
}

function binaryOf({ blob, parts = [] }: RequestView): string {
  return [blob, ...parts.map((part) => part.blob)].filter(Boolean).sort().join();
}
