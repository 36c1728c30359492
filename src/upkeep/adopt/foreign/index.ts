import { readdirSync, readFileSync, statSync } from "node:fs";
import { basename, extname, join, relative } from "node:path";
import { codeOf, messageOf, UsageError } from "../../../core/errors.ts";
import { byCodeUnit, shownPath, toPosix } from "../../../core/fs/paths.ts";
import { decodeText, parseJson } from "../../../core/fs/typed-file.ts";
import { MAX_DEPTH } from "../../../core/json.ts";
import { clip, formatBytes, printable } from "../../../core/text.ts";
import type { Exchange } from "../../../http/exchanges.ts";
import type { Format } from "./format.ts";
import { har } from "./har.ts";
import { nockBack } from "./nock.ts";
import { parsePythonYaml } from "./python-yaml.ts";
import { undiciSnapshots } from "./undici.ts";
import { vcrpy } from "./vcrpy.ts";

export interface ForeignRecording {
  /** The file's name without its extension, or its path in the folder if two files share that name. */
  name: string;
  format: string;
  /** Decoded, and not yet redacted. */
  exchanges: Exchange[];
}

const FORMATS: Format[] = [har, vcrpy, undiciSnapshots, nockBack];
const KNOWN = "nock.back fixtures, Polly and other HAR files, undici snapshots and vcrpy cassettes";
const RECORDING_EXTENSION = /\.(json|har|ya?ml)$/i;
/** Just under the longest string that Node holds. */
const MAX_FILE_BYTES = 500 * 2 ** 20;
/** The levels that a recording's own structure adds around a body. */
const ENVELOPE_DEPTH = 8;

/**
 * Reads another tool's recording, or all those under a folder. One that cannot be read refuses the whole import.
 * `warn` hears of each file and exchange that is left out.
 */
export function readForeign(source: string, warn: (message: string) => void = () => {}): ForeignRecording[] {
  const isFolder = refusing(source, () => statSync(source).isDirectory());
  const found = (isFolder ? filesUnder(source) : [source]).flatMap((file) => {
    const tell = (message: string) => warn(printable(`${shownPath(file)}: ${message}`));
    const recording = refusing(file, () => readFile(file, tell, isFolder && !RECORDING_EXTENSION.test(file)));
    if (!recording && isFolder && RECORDING_EXTENSION.test(file)) tell("left out, since it is not a recording");
    return recording ? [{ file, ...recording }] : [];
  });
  if (found.length === 0) {
    throw refusal(source, `${isFolder ? "it holds no" : "it is not a"} recording\n  flowtape reads ${KNOWN}`);
  }
  const paths = found.map(({ file }) => (isFolder ? toPosix(relative(source, file)) : basename(file)));
  const names = distinctNames(paths);
  return found.map(({ format, exchanges }, at) => ({ name: names[at] as string, format, exchanges }));
}

/**
 * Undefined for a file that is not a recording. With `mayBeAnything`, a file that is not even JSON or YAML is no error.
 */
function readFile(file: string, warn: (message: string) => void, mayBeAnything: boolean) {
  let document: unknown;
  try {
    document = parseFile(file);
  } catch (error) {
    if (mayBeAnything) return undefined;
    throw error;
  }
  const format = FORMATS.find((one) => one.recognises(document));
  return format && { format: format.name, exchanges: format.read(document, warn) };
}

function parseFile(file: string): unknown {
  const { size } = statSync(file);
  if (size > MAX_FILE_BYTES) throw new Error(`it is ${formatBytes(size)}, and the most is 500 MB\n  split it up`);
  const text = decodeText(readFileSync(file));
  if (text.startsWith("version https://git-lfs")) throw new Error("it is a Git LFS pointer\n  fetch it: git lfs pull");
  if (/^<{7} /m.test(text) && /^>{7} /m.test(text)) throw new Error("it holds merge markers\n  resolve the conflict");
  if (/^\s*[[{]/.test(text)) return parseJson(text, MAX_DEPTH + ENVELOPE_DEPTH);
  return /^["']?interactions["']? *:/m.test(text) ? parsePythonYaml(text, MAX_DEPTH + ENVELOPE_DEPTH) : undefined;
}

/** Links to folders are not followed, so a loop of links cannot make the walk endless. */
function filesUnder(folder: string): string[] {
  return refusing(folder, () => readdirSync(folder, { withFileTypes: true }))
    .filter(({ name }) => name !== ".git" && name !== "node_modules" && !name.startsWith("._"))
    .sort((a, b) => byCodeUnit(a.name, b.name))
    .flatMap((entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) return filesUnder(path);
      return refusing(path, () => statSync(path, { throwIfNoEntry: false }))?.isFile() ? [path] : [];
    });
}

/** A unique name for each path, with as many parent folders as that takes. Polly calls every file `recording.har`. */
function distinctNames(paths: string[]): string[] {
  const bare = (path: string) => path.slice(0, path.length - extname(path).length);
  let names = paths.map((path) => bare(basename(path)));
  for (const longer of [bare, (path: string) => path]) {
    const counts = new Map<string, number>();
    for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
    names = names.map((name, at) => (counts.get(name) === 1 ? name : longer(paths[at] as string)));
  }
  return names;
}

function refusing<T>(path: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw refusal(path, codeOf(error) === "ENOENT" ? "no such file or folder\n  check the path" : messageOf(error));
  }
}

function refusal(path: string, cause: string): UsageError {
  return new UsageError("bad_recording", printable(`cannot import ${shownPath(path)}: ${clip(cause, 600)}`));
}
