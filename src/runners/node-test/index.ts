/**
 * `node --import flowtape/node-test --test`. Node starts each test file as a process of its own, and runs this first.
 * Nothing else loads it, so it may wait at its top level.
 */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { isMainThread } from "node:worker_threads";
import { badOptions, messageOf } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { printFailure } from "../../core/process/fail-process.ts";
import { TapedFile } from "../../run/owners/test/file/taped-file.ts";
import { modeFromEnvironment } from "../../run/owners/test/mode.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { nodeFlags, portable } from "../started-with.ts";
import { INSIDE_TEST_FILE, tapeTests } from "./taped-tests.ts";

const FILTER_FLAG = /^--test-(name|skip)-pattern(=|$)/;

try {
  const path = testFile();
  if (path !== undefined) {
    refuseUnsealedSetup();
    const root = process.cwd();
    const loading = new Set([...portable(nodeFlags(), root, root), "--import=flowtape/node-test"]);
    const command = (_: string, flags: string[]) => ["node", ...loading, ...flags, "--test", shownPath(path, root)];
    const filter = nodeFlags(process.execArgv, FILTER_FLAG);
    tapeTests(await TapedFile.open({ path, root, cwd: root, options: {}, command, filter }));
  }
} catch (error) {
  printFailure(messageOf(error));
  process.exit(2);
}

/** Undefined in a process that only starts the test files, such as npm, and in one that a test has started. */
function testFile(): string | undefined {
  const path = process.argv[1];
  if (!isMainThread || process.env[INSIDE_TEST_FILE]) return undefined;
  if (process.execArgv.includes("--test")) {
    if (!/test-isolation[= ]none/.test([...process.execArgv, process.env.NODE_OPTIONS].join(" "))) return undefined;
    throw badOptions("each test file needs a process of its own", "leave out --test-isolation=none");
  }
  // Node 22 and later take whatever their patterns match for a test file, and a deck is named like its file.
  if (path !== undefined && existsSync(join(path, MANIFEST_FILE))) process.exit(0);
  return path === undefined || /[\\/]node_modules[\\/]|[\\/](npm|npx|pnpm|yarn)$/.test(path) ? undefined : path;
}

/** Node runs a global setup in a process that ignores `--import`. A recording fails too, so no replay gets to spend. */
function refuseUnsealedSetup(): void {
  const flags = [...process.execArgv, process.env.NODE_OPTIONS].join(" ");
  const isSealed = /(-r|--require)[= ]"?flowtape\/register/.test(flags);
  if (isSealed || !flags.includes("--test-global-setup") || modeFromEnvironment() === "live") return;
  throw badOptions(
    "flowtape cannot keep the global setup from spending in a replay",
    "add --require flowtape/register",
  );
}
