import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { mapStrings } from "../core/json.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import { printable } from "../core/text.ts";
import { captureOf } from "../flow/journal/run-format.ts";
import type { Deck } from "../tape/deck.ts";
import { lastSweepOf } from "../upkeep/faults/report.ts";
import { address, parseAddress, type Query } from "./address.ts";
import { Catalog, confine, notShown, type Scope, stampOf } from "./catalog.ts";
import { Checker } from "./freshness.ts";
import type { ViewOptions } from "./index.ts";
import type { Resources } from "./model.ts";
import { Revisions } from "./resources/compare.ts";
import { deckView, Listing, readTape, tapeRow, tapeWords } from "./resources/decks.ts";
import { Fields } from "./resources/fields.ts";
import { readOutputs, runSummaries, runView } from "./resources/runs.ts";
import { suiteView } from "./resources/suite.ts";
import { sweepView } from "./resources/sweep.ts";
import { tapeView } from "./resources/tape.ts";

type SiteOptions = Scope & ViewOptions;
type Part = "text" | "body";
type Makers = {
  [Name in Exclude<keyof Resources, Part>]: (
    query: Query,
    fields: Fields,
  ) => Resources[Name] | Promise<Resources[Name]>;
};

/** Fields that the page sends back in later requests, so `visible` must not alter them. */
const IDENTIFIERS = new Set(["id", "captureId", "deck", "run", "address"]);

/** Answers each address that the page asks for. The server and the exported file both draw on it. */
export class Site {
  readonly catalog: Catalog;
  readonly #options: SiteOptions;
  readonly #rows = new Listing(tapeRow);
  readonly #words = new Listing(tapeWords);
  readonly revisions: Revisions;
  readonly #checker: Checker;
  #outputs: { stamp: string; byKey: Map<unknown, unknown> } | undefined;

  constructor(options: SiteOptions) {
    this.#options = options;
    this.catalog = new Catalog(options);
    this.revisions = new Revisions(options.cwd, options.against);
    this.#checker = new Checker(this.catalog, options.maxAge);
  }

  readonly #makers: Makers = {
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
      };
    },
    freshness: (_, fields) => {
      if (this.#options.freshness === false) throw notShown("Freshness");
      return this.#checker.check(fields);
    },
    deck: ({ deck }, fields) => deckView(this.catalog.deck(deck), this.catalog.cwd, fields),
    rows: ({ deck }) => this.#rows.of(this.catalog.deck(deck)),
    words: ({ deck }) => this.#words.of(this.catalog.deck(deck)),
    capturedWords: ({ run }) => this.#words.of(this.#captureOf(run)),
    tape: (query, fields) => {
      const deck = this.catalog.deck(query.deck);
      const view = tapeView(readTape(deck, query.id), deck.blobs, fields);
      return { ...view, writtenAt: statSync(deck.pathOf(query.id as string)).mtimeMs };
    },
    run: ({ run = "" }, fields) => runView(this.catalog, run, fields),
    capture: ({ run, id }, fields) => {
      const capture = this.#captureOf(run);
      return tapeView(readTape(capture, id), capture.blobs, fields);
    },
    output: ({ run, key }, fields) => {
      const directory = this.catalog.run(run);
      const stamp = `${directory} ${stampOf(join(directory, "outputs.jsonl"))}`;
      if (this.#outputs?.stamp !== stamp) this.#outputs = { stamp, byKey: readOutputs(directory) };
      return { output: fields.value(this.#outputs.byKey.get(key))?.text };
    },
    changes: ({ deck, against = "HEAD" }) => this.revisions.changes(this.catalog.deck(deck), against),
    compare: ({ deck, id = "", against = "HEAD" }, fields) =>
      this.revisions.compare(this.catalog.deck(deck), id, against, fields),
    sweep: (_, fields) => sweepView(this.catalog.cwd, fields),
    suite: (_, fields) => {
      if (!this.#options.suite) throw notShown("A suite");
      return suiteView(this.#options.suite, this.catalog, fields);
    },
  };

  #captureOf(run: string | undefined): Deck {
    confine(this.catalog.run(run), "capture");
    return captureOf(this.catalog.run(run));
  }

  /** Throws a `FlowtapeError`, with the code `not_shown` for an address that leads nowhere. */
  async answer(at: string): Promise<unknown> {
    const { name, query } = parseAddress(at);
    if (name !== "text" && name !== "body") return (await this.make(at)).value;
    return (await this.make(query.of ?? "")).part(at);
  }

  /** The answer at an address. `parts` are the addresses of the long texts that it left out, and `part` loads one. */
  async make(at: string) {
    const { name, query } = parseAddress(at);
    if (!Object.hasOwn(this.#makers, name)) throw notShown("That");
    const fields = new Fields(address(name, query));
    const value = visible(await this.#makers[name as keyof Makers](query, fields));
    const part = (partAt: string) => {
      const { name, query } = parseAddress(partAt);
      // A long body's full text is registered only when the body is made, so make the bodies first.
      if (name === "text" && !fields.held.has(query.hash ?? "")) {
        for (const [hash, make] of [...fields.held]) if (hash.startsWith("body")) fields.text(make());
      }
      const text = fields.held.get(query.hash ?? "")?.();
      if (text === undefined) throw notShown("That text has changed since the page was loaded, and");
      return visible(name === "body" ? fields.text(text) : text);
    };
    return { value, parts: fields.offered, part };
  }

  close(): Promise<void> {
    return this.#checker.stop();
  }
}

/** Spells out the characters that would hide or reorder text, as a terminal's output does. */
function visible<T>(value: T): T {
  return mapStrings(value, (text, key) => (key !== undefined && IDENTIFIERS.has(key) ? text : printable(text)));
}
