import { print, printJson, reserveStdoutForJson } from "./output.ts";

/** Calls the library, and prints its report: as JSON on stdout under `--json`, with the text for people then on stderr. */
export async function respond<Report extends { ok: boolean }>(
  json: boolean | undefined,
  work: (signal: AbortSignal) => Report | Promise<Report>,
  describe: (report: Report) => string | Promise<string>,
  write = print,
): Promise<void> {
  if (json) reserveStdoutForJson();
  // The library is loaded up front, because the user's config will import flowtape.
  const [{ guardProcess }] = await Promise.all([
    import("../../src/run/isolate/process-guard.ts"),
    import("../../src/index.ts"),
  ]);
  const guard = guardProcess();
  const report = await work(guard.signal);
  const text = await describe(report);
  if (text) write(text);
  if (json) await printJson(report);
  await guard.exit(guard.signal.aborted ? 130 : report.ok ? 0 : 1);
}
