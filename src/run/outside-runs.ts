import type { TaskBackend } from "../context/task-backend.ts";
import { findConfig } from "../core/config/find-config.ts";
import { loadConfig } from "../core/config/load-config.ts";
import { runsDirectoryOf } from "../core/state.ts";
import { TaskGroup } from "../flow/call/task-group.ts";
import { FREE_TOOLS } from "../replay/resume/attempt-purse.ts";
import { createRun } from "./create-run.ts";
import { printWarnings } from "./findings.ts";
import type { Plan } from "./plan/plan.ts";
import { runScope } from "./run-scope.ts";

const untaped: TaskBackend = {
  alwaysLive: true,
  fingerprints: "none",
  hold: () => () => {},
  forFork: () => untaped,
  open: () => ({
    source: "live",
    attempt: (_, work) => work.live({ ...FREE_TOOLS, inner: untaped }),
    close: async () => ({}),
  }),
};

/** A task that is called outside any run simply runs, with the config of the process's directory, and writes nothing. */
export async function lendGroup<T>(work: (group: TaskGroup) => Promise<T>): Promise<T> {
  const project = process.cwd();
  const plan: Plan = {
    ...{ mode: "live", name: "", project, runsDirectory: runsDirectoryOf(project), subject: { type: "flow" } },
    ...{ strict: false, execute: [], scratch: false },
  };
  const run = createRun(plan, await loadConfig(findConfig(project)), {});
  try {
    return await runScope.with({}, () =>
      work(new TaskGroup({ ...run, journal: undefined, emit: printWarnings }, untaped)),
    );
  } finally {
    await run.stopServices();
    run.forks.closeAtExit();
  }
}
