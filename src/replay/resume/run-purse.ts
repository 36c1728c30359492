import type { RunContext } from "../../context/run-context.ts";
import type { PlayedMark } from "../../core/redact/played-marks.ts";
import type { Usage } from "../../core/types/task-result.ts";
import type { CostLimit } from "../../http/models/cost-limit.ts";
import type { Purse } from "../../http/models/meter.ts";
import { explainPlayedMarks } from "../play/played-marks.ts";

/** Pays for live calls from a run's budget. Whatever it refuses fails the run, even if the flow catches the error. */
export class RunPurse implements Purse {
  protected readonly run: RunContext;
  readonly #owner: string;
  readonly #tapeKey: string | undefined;

  /** `tapeKey` is there when the owner is a task. */
  constructor(run: RunContext, owner: string, tapeKey?: string) {
    this.run = run;
    this.#owner = owner;
    this.#tapeKey = tapeKey;
  }

  get limit(): CostLimit {
    return this.run.budget.limit;
  }

  get storedReplies(): Purse["storedReplies"] {
    return this.run.budget.storedReplies;
  }

  objection(sent: () => string): string | undefined {
    const { budget } = this.run;
    const refusal = budget.refusal();
    if (refusal !== undefined) return this.refused(refusal);
    return budget.playedMarks.isEmpty ? undefined : this.refuseMarks(budget.playedMarks.foundIn(sent()));
  }

  protected refuseMarks(found: PlayedMark[]): string | undefined {
    if (found.length === 0) return undefined;
    const problem = explainPlayedMarks(this.run, found, this.#tapeKey);
    this.stopped(problem, `${this.#owner} was stopped: ${problem}`);
    return problem;
  }

  notePlayed(marks: string[]): void {
    this.run.budget.playedMarks.add(marks, { type: "reply", owner: this.#owner });
  }

  spend(usage: Usage): void {
    this.run.budget.spend(usage);
  }

  refused(reason: string): string {
    const goOn = `what has finished is kept; go on with: ${this.run.remedies.goOn()}`;
    this.stopped(reason, `${reason}, so the run stopped short\n  ${goOn}`);
    return reason;
  }

  cannotCount(problem: string): void {
    this.run.fail(`--max-cost cannot be kept: ${problem}`);
    this.limit.stopUncounted();
  }

  /** The owner's work was cut short for `reason`. */
  protected stopped(_reason: string, problem: string): void {
    this.run.fail(problem, this.#tapeKey && this.#owner);
  }
}
