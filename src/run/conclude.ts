import { FlowtapeError } from "../core/errors.ts";
import { orError } from "../core/fallible.ts";
import { shownPath } from "../core/fs/paths.ts";
import { plainJson } from "../fingerprint/values.ts";
import type { DecidedCall } from "../replay/choose/decided-call.ts";
import type { UndeclaredChanges } from "../tape/format.ts";
import type { Run } from "./create-run.ts";
import type { DeckWriter } from "./deck/deck-writer.ts";
import type { RootTraffic, TrafficSummary } from "./deck/root-traffic.ts";
import { describeEnding, type Ending, endedWell, type FlowInvocation } from "./flow-invocation.ts";
import { shownDeck } from "./plan/plan.ts";
import { type RunReport, staleCauses, taskReport } from "./report.ts";
import { flowsOwnFiles, noteLeftovers } from "./starting-files.ts";

interface End {
  invocation: FlowInvocation;
  writer: DeckWriter | undefined;
  ending: Ending;
  interrupted: boolean;
  own: RootTraffic;
  traffic: TrafficSummary;
  decisions: DecidedCall[];
}

/** Once nothing is running: settles the workspace, the deck and the run directory, and reports the run. */
export function conclude(
  run: Run,
  { invocation, writer, ending, interrupted, own, traffic, decisions }: End,
): RunReport {
  const { plan, directory, findings } = run;
  const isWhole = endedWell(ending) && !interrupted;
  // Each step below can add a problem.
  const isOk = () => isWhole && findings.problems.size === 0;
  if (!interrupted) for (const miss of traffic.misses) findings.fail(miss);
  const breach = run.budget.limit.breach();
  if (breach !== undefined) findings.fail(breach);
  const undeclared = settleWorkspace(run);
  // A test runner gives the same patterns to every test, and most tests call none of those kinds.
  const reportUnmatched = run.owner.loadsFlow ? findings.fail : findings.warn;
  for (const glob of isWhole ? run.policy.unmatched : []) {
    reportUnmatched(
      `--execute ${glob} matched no task, so no code was tested by it\n  correct it; a pattern selects function kinds only`,
    );
  }

  // A fork's merge leaves content that no tape holds, and so may the flow's own code. The deck notes both alike.
  if (writer && run.deck) run.forks.merged.push(...flowsOwnFiles(run));
  const unstored = orError(() =>
    writer?.finish({
      ok: isOk(),
      isHandled: (id) => invocation.hasHandled(id, ending),
      interrupted,
      undeclared,
      own,
      traffic,
      files: invocation.files,
    }),
  );
  if (unstored instanceof FlowtapeError) findings.fail(unstored.message);
  for (const message of findings.stale) findings.fail(message);

  const { value, haltedAt, error: thrown } = describeEnding(ending);
  const error = run.codec.redactor.json(thrown);
  const { costUsd, launches, answers } = run.budget;
  directory.finish({
    ok: isOk(),
    haltedAt: haltedAt ?? undefined,
    error: error?.message ?? [...findings.problems][0],
    costUsd,
    answers: answers.reused + answers.paid > 0 ? answers : undefined,
    value: directory.exists ? plainJson(value) : null,
  });
  return {
    ok: isOk(),
    mode: plan.mode,
    runDir: directory.exists ? shownPath(directory.path, plan.project) : "",
    deck: shownDeck(plan),
    value,
    costUsd,
    tasks: invocation.tasks.map(taskReport),
    haltedAt,
    interrupted,
    error,
    problems: [...findings.problems],
    explained: [...findings.explained],
    warnings: [...findings.warnings],
    causes: staleCauses(shownDeck(plan) ?? "", decisions),
    launches,
    answers: { ...run.budget.answers },
    recorded: (run.deck && writer?.recorder.recorded) ?? null,
    undeclared: undeclared ?? null,
  };
}

function settleWorkspace(run: Run): UndeclaredChanges | undefined {
  const { plan, findings } = run;
  if (run.faults.sweep) {
    const { log } = run.faults;
    log.unwritten = log.unwritten.concat(run.playback?.untouched() ?? []);
    log.written = log.written.concat(run.observer.effects.writtenPaths);
  }
  const putBack = run.playback?.finish() ?? [];
  noteLeftovers(run);
  run.undeclared?.declared(putBack);
  const undeclared = run.codec.redactor.json(run.undeclared?.finish());
  if (undeclared) {
    const { files, effects } = run.observer;
    findings.undeclared(
      undeclared,
      (path) => files.writtenAt(path) !== undefined || effects.writeOf(path)?.writer.length === 0,
    );
  }
  if (plan.copy === undefined) run.workspace.hashes.save();
  return undeclared;
}
