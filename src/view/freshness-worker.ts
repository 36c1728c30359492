/** Checks freshness in a worker thread, because copying the project and reading every tape would block the server. */
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../core/errors.ts";
import { type FreshnessReport, freshness } from "../upkeep/survey/freshness.ts";

export interface Job {
  directories: string[];
  cwd: string;
  maxAge: number | undefined;
}

export type WorkerResult = { reports: FreshnessReport[] } | { problem: string };

async function check({ directories, ...options }: Job, signal: AbortSignal): Promise<WorkerResult> {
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
