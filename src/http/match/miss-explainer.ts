import { causeId } from "../../core/diff/causes.ts";
import { getOrInsert } from "../../core/memo.ts";
import { clip } from "../../core/text.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import type { TrafficOptions } from "../traffic-contract.ts";
import type { MatchRules } from "./match-rules.ts";
import { type Explanation, explainMiss } from "./miss.ts";
import type { RequestView } from "./request-view.ts";

/** Each explanation reads the whole tape, and one changed prompt can make every call miss. */
const MOST_EXPLAINED = 20;

/** Says how one owner's requests differ from the recorded ones, and keeps that short where many do. */
export class MissExplainer {
  /** How the first request that missed differs. */
  why: Difference[] | undefined;
  readonly #options: TrafficOptions;
  #explained = 0;

  constructor(options: TrafficOptions) {
    this.#options = options;
  }

  /** `used` holds the positions that have been played. */
  explain(view: RequestView, { normalize, matcher }: MatchRules, used: Set<number>, remedy: string): Explanation {
    const advice = { remedy, volatile: this.#options.http?.volatile };
    if (matcher && ++this.#explained > MOST_EXPLAINED)
      return { lines: [`only the first ${MOST_EXPLAINED} misses are explained`, remedy], needsSetting: false };
    const sent = matcher ? normalize(view) : view;
    const recorded = matcher ? Array.from({ length: matcher.length }, (_, at) => matcher.asComparedWith(sent, at)) : [];
    const explanation = explainMiss(sent, recorded, used, advice);
    if (this.#explained <= 1) this.why = explanation.why;
    return matcher ? this.#onceInSuite(explanation, remedy) : explanation;
  }

  /** One edit can make every test miss, so only the first shows the difference. */
  #onceInSuite(explanation: Explanation, remedy: string): Explanation {
    const { shownCauses, owner } = this.#options;
    if (!shownCauses || !explanation.why) return explanation;
    const first = getOrInsert(shownCauses, causeId(explanation.why), () => owner);
    if (first === owner) return explanation;
    const paths = clip([...new Set(explanation.why.map(({ path }) => path))].join(", "), 200);
    return { ...explanation, lines: [`it differs in ${paths}, as shown for ${JSON.stringify(first)}`, remedy] };
  }
}
