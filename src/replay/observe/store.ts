/** Turns what a task was seen to use into the form in which its tape keeps it. */

import { statSync } from "node:fs";
import type { RunContext } from "../../context/run-context.ts";
import type { TaskCall } from "../../context/task-backend.ts";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { escapeRegExp, plural } from "../../core/text.ts";
import { hashOf, type ReachedCode } from "../../fingerprint/observed/reached-code.ts";
import type { BlobSink } from "../../tape/blobs.ts";
import type { Tape } from "../../tape/format.ts";
import { ABSENT, type Observed, PRESENT, type StoredPiece, storedFiles } from "../../tape/observed.ts";
import { lookAt } from "../../workspace/file-state.ts";
import { agentEnvironment, settingValue } from "./agent-settings.ts";
import { observeCodeReads } from "./code-reads.ts";
import type { Observation } from "./observation.ts";
import type { Ignored } from "./observer.ts";
import { isEnvFile } from "./project-files.ts";
import type { Unshared } from "./unshared-hashes.ts";
import { comparedValue } from "./variables.ts";

const MOST_NAMED = 12;
const MOST_LISTED = 40;
const MOST_BLIND_SPOTS = 20;
const LONGEST_PIECE = 4 * 1024;

export interface StoredObservation extends Pick<Tape, "observed" | "blindSpots"> {
  /** What stays in this checkout. Undefined where no comparison depends on the checkout. */
  unshared?: Unshared;
}

interface Storing {
  call: TaskCall;
  run: RunContext;
  blobs: BlobSink;
  /** All the text of the task's requests and output. */
  said(): string;
}

export function storeObservation(observation: Observation, { call, run, blobs, said }: Storing): StoredObservation {
  const ignored = run.observer.ignoredFor(call);
  if (!ignored) return {};
  if (run.fork) countScriptsAsFiles(observation, run);
  const whole = wholeFiles(observation, call, run);
  const code = run.observer.codeOf(call, whole);
  observeCodeReads(observation, code, run);
  observeFileFacts(observation, code);
  const unshared: Unshared = {};
  const named: string[] = [];
  const keepOffTape = (name: string, hash: string, isNamed = true) => {
    unshared[name] = hash;
    if (isNamed) named.push(name);
  };

  const declared = typeof call.fingerprint === "string" ? {} : (call.fingerprint.inputs.files ?? {});
  const files: Record<string, string> = {};
  const texts = new Set<string>();
  for (const [path, state] of sorted(observation.files)) {
    if (ignored.path(path) || Object.hasOwn(Object(declared), path) || run.codec.redactor.text(path) !== path) continue;
    if (state !== ABSENT && run.observer.files.isUnshared(path)) keepOffTape(path, state);
    else {
      files[path] = state;
      const text = isEnvFile(path) ? undefined : observation.texts.get(path);
      if (text !== undefined && sha256(text) === state && run.codec.redactor.text(text) === text)
        texts.add(blobs.put(text));
    }
  }

  const listings: Observed["listings"] = {};
  for (const [key, found] of sorted(observation.listings)) {
    if (ignored.path(key)) continue;
    listings[key] = storedListing(found.shared, ignored, run);
    const others = found.unshared.filter((path) => !ignored.path(path));
    keepOffTape(`list:${key}`, sha256(others.join("\0")), others.length > 0);
  }

  const variables: Observed["variables"] = {};
  const { environment } = observation;
  for (const name of [...new Set([...code.variables(Object.keys(environment)), ...observation.variables])].sort()) {
    const value = ignored.variable(name) ? undefined : comparedValue(name, environment[name], run.codec);
    if (value === undefined) continue;
    variables[name] = value !== false && (isWordIn(said(), value) ? value : true);
    if (value !== false) keepOffTape(`$${name}`, sha256(value), false);
  }

  const settings: Observed["settings"] = {};
  for (const name of [...observation.settings].sort()) {
    settings[name] = settingValue(name, call, run);
    const given = name.startsWith("agents.") ? agentEnvironment(name.slice("agents.".length), run) : undefined;
    if (given !== undefined) keepOffTape(`env:${name}`, sha256(given), given !== "");
  }

  const observed: Observed = {
    ...(code.goesBeyondFingerprint && { code: storedCode(code, whole, call, run, blobs) }),
    ...storedFiles(files, blobs),
    ...(observation.ranProgram && { earlier: earlierWork(call, run) }),
    ...unlessEmpty({
      texts: [...texts],
      listings,
      variables,
      settings,
      unshared: named,
      untaped: [...observation.untaped],
    }),
  };
  const dependsOnCheckout =
    Object.keys({ ...unshared, ...variables }).length > 0 || Object.values(files).includes(ABSENT);
  return {
    observed,
    ...unlessEmpty({ blindSpots: blindSpotsOf(observation, code, call).map((what) => run.codec.redactor.text(what)) }),
    unshared: dependsOnCheckout ? unshared : undefined,
  };
}

export function earlierWork({ readyAt }: TaskCall, { observer, codec }: RunContext): Record<string, string> {
  return Object.fromEntries(
    Object.entries(observer.earlier.at(readyAt)).map(([name, hash]) => [codec.redactor.text(name), hash]),
  );
}

/** Following a script's imports needs the whole copy, which a replay does without. So the files that it reached are listed. */
function countScriptsAsFiles(observation: Observation, { observer }: RunContext): void {
  if (observation.scripts.size === 0) return;
  const code = observer.codeOfScripts([...observation.scripts]);
  observation.scripts.clear();
  for (const { file } of code.modules) observation.use("read", file.path, { mayBeOutside: true });
  for (const name of code.variables(Object.keys(observation.environment))) observation.variables.add(name);
}

/** `stat` tells more of a file than that it exists. The code shows whether the task looks at the rest. */
function observeFileFacts(observation: Observation, code: ReachedCode): void {
  const probed = [...observation.files].flatMap(([path, state]) => (state === PRESENT ? path : []));
  if (probed.length === 0) return;
  if (code.mentions("size")) for (const path of probed) observation.read(path);
  if (["mtime", "mtimeMs", "ctime", "ctimeMs", "birthtime"].some((name) => code.mentions(name)))
    observation.blindSpot("looks at the times of files");
}

/** The task's scripts, and the files of nested tasks that its own code does not lead to. */
function wholeFiles({ scripts, nested }: Observation, call: TaskCall, { observer }: RunContext): string[] {
  const isReached = ({ kind }: TaskCall) => !call.declared.site || observer.codeOf(call).mentions(kind);
  const others = nested.filter((inner) => !isReached(inner)).flatMap(({ declared }) => declared.file ?? []);
  const located = others.map((path) => observer.files.locate(path)).filter((path) => typeof path === "string");
  return [...new Set([...scripts, ...located])].sort(byCodeUnit);
}

function blindSpotsOf(observation: Observation, code: ReachedCode, { declared }: TaskCall): string[] {
  const unseen = declared.unseen().map((name) => `uses ${name}, which the run sets`);
  const computed = code.computesVariableNames ? ["reads environment variables by names that it computes"] : [];
  const all = [...new Set([...unseen, ...code.blindSpots, ...computed, ...observation.blindSpots])];
  const more = all.length - MOST_BLIND_SPOTS;
  return more > 0 ? [...all.slice(0, MOST_BLIND_SPOTS), `and ${plural(more, "other")}`] : all;
}

export function storedListing(paths: readonly string[], ignored: Ignored, { codec }: RunContext): string[] | string {
  const counted = paths.filter((path) => !ignored.path(path)).map((path) => codec.redactor.text(path));
  return counted.length > MOST_LISTED ? sha256(counted.join("\0")) : counted;
}

const storedPieces = new WeakMap<ReachedCode, { text: string; files: string[]; edited: string | undefined }>();

export function storedCode(
  code: ReachedCode,
  whole: string[],
  call: TaskCall,
  run: RunContext,
  blobs: BlobSink,
): Observed["code"] {
  let stored = storedPieces.get(code);
  if (!stored) {
    const pieces = piecesOf(code, run);
    const imported = code.modules.filter((module) => !code.declaring.includes(module)).map(({ file }) => file.path);
    // The process runs the code that it loaded, which the file on disk no longer shows.
    const isEdited = (path: string) =>
      (lookAt(path, statSync)?.ctimeMs ?? 0) > (call.declared.site?.at ?? Infinity) + 1;
    const edited = whole.length > 0 ? undefined : imported.find(isEdited);
    stored = { text: JSON.stringify(pieces), files: [...new Set(pieces.map(({ file }) => file))].sort(), edited };
    storedPieces.set(code, stored);
  }
  const { text, files, edited } = stored;
  if (edited)
    run.warn(
      `${run.observer.files.nameOf(edited)} was edited after it had loaded, so the tapes that use it are stale\n  prove them: flowtape refresh`,
    );
  return {
    hash: edited ? sha256(`edited ${code.hash}`) : code.hash,
    files: files.length > MOST_NAMED ? files.length : files,
    whole: whole.length > 0 ? whole : undefined,
    pieces: blobs.put(text),
  };
}

/** Each piece, with the line on which it starts today. */
export function piecesOf(
  { pieces }: ReachedCode,
  { observer, codec }: RunContext,
  { withLines = false } = {},
): (StoredPiece & { line?: number })[] {
  return pieces.map((piece) => {
    const { module, name, code } = piece;
    const text = module.file.text.slice(code?.node.start, code?.node.end);
    return {
      file: observer.files.nameOf(module.file.path),
      name,
      hash: hashOf(piece),
      text: text.length <= LONGEST_PIECE ? codec.text(text) : undefined,
      line: withLines ? module.file.text.slice(0, code?.node.start ?? 0).split("\n").length : undefined,
    };
  });
}

function isWordIn(text: string, value: string): boolean {
  return value !== "" && value.length < 1000 && new RegExp(`(?<![\\w-])${escapeRegExp(value)}(?![\\w-])`).test(text);
}

function sorted<T>(map: ReadonlyMap<string, T>): [string, T][] {
  return [...map].sort(([a], [b]) => byCodeUnit(a, b));
}

function unlessEmpty<T extends Record<string, object>>(fields: T): Partial<T> {
  return Object.fromEntries(Object.entries(fields).filter(([, field]) => Object.keys(field).length > 0)) as Partial<T>;
}
