import { FlowtapeError } from "../../../core/errors.ts";
import type { DecidedCall } from "../../../replay/choose/decided-call.ts";
import { Deck } from "../../../tape/deck.ts";
import { launch } from "../../isolate/launch.ts";
import type { Plan } from "../../plan/plan.ts";
import { type RunResult, staleCauses } from "../../report.ts";

/**
 * A strict replay refuses a stale tape, which mostly ends the flow before it has called its later tasks. This finds the
 * stale ones among those, by a replay in a scratch copy that plays stale tapes, executes no kind and leaves no trace.
 */
export async function addLaterStaleTapes(plan: Plan, result: RunResult, signal?: AbortSignal): Promise<void> {
  const { report, decisions } = result;
  for (const call of await laterStaleTapes(plan, result, signal)) {
    decisions.push(call);
    report.problems.push(call.staleProblem as string);
  }
  report.causes = staleCauses(report.deck ?? "", decisions);
}

async function laterStaleTapes(
  plan: Plan,
  { report, decisions }: RunResult,
  signal?: AbortSignal,
): Promise<DecidedCall[]> {
  const hasRefused = decisions.some(({ match, action }) => match === "stale" && action === "refused");
  if (!hasRefused || plan.mode !== "replay" || plan.deck === undefined || report.interrupted) return [];
  const reached = new Set(decisions.map(({ id }) => id));
  const order = new Deck(plan.deck as string).intactManifest()?.order;
  if (order?.every((id) => reached.has(id))) return [];
  try {
    const lenient = { ...plan, strict: false, execute: [], pace: undefined, scratch: true, leavesNoTrace: true };
    const replay = await launch(lenient, { signal, onEvent: () => {}, output: "ignore" });
    const told = new Set(decisions.map(({ key }) => key));
    return replay.decisions.filter(({ key, staleProblem }) => staleProblem && !told.has(key));
  } catch (error) {
    if (!(error instanceof FlowtapeError)) throw error;
    report.problems.push(`the later tasks were not checked: ${error.message}`);
    return [];
  }
}
