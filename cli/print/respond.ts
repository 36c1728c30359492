// The user's config imports flowtape, and must get this copy of it.
import "../../src/index.ts";
import { guardProcess } from "../../src/run/isolate/process-guard.ts";
import { print, printJson } from "./output.ts";

/** Calls the library, prints its report, and exits. */
export async function respond<Report extends { ok: boolean }>(
  work: (signal: AbortSignal) => Report | Promise<Report>,
  describe: (report: Report) => string,
): Promise<void> {
  const guard = guardProcess();
  const report = await work(guard.signal);
  const text = describe(report);
  if (text) print(text);
  await printJson(report);
  if (guard.signal.aborted) await guard.exit(130);
  await guard.exit(report.ok ? 0 : 1);
}
