import { causeId } from "../../core/diff/causes.ts";
import { fileHash } from "../../core/hash.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import type { PairedRequest } from "../../http/match/pairing.ts";
import type { DecidedCall } from "../../replay/choose/decided-call.ts";
import { Deck } from "../../tape/deck.ts";
import type { RunResult } from "../report.ts";

/** What a run under `accept` has found that its tapes could take. The run itself changes no tape. */

export interface Offer {
  /** The deck's directory. */
  deck: string;
  id: string;
  key: string;
  /** The hash of the tape's file as the run left it. */
  fileHash: string;
  /** All in which it would change. */
  why: Difference[];
  cause?: string;
  /** Why its old answers cannot stand. */
  refusal?: string;
  /** For a test's or a command's own exchanges. */
  paired?: PairedRequest[];
  /** For a task. */
  call?: DecidedCall;
}

/** `failure` says why nothing of this run can be accepted, as when its test has failed. */
export function offersOf(directory: string, result: RunResult, failure?: string): Offer[] {
  const deck = new Deck(directory);
  const placeOf = (id: string) => ({ deck: deck.directory, id, fileHash: fileHash(deck.pathOf(id)) });
  const { paired, unpaired, id: trafficId, name, why = [] } = result.traffic;

  const ofTraffic = Object.entries(paired).map(([id, pairs]): Offer => {
    const all = distinct(pairs.flatMap((pair) => pair.why));
    const refusal = unpaired ?? failure ?? (result.report.ok ? undefined : "its run fails on the old answers");
    return { ...placeOf(id), key: name, why: all, cause: causeId(all), paired: pairs, refusal };
  });
  if (unpaired !== undefined && ofTraffic.length === 0) {
    ofTraffic.push({
      ...placeOf(trafficId),
      key: name,
      why,
      cause: why.length > 0 ? causeId(why) : undefined,
      refusal: unpaired,
    });
  }

  const plays = new Map<string, number>();
  for (const { id } of result.decisions) plays.set(id, (plays.get(id) ?? 0) + 1);
  const checked = new Set(result.events.filter(({ attempts }) => attempts > 0).map(({ key }) => key));
  const ofTasks = result.decisions
    .filter(({ isAccepted }) => isAccepted)
    .map((call): Offer => {
      const { id, key, why, cause } = call;
      const refusal = whyRefused(call, { isShared: plays.get(id) !== 1, isChecked: checked.has(key) });
      return {
        ...placeOf(id),
        key,
        why,
        cause,
        call: { ...call, today: call.today && { ...call.today } },
        refusal: refusal ?? failure,
      };
    });
  const inner = Object.entries(result.inner).flatMap(([path, one]) => offersOf(path, { ...one, inner: {} }, failure));
  return [...ofTraffic, ...ofTasks, ...inner];
}

/** The ids by which `freshness` knows these offers. For a test that is the cause of its first miss. */
export function causeIdsOf(offers: readonly Offer[]): string[] {
  return offers.flatMap(({ cause, paired: [first] = [] }) => [cause ?? [], first ? causeId(first.why) : []].flat());
}

function whyRefused(call: DecidedCall, { isShared, isChecked }: { isShared: boolean; isChecked: boolean }) {
  const { refusedOutput, proof, problem } = call;
  if (refusedOutput !== undefined) return `its output no longer passes its checks: ${refusedOutput}`;
  if (proof?.outcome === "failed") return `it fails on the old answers: ${proof.problem}`;
  if (proof?.outcome === "diverged") return proof.problem;
  if (isShared) return "another call with the same key plays this tape too";
  return problem ?? (isChecked ? undefined : "the replay ended before its output could be checked");
}

/** Each request of a conversation repeats the edit, at the same place or a later one. */
export function distinct(why: readonly Difference[]): Difference[] {
  const byEdit = new Map<string, Difference>();
  for (const difference of why) {
    const edit = causeId([difference]);
    if (!byEdit.has(edit)) byEdit.set(edit, difference);
  }
  return [...byEdit.values()];
}
