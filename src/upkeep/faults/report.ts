import { groupBy } from "../../core/lists.ts";
import { runsDirectoryOf, State } from "../../core/state.ts";
import type { FaultName } from "../../core/types/fault.ts";
import type { Verdict } from "./verdict.ts";
import { isFinding } from "./verdict.ts";

export interface FaultTrial extends Verdict {
  deck: string;
  key: string;
  /** For calls that are in no task: `flow` or `command`. */
  kind: string;
  /** From 1. Null where the fault struck an agent's task as a whole. */
  call: number | null;
  /** Such as `POST https://api.openai.com/v1/responses`. */
  request: string;
  fault: FaultName;

  /** It would be a finding, but the config allows it. */
  allowed?: true;
  /** Repeats this trial. */
  command: string;
}

export interface FaultsReport {
  /** There is no finding and no problem. */
  ok: boolean;
  trials: FaultTrial[];
  /** What was not tried. `starts` is set where that is for lack of consent, which is a problem too. */
  skipped: { deck: string; key: string | null; reason: string; starts?: string[] }[];
  /** What keeps a sweep from telling the truth, such as a clean replay that fails or differs from run to run. */
  problems: string[];
}

/** The findings, with like ones together: those of one kind and outcome, on the same request. */
export function findingsOf(trials: readonly FaultTrial[]): [FaultTrial, ...FaultTrial[]][] {
  const found = trials.filter(({ outcome, allowed }) => isFinding(outcome) && !allowed);
  const alike = ({ deck, kind, outcome, request }: FaultTrial) => JSON.stringify([deck, kind, outcome, request]);
  return [...groupBy(found, alike).values()] as [FaultTrial, ...FaultTrial[]][];
}

/** Where the last sweep's report is kept for the viewer. */
export function lastSweepOf(project: string): { state: State; path: string } {
  const state = new State(runsDirectoryOf(project));
  return { state, path: state.path("faults.json") };
}

export const placeOf = ({ key, call }: FaultTrial) => (call === null ? key : `${key}#${call}`);
