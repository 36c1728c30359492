import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { PACKAGES } from "../../agents/launch/settings.ts";
import { findConfig } from "../../core/config/load-config.ts";
import { writeFailure } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { findProgram } from "../../core/process/child-process.ts";
import { lookAt } from "../../workspace/file-state.ts";
import type { UpkeepOptions } from "../decks.ts";
import { CONFIG, FLOW, workflow } from "./templates.ts";
import { type RunnerSetup, readManifest, setUpRunners } from "./test-runners.ts";

export interface InitReport {
  ok: true;
  created: string[];
  /** The files that were there already, and were left as they are. */
  kept: string[];
  /** The test runners that the project uses. */
  runners: RunnerSetup[];
  /** The built-in agents whose programs are on PATH. */
  agents: string[];
}

/**
 * Writes a config, a first flow and a GitHub Actions workflow into `directory`, and overwrites none of them.
 * It adds one line to the config of each test runner that it finds.
 */
export function init(directory = ".", options: UpkeepOptions = {}): InitReport {
  const cwd = resolve(options.cwd ?? ".");
  const root = resolve(cwd, directory);
  const manifest = readManifest(root, cwd);
  const agents = Object.keys(PACKAGES).filter((name) => findProgram(name, root));
  const runners = setUpRunners(manifest, root, cwd);
  const report: InitReport = { ok: true, created: [], kept: [], runners, agents };
  const files: [path: string, content: string][] = [
    [findConfig(root) ?? join(root, "flowtape.config.ts"), CONFIG],
    [join(root, "flow.ts"), FLOW],
    [join(root, ".github/workflows/flowtape.yml"), workflow({ hasTests: runners.length > 0 })],
  ];
  for (const [path, content] of files) {
    const exists = lookAt(path) !== undefined;
    try {
      if (!exists) mkdirSync(dirname(path), { recursive: true });
      if (!exists) writeFileSync(path, content, { flag: "wx" });
    } catch (error) {
      throw writeFailure(shownPath(path, cwd), error);
    }
    report[exists ? "kept" : "created"].push(shownPath(path, cwd));
  }
  return report;
}
