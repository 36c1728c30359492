import { once } from "node:events";
import { dirname } from "node:path";
import { Worker } from "node:worker_threads";
import { FlowtapeError, messageOf } from "../core/errors.ts";
import { pathWithin, shownPath } from "../core/fs/paths.ts";
import { builtProgram } from "../core/load/own-files.ts";
import type { FreshnessReport } from "../upkeep/survey/freshness.ts";
import type { Catalog } from "./catalog.ts";
import type { Job } from "./freshness-worker.ts";
import { freshnessView } from "./resources/reports.ts";

/** Runs one freshness check at a time. Requests that arrive during a check share its result. */
export class Checker {
  #running: { worker: Worker; stamp: string; report: Promise<FreshnessReport> } | undefined;

  /** `stamp` is the catalog's when the check began. */
  async check(catalog: Catalog, maxAge: number | undefined) {
    this.#running ??= this.#start(catalog, maxAge);
    const { stamp } = this.#running;
    const report = await this.#running.report.catch((error) => {
      throw new FlowtapeError("check_failed", messageOf(error));
    });
    return { stamp, ...freshnessView(report, catalog) };
  }

  /** Resolves when the replay has ended and its scratch copy is gone. */
  async stop(): Promise<void> {
    this.#running?.worker.postMessage("stop");
    await this.#running?.report.catch(() => {});
  }

  #start(catalog: Catalog, maxAge: number | undefined) {
    const stamp = catalog.stamp();
    const { cwd } = catalog;
    const decks = [...catalog.decks.values()].map((deck) => deck.directory);
    let holder = decks[0] ?? cwd;
    while (holder !== dirname(holder) && decks.some((deck) => pathWithin(holder, deck) === undefined))
      holder = dirname(holder);
    const workerData: Job = { decks, directory: shownPath(holder, cwd), cwd, maxAge };
    const worker = new Worker(builtProgram("view/freshness-worker.js"), { workerData, execArgv: [] });
    const report = once(worker, "message")
      .then(([message]) => message)
      .finally(() => {
        this.#running = undefined;
      });
    return { worker, stamp, report };
  }
}
