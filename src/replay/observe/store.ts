/** Turns what a task was seen to use into the form in which its tape keeps it. */

import type { TaskCall } from "../../context/task-backend.ts";
import { sortedByKey } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { memoized } from "../../core/memo.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { escapeRegExp, indent, plural } from "../../core/text.ts";
import { PROVIDER_URLS } from "../../core/types/relay.ts";
import { lineOf } from "../../fingerprint/code/syntax.ts";
import { textOf } from "../../fingerprint/observed/code-walk.ts";
import { ModuleGraph } from "../../fingerprint/observed/module-graph.ts";
import { hashOf, ReachedCode } from "../../fingerprint/observed/reached-code.ts";
import { parseUrl } from "../../http/hosts.ts";
import type { BlobSink, BlobSource } from "../../tape/blobs.ts";
import { requestUrls } from "../../tape/contents.ts";
import type { Tape } from "../../tape/format.ts";
import { ABSENT, type Observed, PRESENT, type StoredPiece, storedFiles } from "../../tape/observed.ts";
import { lookThrough } from "../../workspace/disk.ts";
import { dependenciesOf } from "../depends/dependencies.ts";
import { runValuesOf } from "../depends/run-values.ts";
import { narrowingAdvice, storedWorkspace } from "../depends/workspace-files.ts";
import { settingValue } from "./agent-settings.ts";
import { allCode, observeCodeReads } from "./code-reads.ts";
import { observeNestedTape } from "./nested-tasks.ts";
import { Observation } from "./observation.ts";
import type { Ignored, ReplayContext } from "./observer.ts";
import { isEnvFile } from "./project-files.ts";
import { comparedValue, isAddressVariable } from "./variables.ts";

const MOST_NAMED = 12;
const MOST_LISTED = 40;
const MOST_BLIND_SPOTS = 20;
const LONGEST_PIECE = 4 * 1024;

const adviceGiven = memoized((_deck: object) => new Set<string>());

export type StoredObservation = Pick<Tape, "observed" | "blindSpots">;

interface Storing {
  call: TaskCall;
  run: ReplayContext;
  blobs: BlobSink;
  /** All the text of the task's requests and output. */
  allText(): string;
  /** Where its requests went, with those of the tasks inside it. */
  urls(): string[];
}

export function storeObservation(observation: Observation, storing: Storing): StoredObservation {
  const { call, run, blobs, allText, urls } = storing;
  if (!run.observer.observes(call)) return {};
  const ignored = run.observer.ignoredFor(call);
  if (run.fork) countScriptsAsFiles(observation, run);
  const { code, whole } = allCode(observation, call, run);
  // The file that declared the task is unknown, as under `node -e`, and so is what it imports.
  if (call.declared.site?.files.length === 0) observation.dependOnWorkspace("import");
  observeCodeReads(observation, code, run);
  observeFileFacts(observation, code);

  const declared = typeof call.fingerprint === "string" ? {} : (call.fingerprint.inputs.files ?? {});
  const used = sortedByKey(observation.files).filter(
    ([path]) => !ignored.path(path) && !Object.hasOwn(Object(declared), path) && run.codec.redactor.isClean(path),
  );
  const files: Record<string, string> = {};
  const texts = new Set<string>();
  const privateFiles: string[] = [];
  for (const [path, state] of used) {
    if (isEnvFile(path) || (state !== ABSENT && isPrivate(path, run))) {
      privateFiles.push(path);
      continue;
    }
    files[path] = state;
    const text = observation.texts.get(path);
    if (text !== undefined && sha256(text) === state && run.codec.redactor.isClean(text)) texts.add(blobs.put(text));
  }

  const listings: Observed["listings"] = {};
  for (const [key, found] of sortedByKey(observation.listings))
    if (!ignored.path(key)) listings[key] = storedListing(found.shared, ignored, run);

  const searches = sortedByKey(observation.searches).map(([, { found, ...query }]) => {
    const counted = sortedByKey(found).filter(([path]) => !ignored.path(path) && run.codec.redactor.isClean(path));
    return { ...query, ...storedFiles(Object.fromEntries(counted), blobs) };
  });

  const variables: Observed["variables"] = {};
  const hashedVariables: string[] = [];
  const { environment } = observation;
  // A base URL that no request went to is a text like any other.
  const isUsedAsText = (name: string) => {
    const host = isAddressVariable(name) ? parseUrl(environment[name] ?? "")?.host : undefined;
    if (!host || Object.hasOwn(PROVIDER_URLS, name) || observation.untaped.size > 0) return false;
    return !urls().some((url) => url.startsWith(`$${name}`) || parseUrl(url)?.host === host);
  };
  for (const name of [...new Set([...code.variables(Object.keys(environment)), ...observation.variables])].sort()) {
    const value = ignored.variable(name) ? undefined : comparedValue(name, environment[name], run.codec);
    if (isUsedAsText(name)) hashedVariables.push(name);
    if (value === undefined) continue;
    if (value === false || isWordIn(allText(), value)) variables[name] = value;
    else hashedVariables.push(name);
  }

  const settings = Object.fromEntries(
    [...observation.settings].sort().map((name) => [name, settingValue(name, call, run)]),
  );
  const dependencies = dependenciesOf(
    observation,
    { code, privateFiles, hashedVariables, allText },
    { call, run, ignored },
  );
  const observed: Observed = {
    ...(code.goesBeyondFingerprint && { code: storedCode(code, whole, storing) }),
    ...storedFiles(files, blobs),
    ...(observation.ranProgram && { earlier: earlierWork(call, run) }),
    ...unlessEmpty({
      texts: [...texts],
      listings,
      searches,
      variables,
      settings,
      dependencies,
      untaped: [...observation.untaped],
    }),
  };
  const workspace = observation.workspaceAtStart();
  if (workspace) {
    const { because, states } = workspace;
    observed.workspace = { because, files: blobs.put(JSON.stringify(storedWorkspace(states, run))) };
    const advice = `${call.kind}: ${indent(narrowingAdvice(because)).trimStart()}`;
    if (run.deck && !adviceGiven(run.deck).has(advice)) {
      adviceGiven(run.deck).add(advice);
      run.say(advice);
    }
  }
  const blindSpots = blindSpotsOf(observation, code).map((what) => run.codec.redactor.text(what));
  return { observed, ...unlessEmpty({ blindSpots }) };
}

/** Whether a clone's replay lacks this content: git ignores the file, and no tape brings it. */
function isPrivate(path: string, { observer: { files, effects }, codec }: ReplayContext): boolean {
  if (files.isUnshared(path)) return true;
  if (files.writtenAt(path) === undefined) return effects.isUnkept(path) && effects.isIgnored(path);
  return !codec.redactor.isClean(files.shortText(path) ?? "") && effects.isIgnored(path);
}

export function earlierWork({ readyAt }: TaskCall, { observer, codec }: ReplayContext): Record<string, string> {
  return Object.fromEntries(
    Object.entries(observer.earlier.at(readyAt)).map(([name, hash]) => [codec.redactor.text(name), hash]),
  );
}

/** For a task in a fork. A replay does not copy a fork's files, and so cannot follow a script's imports. Those count as files. */
function countScriptsAsFiles(observation: Observation, { observer }: ReplayContext): void {
  if (observation.scripts.size === 0) return;
  const files = [...observation.scripts].map((path) => observer.files.absolute(path));
  const code = new ReachedCode(new ModuleGraph(), { files });
  observation.scripts.clear();
  for (const { file } of code.modules) observation.use("read", file.path, { onlyInProject: true });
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

function blindSpotsOf(observation: Observation, code: ReachedCode): string[] {
  const computed = code.computesVariableNames ? ["reads environment variables by names that it computes"] : [];
  const all = [...new Set([...code.walk.blindSpots, ...computed, ...observation.blindSpots])];
  const more = all.length - MOST_BLIND_SPOTS;
  return more > 0 ? [...all.slice(0, MOST_BLIND_SPOTS), `and ${plural(more, "other")}`] : all;
}

export function storedListing(paths: readonly string[], ignored: Ignored, { codec }: ReplayContext): string[] | string {
  const counted = paths.filter((path) => !ignored.path(path)).map((path) => codec.redactor.text(path));
  return counted.length > MOST_LISTED ? sha256(counted.join("\0")) : counted;
}

const listedCode = memoized((code: ReachedCode, { declared }: TaskCall, run: ReplayContext) => {
  const pieces = piecesOf(code, run);
  const imported = code.modules.filter((module) => !code.declaring.includes(module)).map(({ file }) => file.path);
  // The process runs the code that it loaded, which the file on disk no longer shows.
  const edited = imported.find((path) => (lookThrough(path)?.ctimeMs ?? 0) > (declared.site?.at ?? Infinity) + 1);
  return { text: JSON.stringify(pieces), files: [...new Set(pieces.map(({ file }) => file))].sort(), edited };
});

function storedCode(code: ReachedCode, whole: string[], { call, run, blobs }: Storing): Observed["code"] {
  const { text, files, ...listed } = listedCode(code, call, run);
  const edited = whole.length > 0 ? undefined : listed.edited;
  if (edited)
    run.warn(
      `${run.observer.files.nameOf(edited)} was edited after it had loaded, so the tapes that use it are stale\n  check them at no cost: ${FLOWTAPE} refresh`,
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
  { observer, codec }: ReplayContext,
  { withLines = false } = {},
): (StoredPiece & { line?: number })[] {
  return pieces.map((piece) => {
    const { module, name, code } = piece;
    const text = textOf(piece);
    const file = observer.files.nameOf(module.file.path);
    // A module that git ignores is where people keep their keys.
    const isShown = text.length <= LONGEST_PIECE && !observer.files.isIgnored(file);
    return {
      file,
      name,
      hash: hashOf(piece),
      text: isShown ? codec.text(text) : undefined,
      line: withLines ? lineOf(module.file.text, code?.node) : undefined,
    };
  });
}

function isWordIn(text: string, value: string): boolean {
  return value !== "" && value.length < 1000 && new RegExp(`(?<![\\w-])${escapeRegExp(value)}(?![\\w-])`).test(text);
}

function unlessEmpty<T extends Record<string, object>>(fields: T): Partial<T> {
  return Object.fromEntries(Object.entries(fields).filter(([, field]) => Object.keys(field).length > 0)) as Partial<T>;
}

export interface Restated extends StoredObservation {
  /** The content of the blobs that it names. */
  blobs: string[];
}

/** What a tape would hold if its task used the same files, variables and settings today. Nothing is run. */
export function restate(tape: Tape, call: TaskCall, run: ReplayContext): Restated {
  const observation = new Observation(run, undefined, call);
  observation.useValues(runValuesOf(call, run));
  const { settings = {}, variables = {} } = tape.observed ?? {};
  observeNestedTape(observation, { ...tape, inputs: {} }, run.deck?.blobs as BlobSource, run);
  for (const name of Object.keys(settings)) observation.settings.add(name);
  observation.ranProgram = tape.observed?.earlier !== undefined;
  const blobs: string[] = [];
  const put = (content: Uint8Array | string) => {
    blobs.push(Buffer.from(content).toString());
    return sha256(content);
  };
  const allText = () =>
    Object.values(variables)
      .filter((value) => typeof value === "string")
      .join("\n");
  return {
    ...storeObservation(observation, { call, run, blobs: { put }, allText, urls: () => requestUrls(tape.attempts) }),
    blobs,
  };
}
