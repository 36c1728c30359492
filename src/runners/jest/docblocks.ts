/**
 * Jest loads nothing of `testEnvironment: "flowtape/jest"` for a file whose docblock names another environment, so that
 * file would run untaped. The files that do load it therefore look for such a one, and refuse to run.
 */

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type picomatch from "picomatch";
import { badOptions, type UsageError } from "../../core/errors.ts";
import { shownPath, toPosix } from "../../core/fs/paths.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import { getOrInsert } from "../../core/memo.ts";
import type { JestProject } from "./jest-types.ts";

/** As `jest-docblock` reads it: the comment with which the file starts. */
const DOCBLOCK = /^\s*\/\*[\s\S]*?\*\//;

/** By project's id, the first test file that would run untaped. */
const found = new Map<string, string | undefined>();

/** The error for a project that has such a file, unless a setup file or flowtape's runtime deals with it. */
export function docblockRefusal(project: JestProject): UsageError | undefined {
  if (project.setupFiles.includes(builtProgram("runners/jest/setup-file.cjs"))) return undefined;
  if (project.runtime === builtProgram("runners/jest/runtime.cjs")) return undefined;
  const path = getOrInsert(found, project.id, () => testFilesOf(project).find(namesOtherEnvironment));
  if (path === undefined) return undefined;
  const next = project.runtime
    ? "take that line out of its docblock"
    : 'in the Jest config, replace testEnvironment: "flowtape/jest" with runtime: "flowtape/jest-runtime"';
  return badOptions(
    `flowtape cannot tape ${shownPath(path, project.cwd)}, since its docblock names another environment`,
    next,
  );
}

function namesOtherEnvironment(path: string): boolean {
  const [docblock = ""] = DOCBLOCK.exec(readFileSync(path, "utf8")) ?? [];
  const [, environment] = /@jest-environment[ \t]+(\S+)/.exec(docblock) ?? [];
  return environment !== undefined && environment !== "flowtape/jest";
}

function testFilesOf({ roots, testMatch, testRegex, testPathIgnorePatterns }: JestProject): string[] {
  const matchesAny = (patterns: (string | RegExp)[], path: string) =>
    patterns.some((one) => new RegExp(one).test(path));
  const ignore = testMatch.flatMap((glob) => (/^!(?!\()/.test(glob) ? glob.slice(1) : []));
  const isMatch = onDemand<typeof picomatch>("picomatch")()(
    testMatch.filter((glob) => !ignore.includes(glob.slice(1))),
    { dot: true, ignore },
  );
  const under = (directory: string): string[] =>
    readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
      const path = join(directory, entry.name);
      if (/^(node_modules|\.git)$/.test(entry.name) || matchesAny(testPathIgnorePatterns, path)) return [];
      if (entry.isDirectory()) return under(path);
      return entry.isFile() && (isMatch(toPosix(path)) || matchesAny(testRegex, path)) ? path : [];
    });
  return roots.flatMap(under);
}
