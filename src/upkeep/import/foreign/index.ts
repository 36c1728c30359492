import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, extname, join, relative, resolve } from "node:path";
import { inflateSync } from "node:zlib";
import { codeOf, FlowtapeError, messageOf, UsageError } from "../../../core/errors.ts";
import { orError, orNothing } from "../../../core/fallible.ts";
import { byCodeUnit, pathWithin, shownPath, toPosix } from "../../../core/fs/paths.ts";
import { decodeText, parseJson } from "../../../core/fs/typed-file.ts";
import { MAX_DEPTH } from "../../../core/json.ts";
import { groupBy } from "../../../core/lists.ts";
import { clip, formatBytes, printable } from "../../../core/text.ts";
import type { Exchange } from "../../../http/exchanges.ts";
import { type Format, LeftOut, type Source } from "./format.ts";
import { goVcr } from "./go-vcr.ts";
import { har } from "./har.ts";
import { nockBack } from "./nock.ts";
import { rubyVcr } from "./ruby-vcr.ts";
import { undiciSnapshots } from "./undici.ts";
import { vcrpy } from "./vcrpy.ts";
import { parseRecordedYaml } from "./yaml.ts";

export interface ForeignRecording {
  /** The file's name without its extension, or its path in the folder if two files share that name. */
  name: string;
  file: string;
  format: string;
  /** Decoded, and not yet redacted. */
  exchanges: Exchange[];
  /** Why each call that is not among them was left out. */
  lacking: string[];
}

const FORMATS: Format[] = [har, goVcr, vcrpy, rubyVcr, undiciSnapshots, nockBack];
const KNOWN = "nock.back fixtures, Polly and other HAR files, undici snapshots, and cassettes of vcrpy, VCR and go-vcr";
const RECORDING_EXTENSION = /\.(json|har|ya?ml|zz)$/i;
/** A line that starts one of these formats in YAML. Other YAML files are not parsed. */
const YAML_START = /^(["']?(http_)?interactions["']? *:|log:(?=[\s\S]*^ +entries:)|- (request:|!ruby\/struct:VCR))/m;
/** Just under the longest string that Node holds. */
const MAX_FILE_BYTES = 500 * 2 ** 20;
/** The levels that a recording's own structure adds around a body. */
const ENVELOPE_DEPTH = 8;

/**
 * Reads another tool's recording, or all those under a folder. One that cannot be read refuses the whole import.
 * `warn` hears of each file and entry that is left out and holds no call.
 */
export function readForeign(source: string, warn: (message: string) => void = () => {}): ForeignRecording[] {
  const isFolder = refusing(source, () => statSync(source).isDirectory());
  const attached = new Set<string>();
  const tried = (isFolder ? filesUnder(source) : [source]).map((file) => {
    const warnings: string[] = [];
    const lacking: string[] = [];
    const placed = (message: string) => printable(`${shownPath(file)}: ${message}`);
    const reading: Source = {
      leftOut: (message, isCall) => (isCall ? lacking : warnings).push(placed(message)),
      attachment: (name) => readAttachment(file, name, attached),
    };
    const looksLikeOne = !isFolder || RECORDING_EXTENSION.test(file);
    const read = orError(() => refusing(file, () => readFile(file, reading, !looksLikeOne)));
    if (!read && isFolder && looksLikeOne) reading.leftOut("left out, since it is not a recording", false);
    return { file, warnings, lacking, read };
  });
  // Only now is it known which files are the bodies of a recording, and so need not be recordings themselves.
  const found = tried.flatMap(({ file, warnings, lacking, read }) => {
    if (isFolder && attached.has(realpathSync(file))) return [];
    if (read instanceof FlowtapeError) throw read;
    for (const message of warnings) warn(message);
    return read ? [{ file, lacking, ...read }] : [];
  });
  if (found.length === 0) {
    throw refusal(source, `${isFolder ? "it holds no" : "it is not a"} recording\n  flowtape reads ${KNOWN}`);
  }
  const paths = found.map(({ file }) => (isFolder ? toPosix(relative(source, file)) : basename(file)));
  const names = distinctNames(paths);
  return found.map((recording, at) => ({ name: names[at] as string, ...recording }));
}

/**
 * Undefined for a file that is not a recording. With `mayBeAnything`, a file that is not even JSON or YAML is no error.
 */
function readFile(file: string, source: Source, mayBeAnything: boolean) {
  let document: unknown;
  try {
    document = parseFile(file);
  } catch (error) {
    if (mayBeAnything) return undefined;
    throw error;
  }
  const format = FORMATS.find((one) => one.recognises(document));
  return format && { format: format.name, exchanges: format.read(document, source) };
}

/** Adds its real path to `attached`. A recording cannot bring a file from outside its own folder onto a tape. */
function readAttachment(recording: string, name: string, attached: Set<string>): Buffer {
  const folder = realpathSync(dirname(recording));
  const path = orNothing(() => realpathSync(resolve(folder, name)));
  if (!path || pathWithin(folder, path) === undefined || !statSync(path).isFile())
    throw new LeftOut(`its body is in ${clip(name, 200)}, which is not a file in the recording's folder`);
  attached.add(path);
  return readWhole(path);
}

function readWhole(file: string): Buffer {
  const { size } = statSync(file);
  if (size > MAX_FILE_BYTES) throw new Error(`it is ${formatBytes(size)}, and the most is 500 MB\n  split it up`);
  const bytes = readFileSync(file);
  if (bytes.toString("latin1", 0, 23) === "version https://git-lfs")
    throw new Error("it is a Git LFS pointer\n  fetch it: git lfs pull");
  return bytes;
}

function parseFile(file: string): unknown {
  const bytes = readWhole(file);
  // VCR's compressed cassettes.
  const text = decodeText(file.endsWith(".zz") ? inflateSync(bytes, { maxOutputLength: MAX_FILE_BYTES }) : bytes);
  if (/^<{7} /m.test(text) && /^>{7} /m.test(text)) throw new Error("it holds merge markers\n  resolve the conflict");
  if (/^\s*[[{]/.test(text)) return parseJson(text, MAX_DEPTH + ENVELOPE_DEPTH);
  const start = YAML_START.exec(text)?.[0];
  if (!start) return undefined;
  return parseRecordedYaml(text, MAX_DEPTH + ENVELOPE_DEPTH, { isPython: !/log|http_|ruby/.test(start) });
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
    const namesakes = groupBy(names, String);
    names = names.map((name, at) => (namesakes.get(name)?.length === 1 ? name : longer(paths[at] as string)));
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
