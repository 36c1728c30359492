import { once } from "node:events";
import { dirname } from "node:path";
import { Worker } from "node:worker_threads";
import { sharedCauses } from "../core/diff/causes.ts";
import { FlowtapeError, messageOf } from "../core/errors.ts";
import { shownPath } from "../core/fs/paths.ts";
import { builtProgram } from "../core/load/own-files.ts";
import type { FreshnessReport } from "../upkeep/survey/freshness.ts";
import type { Catalog } from "./catalog.ts";
import type { Job } from "./freshness-worker.ts";
import type { CauseView, Freshness } from "./model.ts";
import { type Fields, inProject, reasonOf } from "./resources/fields.ts";

/** Runs one freshness check at a time. Requests that arrive during a check share its result. */
export class Checker {
  readonly #catalog: Catalog;
  readonly #maxAge: number | undefined;
  #running: { worker: Worker; stamp: string; reports: Promise<FreshnessReport[]> } | undefined;

  constructor(catalog: Catalog, maxAge: number | undefined) {
    this.#catalog = catalog;
    this.#maxAge = maxAge;
  }

  async check(fields: Fields): Promise<Freshness> {
    this.#running ??= this.#start();
    const { stamp } = this.#running;
    const reports = await this.#running.reports.catch((error) => {
      throw new FlowtapeError("check_failed", inProject(messageOf(error)));
    });
    return {
      stamp,
      commands: reports.flatMap((report) => report.commands),
      causes: reports.flatMap((report) => this.#causesOf(report, fields)),
      decks: reports.flatMap((report) => this.#decksOf(report, fields)),
    };
  }

  /** Resolves when the replay has ended and its scratch copy is gone. */
  async stop(): Promise<void> {
    this.#running?.worker.postMessage("stop");
    await this.#running?.reports.catch(() => {});
  }

  #start() {
    const stamp = this.#catalog.stamp();
    const all = new Set([...this.#catalog.decks.values()].map((deck) => deck.directory));
    // A check of a directory covers the decks below it, so those need no check of their own.
    const isCovered = (path: string): boolean =>
      dirname(path) !== path && (all.has(dirname(path)) || isCovered(dirname(path)));
    const directories = [...all].filter((path) => !isCovered(path));
    // The commands that are proposed repeat these paths.
    const workerData: Job = {
      directories: directories.map((path) => shownPath(path, this.#catalog.cwd)),
      cwd: this.#catalog.cwd,
      maxAge: this.#maxAge,
    };
    const worker = new Worker(builtProgram("view/freshness-worker.js"), { workerData, execArgv: [] });
    const reports = once(worker, "message")
      .then(([message]) => message)
      .finally(() => {
        this.#running = undefined;
      });
    return { worker, stamp, reports };
  }

  #causesOf(report: FreshnessReport, fields: Fields): CauseView[] {
    return sharedCauses(report.causes).map(({ id, why, accept }) => {
      const tapes = report.tapes.filter(({ cause }) => cause === id);
      return {
        id,
        why: why.map((difference) => reasonOf(difference, fields)),
        tapes: tapes.map(({ deck, id, key }) => ({ deck: this.#catalog.nameOf(deck), id, key })),
        accept,
      };
    });
  }

  #decksOf(report: FreshnessReport, fields: Fields): Freshness["decks"] {
    return report.decks.map(({ deck, problem }) => ({
      deck: this.#catalog.nameOf(deck),
      note: problem && inProject(problem),
      tapes: report.tapes
        .filter((tape) => tape.deck === deck)
        .map(({ id, key, status, why, cause, follows, command, problem }) => ({
          ...{ id, key, status, cause, follows, command },
          why: why.length > 0 ? why.map((difference) => reasonOf(difference, fields)) : undefined,
          note: problem && inProject(problem),
        })),
    }));
  }
}
