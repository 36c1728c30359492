/** Checks freshness in a worker thread, because copying the project and reading every tape would block the server. */
import { parentPort, workerData } from "node:worker_threads";
import { ProjectDeck } from "../upkeep/decks.ts";
import { freshnessOf } from "../upkeep/survey/freshness.ts";

export interface Job {
  decks: string[];
  /** The directory that holds them all, as a command names it. */
  directory: string;
  cwd: string;
  maxAge: number | undefined;
}

async function check({ decks, directory, ...options }: Job, signal: AbortSignal): Promise<void> {
  const checked = decks.map((path) => new ProjectDeck(path, options.cwd));
  parentPort?.postMessage(await freshnessOf(checked, directory, { ...options, signal }));
  parentPort?.unref();
}

const stop = new AbortController();
parentPort?.once("message", () => stop.abort());
// A rejection becomes the worker's `error` event.
void check(workerData, stop.signal);
