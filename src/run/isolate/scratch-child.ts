import { serialize } from "node:v8";
import { realTimeout } from "../../core/clock.ts";
import { tryUsersCode } from "../../core/fallible.ts";
import type { RunEvent } from "../../core/types/events.ts";
import { plainJson } from "../../fingerprint/values.ts";
import { runFlowBody } from "../owners/flow/flow-body.ts";
import type { Plan } from "../plan/plan.ts";
import type { RunResult } from "../report.ts";
import { serveParent } from "./child.ts";

/** The program that `launch` starts in a scratch copy. It runs the flow and sends its events back in batches. */

serveParent<Plan, RunEvent[], RunResult>(async (plan, guard, sendUpdate) => {
  const batch: RunEvent[] = [];
  const flush = () => batch.length > 0 && sendUpdate(batch.splice(0));
  const onEvent = (event: RunEvent) => {
    if (batch.push(event) === 1) realTimeout(flush, 30).unref();
  };
  const { ending, ...result } = await runFlowBody(plan, { signal: guard.signal, onEvent }).finally(flush);
  return { ...result, report: guard.amend({ ...result.report, value: sendable(result.report.value) }) };
});

function sendable(value: unknown): unknown {
  return tryUsersCode(() => serialize(value)) ? value : plainJson(value);
}
