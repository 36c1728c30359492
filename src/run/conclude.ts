import type { Stage } from "../context/run-context.ts";
import { FlowtapeError } from "../core/errors.ts";
import { orError } from "../core/fallible.ts";
import { shownPath } from "../core/fs/paths.ts";
import { plainJson } from "../fingerprint/values.ts";
import type { RunDirectory } from "../flow/journal/run-directory.ts";
import type { TrafficResult } from "../http/traffic-contract.ts";
import type { UndeclaredChanges } from "../tape/format.ts";
import type { DeckWriter } from "./deck/deck-writer.ts";
import type { OwnTraffic } from "./deck/own-traffic.ts";
import type { Findings } from "./findings.ts";
import { describeEnding, type Ending, endedWell, type FlowInvocation } from "./flow-invocation.ts";
import { type Plan, shownDeck } from "./plan/plan.ts";
import { type RunReport, taskReport } from "./report.ts";

interface RunParts {
  plan: Plan;
  stage: Stage;
  frame: FlowInvocation;
  recording: DeckWriter | undefined;
  directory: RunDirectory;
  findings: Findings;
  /** The `--execute` patterns that no kind has met. */
  unmatched: Iterable<string>;
}

interface End {
  ending: Ending;
  interrupted: boolean;
  own: OwnTraffic;
  traffic: TrafficResult;
}

/** Once nothing is running: settles the workspace, the deck and the run directory, and reports the run. */
export function conclude(parts: RunParts, { ending, interrupted, own, traffic }: End): RunReport {
  const { plan, stage, frame, recording, directory, findings } = parts;
  const isWhole = endedWell(ending) && !interrupted;
  // Each step below can add a problem.
  const isOk = () => isWhole && findings.problems.size === 0;
  if (!interrupted) for (const miss of traffic.misses) findings.fail(miss);
  const undeclared = settleWorkspace(parts);
  for (const glob of isWhole ? parts.unmatched : [])
    stage.warn(`--execute ${glob} matched no task; a pattern selects function kinds only`);

  const unstored = orError(() =>
    recording?.finish({ ok: isOk(), interrupted, undeclared, own, traffic, files: frame.files }),
  );
  if (unstored instanceof FlowtapeError) findings.fail(unstored.message);

  const { value, haltedAt, error: thrown } = describeEnding(ending);
  const error = stage.codec.redactor.json(thrown);
  const { costUsd, launches } = stage.budget;
  directory.finish({
    ok: isOk(),
    haltedAt: haltedAt ?? undefined,
    error: error?.message ?? [...findings.problems][0],
    costUsd,
    value: directory.exists ? plainJson(value) : null,
  });
  return {
    ok: isOk(),
    mode: plan.mode,
    runDir: directory.exists ? shownPath(directory.path, plan.project) : "",
    deck: shownDeck(plan),
    value,
    costUsd,
    tasks: frame.tasks.map(taskReport),
    haltedAt,
    interrupted,
    error,
    problems: [...findings.problems],
    warnings: [...findings.warnings],
    launches,
    recorded: (stage.deck && recording?.recorder.recorded) ?? null,
    undeclared: undeclared ?? null,
  };
}

function settleWorkspace({ plan, stage, findings }: RunParts): UndeclaredChanges | undefined {
  const putBack = stage.playback?.finish() ?? [];
  stage.undeclared?.declared(putBack);
  const undeclared = stage.codec.redactor.json(stage.undeclared?.finish());
  if (undeclared) findings.undeclared(undeclared);
  if (plan.copy === undefined) stage.workspace.saveHashes();
  return undeclared;
}
