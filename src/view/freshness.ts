import { once } from "node:events";
import { dirname } from "node:path";
import { Worker } from "node:worker_threads";
import { FlowtapeError, messageOf } from "../core/errors.ts";
import { shownPath } from "../core/fs/paths.ts";
import { builtProgram } from "../core/load/own-files.ts";
import type { FreshnessReport } from "../upkeep/survey/freshness.ts";
import type { Catalog } from "./catalog.ts";
import type { Job } from "./freshness-worker.ts";
import { freshnessView } from "./resources/reports.ts";
import { inProject } from "./resources/text.ts";

/** Runs one freshness check at a time. Requests that arrive during a check share its result. */
export class Checker {
  #running: { worker: Worker; stamp: string; reports: Promise<FreshnessReport[]> } | undefined;

  /** `stamp` is the catalog's when the check began. */
  async check(catalog: Catalog, maxAge: number | undefined) {
    this.#running ??= this.#start(catalog, maxAge);
    const { stamp } = this.#running;
    const reports = await this.#running.reports.catch((error) => {
      throw new FlowtapeError("check_failed", inProject(messageOf(error)));
    });
    return { stamp, ...freshnessView(reports, catalog) };
  }

  /** Resolves when the replay has ended and its scratch copy is gone. */
  async stop(): Promise<void> {
    this.#running?.worker.postMessage("stop");
    await this.#running?.reports.catch(() => {});
  }

  #start(catalog: Catalog, maxAge: number | undefined) {
    const stamp = catalog.stamp();
    const all = new Set([...catalog.decks.values()].map((deck) => deck.directory));
    // A check of a directory covers the decks below it, so those need no check of their own.
    const isCovered = (path: string): boolean =>
      dirname(path) !== path && (all.has(dirname(path)) || isCovered(dirname(path)));
    // The commands that are proposed repeat these paths.
    const directories = [...all].filter((path) => !isCovered(path)).map((path) => shownPath(path, catalog.cwd));
    const workerData: Job = { directories, cwd: catalog.cwd, maxAge };
    const worker = new Worker(builtProgram("view/freshness-worker.js"), { workerData, execArgv: [] });
    const reports = once(worker, "message")
      .then(([message]) => message)
      .finally(() => {
        this.#running = undefined;
      });
    return { worker, stamp, reports };
  }
}
