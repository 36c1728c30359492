import { formatCost } from "../core/text.ts";
import type { Usage } from "../core/types/task-result.ts";
import { added } from "../core/types/task-result.ts";

export interface BudgetLimits {
  maxCost?: number;
  maxLaunches?: number;
}

/** What a run may still spend. Work that is under way finishes, so the cost can pass its limit by that much. */
export class Budget {
  /** How many requests of live work got a recorded answer, and how many went to the network. */
  readonly answers = { reused: 0, paid: 0 };
  readonly #limits: BudgetLimits;
  readonly #outer: Budget | undefined;
  readonly #onCost: (total: number) => void;
  #launches = 0;
  #costUsd: number | null = null;
  #closedBecause: string | undefined;

  /** A nested run spends from the budget of the run around it too. */
  constructor(limits: BudgetLimits, onCost: (total: number) => void, outer?: Budget) {
    this.#limits = limits;
    this.#onCost = onCost;
    this.#outer = outer;
  }

  /** Null until something has reported a cost. */
  get costUsd(): number | null {
    return this.#costUsd;
  }

  /** The budget that counts what this run and all the runs around it spend. */
  get outermost(): Budget {
    return this.#outer?.outermost ?? this;
  }

  get launches(): number {
    return this.#launches;
  }

  get costLeft(): number | undefined {
    const { maxCost } = this.#limits;
    const own = maxCost === undefined ? undefined : maxCost - (this.#costUsd ?? 0);
    const outer = this.#outer?.costLeft;
    return own === undefined || outer === undefined ? (own ?? outer) : Math.min(own, outer);
  }

  /** Why nothing more may be spent, if that is so. */
  refusal(): string | undefined {
    const { maxCost } = this.#limits;
    if (maxCost !== undefined && (this.#costUsd ?? 0) >= maxCost) {
      return `--max-cost ${maxCost} is reached, with ${formatCost(this.#costUsd ?? 0)} spent`;
    }
    return this.#closedBecause ?? this.#outer?.refusal();
  }

  /** Counts a launch, or says why there may be none. */
  launch(): string | undefined {
    const { maxLaunches } = this.#limits;
    if (maxLaunches !== undefined && this.#launches >= maxLaunches) return `--max-launches ${maxLaunches} is reached`;
    const refused = this.refusal() ?? this.#outer?.launch();
    if (refused === undefined) this.#launches++;
    return refused;
  }

  spend(usage: Usage | undefined): void {
    if (usage?.costUsd === undefined) return;
    this.#costUsd = added(this.#costUsd, usage.costUsd);
    this.#outer?.spend(usage);
    this.#onCost(this.#costUsd);
  }

  countAnswers(reused: number, paid: number): void {
    this.answers.reused += reused;
    this.answers.paid += paid;
    this.#outer?.countAnswers(reused, paid);
  }

  /** Ends all spending, as when results can no longer be stored. */
  close(reason: string): void {
    this.#closedBecause ??= reason;
  }
}
