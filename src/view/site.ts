import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { timestamp } from "../core/clock.ts";
import { mapStrings } from "../core/json.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import { printable } from "../core/text.ts";
import type { Deck } from "../tape/deck.ts";
import { type FaultsReport, lastSweepOf } from "../upkeep/faults/report.ts";
import { fileSignature } from "../workspace/disk.ts";
import { Catalog, notShown, type SiteOptions } from "./catalog.ts";
import { Checker } from "./freshness.ts";
import { address, parseAddress, type Query } from "./protocol.ts";
import { Revisions } from "./resources/compare.ts";
import { deckView, listing, tapeRow, tapeWords } from "./resources/decks.ts";
import { suiteView, sweepView } from "./resources/reports.ts";
import { readOutputs, runSummaries, runView } from "./resources/runs.ts";
import { tapeView } from "./resources/tape.ts";
import { valueView } from "./resources/text.ts";

/** By the name in its address, what the page is given. */
export type Resources = { [Name in keyof Site["resources"]]: Awaited<ReturnType<Site["resources"][Name]>> };

/** Answers each address that the page asks for. The server and the exported file both draw on it. */
export class Site {
  readonly catalog: Catalog;
  readonly revisions: Revisions;
  readonly checker = new Checker();
  readonly #options: SiteOptions;
  readonly #rows = listing(tapeRow);
  readonly #words = listing(tapeWords);
  #outputs: { stamp: string; byKey: Map<unknown, unknown> } | undefined;

  constructor(options: SiteOptions) {
    this.#options = options;
    this.catalog = new Catalog(options);
    this.revisions = new Revisions(this.catalog.cwd, options.against);
  }

  readonly resources = {
    index: () => {
      this.catalog.scan();
      return {
        project: basename(this.catalog.cwd),
        decks: [...this.catalog.decks].map(([name, deck]) => ({ deck: name, tapes: deck.ids().length })),
        runs: runSummaries(this.catalog),
        against: this.revisions.first,
        checksFreshness: this.#options.freshness !== false,
        recordCommand: `${FLOWTAPE} run flow.ts:main --record`,
        stamp: this.catalog.stamp(),
        hasSweep: existsSync(lastSweepOf(this.catalog.cwd).path),
        hasSuite: this.#options.suite !== undefined,
        exportedAt: this.#options.out && timestamp(),
      };
    },
    freshness: () => {
      if (this.#options.freshness === false) throw notShown("Freshness");
      return this.checker.check(this.catalog, this.#options.maxAge);
    },
    deck: ({ deck }: Query) => deckView(this.catalog.deck(deck)),
    rows: ({ deck }: Query) => this.#rows(this.catalog.deck(deck)),
    words: ({ deck }: Query) => this.#words(this.catalog.deck(deck)),
    capturedWords: ({ run }: Query) => this.#words(this.catalog.capture(run)),
    tape: ({ deck, id }: Query) => storedTape(this.catalog.deck(deck), id),
    capture: ({ run, id }: Query) => storedTape(this.catalog.capture(run), id),
    run: ({ run = "" }: Query) => runView(this.catalog, run),
    output: ({ run, key }: Query) => {
      const directory = this.catalog.run(run);
      const stamp = `${directory} ${fileSignature(join(directory, "outputs.jsonl"))}`;
      if (this.#outputs?.stamp !== stamp) this.#outputs = { stamp, byKey: readOutputs(directory) };
      return { output: valueView(this.#outputs.byKey.get(key))?.text };
    },
    changes: ({ deck, against = "HEAD" }: Query) => this.revisions.changes(this.catalog.deck(deck), against),
    compare: ({ deck, id = "", against = "HEAD" }: Query) =>
      this.revisions.compare(this.catalog.deck(deck), id, against),
    sweep: () => {
      const { state, path } = lastSweepOf(this.catalog.cwd);
      const view = state.read(path, (stored) => sweepView(stored as FaultsReport));
      if (!view) throw notShown("A sweep of faults");
      return view;
    },
    suite: () => {
      if (!this.#options.suite) throw notShown("A suite");
      return suiteView(this.#options.suite, this.catalog);
    },
  };

  /** Throws a `FlowtapeError`, with the code `not_shown` for an address that leads nowhere. */
  async answer(at: string): Promise<Answer> {
    const { name, query } = parseAddress(at);
    if (name === "part") {
      const load = (await this.answer(query.of ?? "")).parts.get(address(name, query));
      if (!load) throw notShown("That text has changed since the page was loaded, and");
      return load();
    }
    if (!Object.hasOwn(this.resources, name)) throw notShown("That");
    return answerAt(address(name, query), await this.resources[name as keyof Resources](query));
  }
}

function storedTape(deck: Deck, id = "") {
  const tape = deck.read(id);
  if (!tape) throw notShown(`The tape ${id}`);
  return { ...tapeView(tape, deck.blobs), writtenAt: statSync(deck.pathOf(id)).mtimeMs };
}

export interface Answer {
  value: unknown;
  json: string;
  /** By their addresses, the parts that it leaves to be asked for. */
  parts: Map<string, () => Answer>;
}

/** Fields that the page sends back in later requests, and that must therefore reach it unaltered. */
const IDENTIFIERS = new Set(["id", "captureId", "deck", "run"]);

/** Fields that hold messages, which may come from a run in a copy of the project. */
const MESSAGES = new Set(["problem", "problems", "note", "reason", "error", "warnings", "failures", "remarks"]);

/** A scratch copy or a fork, as `makeTemporaryDirectory` names it, with the folder in it that stands for the project. */
const COPY_PATH =
  /(?:file:\/\/)?(?:[A-Z]:)?[\\/](?:[^\s'"`(\\/]+[\\/])*flowtape-(?:scratch|forks)-[0-9a-f]{6}-\d+-[0-9a-f]+[\\/](?:[^\n'"`\\/]+[\\/]|([^\s'"`)\\/]+))/g;

/** Makes the paths in a message start at the project's top, not in a copy. */
function inProject(message: string): string {
  return message.includes("flowtape-") ? message.replace(COPY_PATH, (_, alone) => (alone ? "." : "")) : message;
}

/** The JSON spells out the characters that would hide or reorder text, as a terminal's output does. */
function answerAt(of: string, value: unknown): Answer {
  const parts: Answer["parts"] = new Map();
  const json = JSON.stringify(value, function (key, given) {
    const item = MESSAGES.has(key) ? mapStrings(given, inProject) : given;
    if (typeof item !== "string" || IDENTIFIERS.has(key)) return item;
    if (key !== "address") return printable(item);
    const at = address("part", { of, hash: item });
    parts.set(at, () => answerAt(at, this.load()));
    return at;
  });
  return { value, json, parts };
}
