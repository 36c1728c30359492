import type { Command } from "commander";
import { type ViewOptions, view } from "../../src/view/index.ts";
import { amount, withJson } from "../flags.ts";
import { printJson, reserveStdoutForJson } from "../print/output.ts";
import { serveUntilStopped, type ViewerFlags, withViewerFlags, writePage } from "../viewer.ts";

export function define(command: Command): void {
  withViewerFlags(command)
    .argument("[dir]", "a deck, a directory of decks, or a run (default: tapes)")
    .option("--against <revision>", "compare the tapes with this git revision (default: HEAD)")
    .option("--no-freshness", "do not replay the decks' flows to find what is stale")
    .option("--max-age <days>", "a tape expires after this long (default: 30)", amount)
    .option("--runs-dir <dir>", "where run directories are (default: runs)");
  withJson(command).action(run);
}

async function run(
  directory: string | undefined,
  { json, out, ...options }: ViewOptions & ViewerFlags & { json?: boolean },
) {
  if (json) reserveStdoutForJson();
  if (out !== undefined) {
    const written = await writePage(directory, { ...options, out });
    if (json) await printJson({ ok: true, ...written });
    return;
  }
  const viewer = await view(directory, options);
  await Promise.all([serveUntilStopped(viewer), json && printJson({ ok: true, url: viewer.url })]);
}
