import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { PACKAGES } from "../../agents/launch/settings.ts";
import { findConfig } from "../../core/config/find-config.ts";
import { isReadable, writing } from "../../core/fs/access.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { findProgram } from "../../core/process/child-process.ts";
import { FLOWTAPE, flowtapeCommand, shellCommand } from "../../core/process/shell.ts";
import { lookAt } from "../../workspace/disk.ts";
import type { UpkeepOptions } from "../decks.ts";
import { PACKAGE, Project } from "./project.ts";
import { CONFIG, FLOW } from "./templates.ts";
import { listedRunners, type RunnerSetup, setUpRunners, unmetLine } from "./test-runners.ts";
import { type RunnerCall, runnerCalls, testScript } from "./test-script.ts";
import { workflow, workflowPath } from "./workflow.ts";

export interface InitReport {
  ok: true;
  created: string[];
  /** The files that were there already, and were left as they are. */
  kept: string[];
  /** The test runners that the project uses. */
  runners: RunnerSetup[];
  /** The built-in agents whose programs are on PATH. */
  agents: string[];
  /** In a project with tests: the command that runs them, and whether all of its runners are now taped. */
  tests?: { command: string; taped: boolean; directory?: string };
  /** The other tests that were found, which are left as they are. */
  untaped: OtherSuite[];
  /** The command that adds flowtape to a project which lacks it. */
  install?: string;
}

/**
 * In a project with tests, adds one line to the config of each runner that its test script starts. In one with no tests
 * of any kind, writes a config and a first flow. Both get a GitHub Actions workflow. No file is overwritten.
 */
export function init(directory = ".", options: UpkeepOptions = {}): InitReport {
  const cwd = resolve(options.cwd ?? ".");
  const root = resolve(cwd, directory);
  const project = new Project(root, cwd);
  const tests = testsOf(project);
  const runners = setUpRunners(tests?.calls ?? [], project);
  const untaped = otherSuites(project);
  const isNew = !tests && untaped.length === 0;
  const files: [path: string, content: string][] = [];
  if (isNew) files.push([findConfig(root) ?? join(root, "flowtape.config.ts"), CONFIG], [join(root, "flow.ts"), FLOW]);
  if (isNew || tests) files.push([workflowPath(project), workflow(project, tests?.command)]);
  const agents = Object.keys(PACKAGES).filter((name) => findProgram(name, root));
  const report: InitReport = { ok: true, created: [], kept: [], runners, agents, untaped };
  const taped = runners.length > 0 && runners.every(({ status }) => status !== "manual");
  if (tests) report.tests = { command: tests.command, taped, ...(root !== cwd && { directory: shownPath(root, cwd) }) };
  if (files.length > 0 && !project.rangeOf("flowtape") && !project.installedVersion("flowtape"))
    report.install = `${project.manager.add} flowtape`;
  for (const [path, content] of files) {
    const exists = lookAt(path) !== undefined;
    if (!exists)
      writing(shownPath(path, cwd), () => {
        mkdirSync(dirname(path), { recursive: true });
        writeFileSync(path, content, { flag: "wx" });
      });
    report[exists ? "kept" : "created"].push(shownPath(path, cwd));
  }
  return report;
}

function testsOf(project: Project): { command: string; calls: RunnerCall[] } | undefined {
  const { manager, scripts } = project;
  const script = testScript(scripts);
  const listed = listedRunners(project).map((runner) => ({ runner, script: "", args: [], isElsewhere: false }));
  if (script === undefined) {
    const runner = listed[0]?.runner;
    const words = runner === "vitest" ? "vitest run" : runner;
    return runner && { command: `${manager.exec} ${words}`, calls: listed };
  }
  // `bun test` is Bun's own runner, and not the script.
  const isShort = script === "test" && manager.name !== "bun";
  const command = isShort ? `${manager.name} test` : shellCommand(manager.name, "run", script);
  const calls = runnerCalls(scripts, script);
  return { command, calls: calls.length > 0 ? calls : listed.map((call) => ({ ...call, isElsewhere: true })) };
}

export interface OtherSuite {
  name: string;
  /** How to tape it. */
  next: string;
}

const PYTEST_FILE = /^(conftest\.py|pytest\.ini|test_.*\.py|.*_test\.py)$/;
const NOT_THE_PROJECTS = /^(\.|node_modules$|venv$|dist$|build$|runs$|tapes$)/;
/** As deep as `packages/NAME` or `tests/unit`. */
const DEEPEST = 2;

/** The tests in a project that `init` does not tape by itself, so that it can say how. */
function otherSuites(project: Project): OtherSuite[] {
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
