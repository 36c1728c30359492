import { join } from "node:path";
import type { LiveTools, TaskBackend } from "../context/task-backend.ts";
import { findConfig, loadConfig } from "../core/config/load-config.ts";
import { PathPlaceholders } from "../core/redact/path-placeholders.ts";
import { Redactor } from "../core/redact/redactor.ts";
import { withScope } from "../core/scope.ts";
import { Codec } from "../fingerprint/codec.ts";
import { TaskGroup } from "../flow/call/task-group.ts";
import { Workspace } from "../workspace/workspace.ts";
import { printWarnings } from "./findings.ts";
import { makeHost } from "./host.ts";

const tools: LiveTools = {
  get inner() {
    return untaped;
  },
  launch: () => undefined,
  spend: () => {},
  costLeft: () => undefined,
};

const untaped: TaskBackend = {
  alwaysLive: true,
  fingerprints: "none",
  hold: () => () => {},
  open: () => ({ source: "live", attempt: (_, work) => work.live(tools), close: async () => ({}) }),
};

/** A task that is called outside any run simply runs, with the config of the process's directory, and writes nothing down. */
export async function lendGroup<T>(work: (group: TaskGroup) => Promise<T>): Promise<T> {
  const projectRoot = process.cwd();
  const config = await loadConfig(findConfig(projectRoot));
  const workspace = new Workspace(projectRoot, { runsDirectory: join(projectRoot, "runs") });
  const host = makeHost({
    config,
    workspace,
    sources: workspace,
    projectRoot,
    codec: new Codec(new Redactor(config.redact), new PathPlaceholders({})),
    interrupted: new AbortController().signal,
    emit: printWarnings,
    warn: (message) => printWarnings({ event: "warning", message }),
  });
  try {
    return await withScope({}, () => work(new TaskGroup(host, untaped)));
  } finally {
    await host.stop();
  }
}
