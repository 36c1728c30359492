import { timestamp } from "../../core/clock.ts";
import { causeId } from "../../core/diff/causes.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { flag, flowtapeCommand } from "../../core/process/shell.ts";
import { plural } from "../../core/text.ts";
import type { RequestView } from "../../http/match/request-view.ts";
import { withRequests } from "../../http/record/store.ts";
import type { DecidedCall } from "../../replay/choose/decided-call.ts";
import type { Offer } from "../../run/accept/offers.ts";
import { type BlobSink, MemoryBlobs } from "../../tape/blobs.ts";
import { answerCount, finalAttempt } from "../../tape/contents.ts";
import type { StoredExchanges } from "../../tape/exchanges/format.ts";
import { FORMAT, type Tape, withOutputMarks } from "../../tape/format.ts";
import { withLineageOf } from "../../tape/lineage.ts";
import type { ProjectDeck } from "../decks.ts";
import type { AcceptReport } from "./accept.ts";

/** A tape, and what it becomes when it is accepted. */
export type Acceptance = Exclude<ReturnType<typeof acceptance>, string>;

/** `offers` are all for one tape, which several runs may have played. A string says why it cannot be accepted. */
export function acceptance(deck: ProjectDeck, offers: Offer[], reason: string) {
  const { id, call } = offers[0] as Offer;
  const tape = deck.tryRead(id);
  if (tape instanceof FlowtapeError) return tape.message;
  if (call && tape?.imported) return `it was imported from run ${tape.imported.run}, and holds only for that very call`;
  const refusal = offers.find((offer) => offer.refusal !== undefined)?.refusal;
  if (refusal !== undefined || !tape) return refusal ?? "it has no tape";

  const blobs = new MemoryBlobs(deck.blobs);
  const changed = call ? withTodaysCall(tape, call, blobs) : withTodaysRequests(tape, offers, blobs);
  if (typeof changed === "string") return changed;
  const mark = { reason, fingerprint: tape.fingerprint, date: timestamp() };
  // A task that still sends its recorded requests has true answers, and nobody need pay for new ones.
  const accepted = call?.proof?.mended?.requestChanges.length === 0 ? tape.accepted : [...(tape.accepted ?? []), mark];
  const keepsRequests = (call && !call.proof?.mended && answerCount(tape) > 0) || undefined;
  return { deck, offers, tape, next: withLineageOf(tape, { ...changed, accepted }), blobs, keepsRequests };
}

function withTodaysCall(tape: Tape, { proof, today, restated }: DecidedCall, blobs: BlobSink): Tape {
  for (const blob of proof?.mended?.blobs ?? restated?.blobs ?? []) blobs.put(blob);
  if (proof?.mended) return proof.mended.tape;
  return {
    ...tape,
    format: FORMAT,
    sourceText: undefined,
    diverged: undefined,
    workspaceHash: undefined,
    ...today,
    observed: restated?.observed,
    blindSpots: restated?.blindSpots,
    attempts: withOutputMarks(tape.attempts),
  };
}

function withTodaysRequests(tape: Tape, offers: Offer[], blobs: MemoryBlobs): Tape | string {
  const requests = new Map<number, RequestView>();
  const edits = new Map<number, string>();
  for (const { position, request, why } of offers.flatMap(({ paired = [] }) => paired)) {
    const edit = causeId(why);
    if ((edits.get(position) ?? edit) !== edit) return "two runs sent different requests in the place of one";
    edits.set(position, edit);
    requests.set(position, request);
  }
  const attempt = finalAttempt(tape);
  const exchanges = withRequests(attempt.exchanges as StoredExchanges, requests, blobs);
  return { ...tape, attempts: [{ ...attempt, exchanges }] };
}

export function acceptRefusal({ deck, key, reason }: AcceptReport["refused"][number], others = 0): FlowtapeError {
  const also = others > 0 ? `\n  nor can ${plural(others, "other tape")}, so none was changed` : "";
  const command = flowtapeCommand("rerecord", deck, others === 0 && flag("--key", key));
  const problem = `${key} cannot be accepted: ${reason}${also}`;
  return new FlowtapeError("accept_refused", problem, `record ${others > 0 ? "them" : "it"} again: ${command}`);
}
