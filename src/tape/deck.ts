import { type Dirent, existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { FlowtapeError } from "../core/errors.ts";
import { orError, orNothing, unlessError } from "../core/fallible.ts";
import { writeAtomically } from "../core/fs/atomic-write.ts";
import { byCodeUnit, shownPath } from "../core/fs/paths.ts";
import { removeWithEmptyParents } from "../core/fs/remove.ts";
import { agree, prettyJson } from "../core/json.ts";
import { type Amendment, allUndeclared, amended, amendmentBetween, amendmentSchema } from "./amendments.ts";
import { type BlobSource, BlobStore } from "./blobs.ts";
import { tapeBlobs } from "./contents.ts";
import { KEEP_BOTH, MERGE_MANIFEST, RECORD_DECK } from "./damage.ts";
import {
  type Manifest,
  manifestSchema,
  type Tape,
  tapeSchema,
  type UndeclaredChanges,
  undeclaredSchema,
} from "./format.ts";
import {
  AMENDMENTS_DIRECTORY,
  amendmentFile,
  amendmentSerials,
  idOf,
  MANIFEST_FILE,
  nextSerial,
  SCOPES_DIRECTORY,
  scopeDirectory,
  sortedSerials,
  TRAFFIC_KIND,
  trafficId,
} from "./names.ts";
import { MOST_STORED_BYTES, TOO_LARGE } from "./stored-file.ts";
import { corrupt, readStored } from "./stored-json.ts";

const UNDECLARED_FILE = "undeclared.json";
const SEARCH_RULES = ".ignore";
const ATTRIBUTES = `# Tapes and blobs are byte-exact: git must not convert their line ends.
* -text
# Blobs are named by their hash and are not for review: flowtape diff shows what they mean.
_blobs/** linguist-generated
`;

/**
 * Whether a directory is a deck. A `deck.json` alone proves nothing, as it may be the user's own: it must be a valid
 * manifest, or have `.gitattributes` or `_blobs` beside it.
 */
export function isDeck(directory: string): boolean {
  const has = (name: string) => existsSync(join(directory, name));
  if (!has(MANIFEST_FILE)) return false;
  if (has(".gitattributes") || has("_blobs")) return true;
  return new Deck(directory).intactManifest() !== undefined;
}

/**
 * A directory of tapes. The constructor does not touch the disk. Whatever is written to a deck must be redacted
 * already.
 */
export class Deck {
  readonly directory: string;
  readonly blobs: BlobStore;
  readonly #durable: boolean;

  constructor(directory: string, { durable = true } = {}) {
    this.directory = resolve(directory);
    this.blobs = new BlobStore(join(this.directory, "_blobs"), { durable });
    this.#durable = durable;
  }

  pathOf(id: string): string {
    return join(this.directory, `${id}.json`);
  }

  /** `deck.json`, with its amendments applied. */
  manifest(): Manifest | undefined {
    const stored = this.#storedManifest();
    return stored && this.#amendments().reduce(amended, stored);
  }

  /** Undefined for a `deck.json` that cannot be read, which is reported by whatever opens the deck. */
  intactManifest(): Manifest | undefined {
    return unlessError(orError(() => this.manifest()));
  }

  #storedManifest(): Manifest | undefined {
    const advice = { otherwise: RECORD_DECK, onConflict: MERGE_MANIFEST };
    return readStored(join(this.directory, MANIFEST_FILE), manifestSchema, advice);
  }

  /**
   * A change of order, command or environment is stored as an amendment. With `whole`, which is for a recording of the whole deck, all
   * goes into `deck.json`, and the amendments are removed.
   */
  writeManifest(manifest: Manifest, { whole = false } = {}): void {
    this.#writeIfAbsent(".gitattributes", ATTRIBUTES);
    const before = whole ? undefined : this.intactManifest();
    const amendment = before && amendmentBetween(before, manifest);
    if (amendment) this.#amend(amendment);
    if (!before) rmSync(join(this.directory, AMENDMENTS_DIRECTORY), { recursive: true, force: true });
    const { order, command, environment } = (before && this.#storedManifest()) ?? manifest;
    this.#write(MANIFEST_FILE, prettyJson(manifestSchema.parse({ ...manifest, order, command, environment })));
  }

  undeclared(): UndeclaredChanges | undefined {
    const stored = readStored(join(this.directory, UNDECLARED_FILE), undeclaredSchema, { onConflict: KEEP_BOTH });
    return stored && allUndeclared([stored, ...this.#amendments().map(({ undeclared }) => undeclared)]);
  }

  writeUndeclared(changes: UndeclaredChanges): void {
    this.#write(UNDECLARED_FILE, prettyJson(changes));
  }

  /** Adds to the undeclared changes, by an amendment. A list that cannot be read is written anew. */
  addUndeclared(changes: UndeclaredChanges | undefined): void {
    const known = orNothing(() => this.undeclared());
    const all = allUndeclared([known, changes]);
    if (!known) this.writeUndeclared(all);
    else if (!agree(known, all)) this.#amend({ undeclared: changes });
  }

  #amendments(): Amendment[] {
    return amendmentSerials(this.directory).flatMap((serial) => {
      const path = join(this.directory, amendmentFile(serial));
      return readStored(path, amendmentSchema, { otherwise: RECORD_DECK }) ?? [];
    });
  }

  #amend(amendment: Amendment): void {
    const text = prettyJson(amendment);
    this.#write(amendmentFile(nextSerial(amendmentSerials(this.directory), text)), text);
  }

  /** The parts of the command's tape `name`, in the order in which they play. */
  parts(name: string): (Tape | FlowtapeError)[] {
    const first = trafficId(name);
    const later = this.#entries(TRAFFIC_KIND)
      .map((file) => `${TRAFFIC_KIND}/${basename(file.name, ".json")}`)
      .flatMap((id) => (id.startsWith(`${first}~`) ? id.slice(first.length + 1) : []));
    const ids = [first, ...sortedSerials(later).map((serial) => `${first}~${serial}`)];
    return ids.flatMap((id) => this.tryRead(id) ?? []);
  }

  /** The id of every tape on disk, readable or not; with `scope`, of that test's tasks. */
  ids(scope?: string): string[] {
    if (scope !== undefined) return this.#idsUnder(`${scopeDirectory(scope)}/`);
    const scopes = this.#entries(SCOPES_DIRECTORY).filter((entry) => entry.isDirectory());
    return [...this.#idsUnder(""), ...scopes.flatMap(({ name }) => this.#idsUnder(`${SCOPES_DIRECTORY}/${name}/`))];
  }

  #idsUnder(prefix: string): string[] {
    return this.#entries(prefix)
      .filter((kind) => kind.isDirectory() && kind.name !== "_blobs" && !kind.name.startsWith("."))
      .filter((kind) => !existsSync(join(this.directory, prefix, kind.name, ".gitattributes")))
      .flatMap((kind) =>
        this.#entries(prefix + kind.name)
          .filter((file) => !file.isDirectory() && file.name.endsWith(".json") && !file.name.startsWith("."))
          .map((file) => `${prefix}${kind.name}/${file.name.slice(0, -5)}`),
      )
      .sort(byCodeUnit);
  }

  #entries(directory: string): Dirent[] {
    return orNothing(() => readdirSync(join(this.directory, directory), { withFileTypes: true })) ?? [];
  }

  /** Undefined when there is no such tape. Throws a `FlowtapeError` for one that cannot be used. */
  read(id: string): Tape | undefined {
    const tape = readStored(this.pathOf(id), tapeSchema);
    if (tape && idOf(tape) !== id) {
      throw corrupt(this.pathOf(id), `its kind, unit and key (${JSON.stringify(tape.key)}) do not fit its file name`);
    }
    return tape;
  }

  /** As `read`, with the error as a value. */
  tryRead(id: string): Tape | FlowtapeError | undefined {
    return orError(() => this.read(id));
  }

  /** The tapes that can be read, by id. */
  readable(): Map<string, Tape> {
    const read = this.ids().map((id) => [id, unlessError(this.tryRead(id))] as const);
    return new Map(read.flatMap(([id, tape]) => (tape ? [[id, tape]] : [])));
  }

  /** Stores the blobs, taken from `source`, and then the tape; any old tape stays until then. Gives the tape's id. */
  write(tape: Tape, source: BlobSource = this.blobs): string {
    const id = idOf(tape);
    const checked = tapeSchema.safeParse(tape);
    const refuse = (detail: string) =>
      new FlowtapeError("write_failed", `cannot store ${tape.key} in ${shownPath(this.directory)}: ${detail}`);
    if (id === undefined || !checked.success) {
      const cause = checked.error?.issues[0];
      throw refuse(cause ? `${cause.path.join(".")}: ${cause.message}` : "its key does not fit its kind and unit");
    }
    const text = readableText(checked.data);
    if (text === undefined) throw refuse(`${TOO_LARGE}\n  write large results to files, and return their paths`);
    if (source !== this.blobs) for (const hash of tapeBlobs(tape)) this.blobs.put(source.get(hash));
    this.#write(`${id}.json`, text);
    return id;
  }

  /** The size of all its files. */
  bytes(): number {
    const names = readdirSync(this.directory, { recursive: true, encoding: "utf8" });
    // Another recording may rename or remove a file meanwhile.
    const found = names.map((name) => statSync(join(this.directory, name), { throwIfNoEntry: false }));
    return found.reduce((sum, stats) => sum + (stats?.isFile() ? stats.size : 0), 0);
  }

  /** Removes a tape, and the directories that this leaves empty. Its blobs stay. */
  remove(id: string): void {
    removeWithEmptyParents(this.pathOf(id), this.directory);
  }

  /** ripgrep, with which agents search, reads this file. Git does not. */
  hideFromSearches(): void {
    this.#writeIfAbsent(SEARCH_RULES, "# Keeps an agent's searches from finding its own recorded answers.\n*\n");
  }

  /** Removes what is left of a deck whose tapes and blobs are gone. A file that flowtape did not write stays. */
  removeEmptied(): void {
    const amendments = amendmentSerials(this.directory).map(amendmentFile);
    for (const name of [...amendments, UNDECLARED_FILE, MANIFEST_FILE, SEARCH_RULES, ".gitattributes"])
      removeWithEmptyParents(join(this.directory, name), dirname(this.directory));
  }

  #writeIfAbsent(name: string, content: string): void {
    if (!existsSync(join(this.directory, name))) this.#write(name, content);
  }

  #write(name: string, content: string): void {
    writeAtomically(join(this.directory, name), content, { durable: this.#durable });
  }
}

/** The JSON text of a tape; undefined if it would be too large to read back. */
function readableText(tape: Tape): string | undefined {
  try {
    const text = tape.format < 3 ? prettyJson(tape) : withShortNotation(prettyJson(tape));
    return text.length * 3 <= MOST_STORED_BYTES || Buffer.byteLength(text) <= MOST_STORED_BYTES ? text : undefined;
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

/** A reference, a cache mark or the list of captured kinds, as `prettyJson` spreads it over lines. */
const NOTATION =
  /\{\n +"@(?:same": \d+(?:,\n +"items": \[[\d\s,]+\])?|blob": "\w+")\n +\}|(?<="cache_control": )\{[\w\s":,]+\}|(?<=\n {6}"captured": )\[[\w\s",-]+\]/g;

/** Puts what a reviewer need not read on one line each. */
function withShortNotation(text: string): string {
  return text.replace(NOTATION, (found) => found.replace(/(?<=\[)\n +|\n +(?=\])/g, "").replace(/\n +/g, " "));
}
