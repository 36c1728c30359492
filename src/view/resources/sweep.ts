import { groupBy } from "../../core/lists.ts";
import { type FaultsReport, findingsOf, lastSweepOf } from "../../upkeep/faults/report.ts";
import { notShown } from "../catalog.ts";
import type { SweepView } from "../model.ts";
import { type Fields, inProject, reasonOf, remark } from "./fields.ts";

export function sweepView(project: string, fields: Fields): SweepView {
  const { state, path } = lastSweepOf(project);
  const view = state.read(path, (stored) => viewOf(stored as FaultsReport, fields));
  if (!view) throw notShown("A sweep of faults");
  return view;
}

function viewOf({ trials, problems, skipped }: FaultsReport, fields: Fields): SweepView {
  const findings = new Set(findingsOf(trials).flat());
  const calls = groupBy(trials, ({ deck, key, call }) => JSON.stringify([deck, key, call]));
  return {
    problems: [...problems, ...skipped.map(({ deck, key, reason }) => `Not tried: ${key ?? deck}: ${reason}`)].map(
      inProject,
    ),
    calls: [...calls.values()].map((own) => {
      const { deck, key, call, request } = own[0] as FaultsReport["trials"][number];
      return {
        name: call === null ? key : `${key}#${call}`,
        deck,
        request,
        trials: own.map((trial) => ({
          fault: trial.fault,
          outcome: trial.allowed ? "allowed" : trial.outcome,
          isFinding: findings.has(trial),
          why: trial.why.map((change) => reasonOf(change, fields)),
          problem: remark(trial.problem),
          command: trial.command,
        })),
      };
    }),
  };
}
