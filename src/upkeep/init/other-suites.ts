/** The tests in a project that `init` does not tape by itself, so that it can say how. */

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { isReadable } from "../../core/fs/access.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { FLOWTAPE, flowtapeCommand } from "../../core/process/shell.ts";
import { PACKAGE, Project } from "./project.ts";
import { unmetLine } from "./test-runners.ts";
import { runnerCalls, testScript } from "./test-script.ts";

export interface OtherSuite {
  name: string;
  /** How to tape it. */
  next: string;
}

const PYTEST_FILE = /^(conftest\.py|pytest\.ini|test_.*\.py|.*_test\.py)$/;
const NOT_THE_PROJECTS = /^(\.|node_modules$|venv$|dist$|build$|runs$|tapes$)/;
/** As deep as `packages/NAME` or `tests/unit`. */
const DEEPEST = 2;

export function otherSuites(project: Project): OtherSuite[] {
  const { cwd } = project;
  const folders = foldersOf(project.root, DEEPEST);
  const suites = otherScripts(project);
  if (folders.some((folder) => readdirSync(folder).some((name) => PYTEST_FILE.test(name))))
    suites.push({ name: "pytest", next: `record it with: ${FLOWTAPE} exec --record tapes/py -- pytest` });
  for (const folder of folders.slice(1).filter((one) => existsSync(join(one, PACKAGE)))) {
    const shown = shownPath(folder, cwd);
    if (testScript(new Project(folder, cwd).scripts) !== undefined)
      suites.push({ name: `the package ${shown}`, next: `run: ${flowtapeCommand("init", shown)}` });
  }
  return suites;
}

/** One script for each config that still lacks the line. */
function otherScripts(project: Project): OtherSuite[] {
  const { scripts } = project;
  const linesOf = (script: string) => runnerCalls(scripts, script).flatMap((call) => unmetLine(call, project) ?? []);
  const told = new Set(linesOf(testScript(scripts) ?? ""));
  return [...scripts.keys()].flatMap((script) => {
    const lines = linesOf(script).filter((line) => !told.has(line));
    for (const line of lines) told.add(line);
    return lines.map((next) => ({ name: `the script ${script}`, next }));
  });
}

function foldersOf(directory: string, depth: number): string[] {
  if (!existsSync(directory)) return [];
  const entries = depth > 0 ? readdirSync(directory, { withFileTypes: true }) : [];
  const inner = entries.filter((entry) => entry.isDirectory() && !NOT_THE_PROJECTS.test(entry.name));
  const readable = inner.map(({ name }) => join(directory, name)).filter(isReadable);
  return [directory, ...readable.flatMap((folder) => foldersOf(folder, depth - 1))];
}
