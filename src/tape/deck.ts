import { type Dirent, existsSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { FlowtapeError } from "../core/errors.ts";
import { orError, orNothing, unlessError } from "../core/fallible.ts";
import { writeAtomically } from "../core/fs/atomic-write.ts";
import { byCodeUnit, shownPath } from "../core/fs/paths.ts";
import { removeWithEmptyParents } from "../core/fs/remove.ts";
import { prettyJson } from "../core/json.ts";
import { type BlobSource, BlobStore } from "./blobs.ts";
import { tapeBlobs } from "./contents.ts";
import { RECORD_DECK } from "./damage.ts";
import {
  compileFlatTapeSchema,
  type Manifest,
  manifestSchema,
  type Tape,
  tapeSchema,
  type UndeclaredChanges,
  undeclaredSchema,
} from "./format.ts";
import { idOf, SCOPES_DIRECTORY, scopeDirectory } from "./names.ts";
import { MOST_STORED_BYTES, TOO_LARGE } from "./stored-file.ts";
import { corrupt, readStored } from "./stored-json.ts";

export const MANIFEST_FILE = "deck.json";
const WORTH_COMPILING = 200;
let tapesRead = 0;
let flatTapeSchema: typeof tapeSchema | undefined;

const ATTRIBUTES = "# Tapes and blobs are byte-exact: git must not convert their line ends.\n* -text\n";

/**
 * Whether a directory is a deck. A `deck.json` alone proves nothing, as it may be the user's own: it must be a valid
 * manifest, or have `.gitattributes` or `_blobs` beside it.
 */
export function isDeck(directory: string): boolean {
  const has = (name: string) => existsSync(join(directory, name));
  if (!has(MANIFEST_FILE)) return false;
  if (has(".gitattributes") || has("_blobs")) return true;
  return orNothing(() => new Deck(directory).manifest()) !== undefined;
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

  manifest(): Manifest | undefined {
    return readStored(join(this.directory, MANIFEST_FILE), manifestSchema, { otherwise: RECORD_DECK });
  }

  writeManifest(manifest: Manifest): void {
    if (!existsSync(join(this.directory, ".gitattributes"))) this.#write(".gitattributes", ATTRIBUTES);
    this.#write(MANIFEST_FILE, prettyJson(manifestSchema.parse(manifest)));
  }

  undeclared(): UndeclaredChanges | undefined {
    return readStored(join(this.directory, "undeclared.json"), undeclaredSchema);
  }

  writeUndeclared(changes: UndeclaredChanges): void {
    this.#write("undeclared.json", prettyJson(changes));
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
    try {
      return readdirSync(join(this.directory, directory), { withFileTypes: true });
    } catch {
      return [];
    }
  }

  /** Undefined when there is no such tape. Throws a `FlowtapeError` for one that cannot be used. */
  read(id: string): Tape | undefined {
    if (++tapesRead === WORTH_COMPILING) flatTapeSchema = compileFlatTapeSchema();
    const tape = readStored(this.pathOf(id), tapeSchema, { quick: flatTapeSchema });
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

  /** Removes a tape, and the directories that this leaves empty. Its blobs stay. */
  remove(id: string): void {
    removeWithEmptyParents(this.pathOf(id), this.directory);
  }

  #write(name: string, content: string): void {
    writeAtomically(join(this.directory, name), content, { durable: this.#durable });
  }
}

/** The JSON text of a tape; undefined if it would be too large to read back. */
function readableText(tape: Tape): string | undefined {
  try {
    const text = prettyJson(tape);
    return text.length * 3 <= MOST_STORED_BYTES || Buffer.byteLength(text) <= MOST_STORED_BYTES ? text : undefined;
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}
