/** Checks freshness off the server's thread, since that copies the project and reads every tape without a pause. */
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../core/errors.ts";
import { type FreshnessReport, freshness } from "../upkeep/survey/freshness.ts";

export interface Job {
  directories: string[];
  cwd: string;
  maxAge: number | undefined;
}

export type Verdict = { reports: FreshnessReport[] } | { problem: string };

async function check({ directories, ...options }: Job, signal: AbortSignal): Promise<Verdict> {
  const reports: FreshnessReport[] = [];
  try {
    for (const directory of directories) {
      signal.throwIfAborted();
      reports.push(await freshness(directory, { ...options, signal }));
    }
    return { reports };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

const stop = new AbortController();
parentPort?.once("message", () => stop.abort());
void check(workerData, stop.signal).then((verdict) => {
  parentPort?.postMessage(verdict);
  parentPort?.unref();
});
