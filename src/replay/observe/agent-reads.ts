/** An agent is another process, so what it reads is worked out from its setup, its tool calls and its requests. */

import { relative, resolve } from "node:path";
import { agentSettings } from "../../agents/launch/settings.ts";
import { agentUse } from "../../agents/observed/agent-use.ts";
import { instructionFiles } from "../../agents/observed/instruction-files.ts";
import type { Search } from "../../agents/observed/search.ts";
import type { Outcome, TaskCall } from "../../context/task-backend.ts";
import { orError, unlessError } from "../../core/fallible.ts";
import { escapeGlob, toPosix } from "../../core/fs/paths.ts";
import { mapStrings } from "../../core/json.ts";
import { isTapedServer } from "../../core/process/taped-servers.ts";
import { plural } from "../../core/text.ts";
import { ExchangeReader } from "../../http/play/exchange-reader.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import type { StoredExchanges } from "../../tape/exchanges/format.ts";
import type { Attempt, FileChange } from "../../tape/format.ts";
import { ABSENT } from "../../tape/observed.ts";
import { FileIndex } from "../../workspace/capture/file-index.ts";
import { contentKey } from "../../workspace/file-state.ts";
import { OWN_SETTINGS } from "./agent-settings.ts";
import type { Observation } from "./observation.ts";
import type { ReplayContext } from "./observer.ts";

/** Past this many files, a workspace is not searched for the text of an agent's requests. */
const MOST_SEARCHED = 3000;

/** Before the launch: the agent's settings, its script, and the files that it reads without being asked. */
export function observeSetup(
  observation: Observation,
  { declared }: TaskCall,
  run: ReplayContext,
  name = declared.agent?.route.agent,
): void {
  const settings = settingsOf(name, run);
  if (!settings || !declared.agent) return;
  const cwd = run.workspace.root;
  for (const own of OWN_SETTINGS) observation.settings.add(own);
  observation.note("settings", [`agents.${settings.name}`]);
  const { globs, files, blindSpots } = instructionFiles(settings, cwd);
  observation.readAll(globs);
  for (const path of files) observation.use("read", resolve(cwd, path));
  for (const what of blindSpots) observation.blindSpot(what);
  const commands = [[...settings.command, ...(settings.args ?? [])]];
  for (const [server, how] of Object.entries(declared.agent.mcpServers)) {
    if ("command" in how) commands.push([how.command, ...(how.args ?? [])]);
    if (!isTapedServer(how)) observation.passedThrough(`the MCP server ${server}`);
  }
  for (const words of commands) for (const root of new Set([cwd, run.sources.root])) observation.namedBy(words, root);
}

export interface AgentEvidence {
  attempt: Attempt;
  /** Redacted JSON lines. */
  transcript: string | undefined;
  exchanges: StoredExchanges | undefined;
  blobs: BlobSource;
  /** What it did to the paths that its task declares. */
  changes: readonly FileChange[];
}

/** After an attempt. Gives the files that the agent is known to have replaced without reading them. */
export function observeUse(
  observation: Observation,
  call: TaskCall,
  evidence: AgentEvidence,
  run: ReplayContext,
): string[] {
  const { attempt, transcript = "", changes } = evidence;
  const found = useOf(attempt, transcript, run);
  if (!found) return [];
  const { settings, events, use } = found;
  if (attempt.agent !== call.declared.agent?.route.agent) observeSetup(observation, call, run, attempt.agent);
  const cwd = run.workspace.root;
  const isCommand = settings.type === "command";
  const before = new Map(changes.map(({ path, before: state }) => [path, state]));
  const sent = use.opaque || isCommand ? sentText(evidence) : undefined;
  const quoted = sent === undefined ? [] : filesQuotedIn(sent, observation, run);

  // What another task wrote meanwhile may hold the same text by chance, as two like answers do.
  const others = new Set(run.observer.effects.writtenSince(call, quoted));

  const hadText = new Set(observation.texts.keys());
  for (const given of [...use.read, ...quoted.filter((path) => !before.has(path) && !others.has(path))]) {
    // The agent's own temporary directory is a placeholder here.
    if (given.includes("{{flowtape:")) continue;
    const path = run.observer.files.locate(resolve(cwd, given));
    const state = typeof path === "string" ? before.get(path) : undefined;
    if (state === undefined) observation.use("read", resolve(cwd, given));
    else if (state?.type !== "directory")
      observation.found(path as string, state?.type === "file" ? contentKey(state) : ABSENT);
  }
  forgetUnseenTexts(observation, hadText, () => [sent ?? sentText(evidence), ...events.map(textsIn)].join("\n"));
  for (const glob of use.listed.filter((one) => !one.startsWith("/"))) observation.listedAtStart([glob], changes);
  for (const search of use.searched) observeSearch(observation, search, changes, run);
  for (const what of use.blindSpots) observation.blindSpot(run.codec.text(what));
  if (isCommand)
    observation.blindSpot(
      `ran the agent ${settings.name}, whose reads are seen only where they reach the model or a file that it edits`,
    );
  observation.ranProgram ||= use.opaque || isCommand;
  return use.overwritten;
}

function observeSearch(observation: Observation, search: Search, changes: readonly FileChange[], run: ReplayContext) {
  const globs = globsIn(search.folder, search.globs, run);
  // A pattern that holds a secret or a path of this machine goes on no tape.
  const pattern = run.codec.text(search.pattern) === search.pattern ? search.pattern : "";
  if (globs) observation.searched({ ...search, globs, pattern }, changes);
  else observation.blindSpot(run.codec.text(`searched \`${search.folder}/\``));
}

/** The globs of a folder as a tape names them. Undefined for a folder whose files never count. */
function globsIn(
  folder: string,
  globs: readonly string[],
  { observer, workspace }: ReplayContext,
): string[] | undefined {
  const path = observer.files.locate(resolve(workspace.root, folder));
  if (typeof path !== "string" || path.includes("{{flowtape:")) return undefined;
  const start = path === "" ? "" : `${escapeGlob(path)}/`;
  const there = globs.map((glob) => glob.replace(/^!?/, (sign) => sign + start));
  if (!/^(\.\.\/)+$/.test(start)) return there;
  // From a folder above the workspace, its own files keep their usual paths.
  const workspaceThere = toPosix(relative(resolve(workspace.root, path), workspace.root));
  return [...there, `!${start}${escapeGlob(workspaceThere)}/**`, ...globs];
}

/** The files that an agent's tool calls replaced or may have edited. */
export function writtenByTools({ record, transcript = "" }: Outcome, run: ReplayContext): string[] {
  const { overwritten = [], read = [] } = useOf(record, transcript, run)?.use ?? {};
  // An edit is noted as a read, and its path then stands in the call's arguments.
  return [...overwritten, ...read.filter((path) => editsPath(transcript, path))];
}

function editsPath(transcript: string, path: string): boolean {
  return transcript
    .split("\n")
    .some((line) => /"name":"[^"]*(edit|replace|patch|change)/i.test(line) && line.includes(path));
}

/** Undefined where no agent program runs. */
function settingsOf(agent: string | undefined, { config, taskStub }: ReplayContext) {
  return agent === undefined || taskStub ? undefined : unlessError(orError(() => agentSettings(agent, config)));
}

function useOf({ agent }: Attempt, transcript: string, run: ReplayContext) {
  const settings = settingsOf(agent, run);
  if (!settings) return undefined;
  const events = transcript
    .split("\n")
    .filter(Boolean)
    .map((line) => mapStrings(JSON.parse(line), run.codec.places.restore));
  return { settings, events, use: agentUse({ type: settings.type, cwd: run.workspace.root, transcript: events }) };
}

/** The agent may have been denied a file that it asked for. Its text goes on the tape only if it is there anyway. */
function forgetUnseenTexts(observation: Observation, known: ReadonlySet<string>, evidence: () => string): void {
  const added = [...observation.texts].filter(([path]) => !known.has(path));
  const seen = added.length > 0 ? evidence() : "";
  for (const [path, text] of added)
    if (!trimmedLines(text).every((line) => seen.includes(line)))
      observation.withOuter((one) => one.texts.delete(path));
}

function textsIn(value: unknown): string {
  return value instanceof Object ? Object.values(value).map(textsIn).join("\n") : String(value);
}

/** The files whose text turns up in the requests. */
function filesQuotedIn(sent: string, observation: Observation, { observer, workspace }: ReplayContext): string[] {
  if (sent === "") return [];
  const paths = new FileIndex(workspace).paths.filter(
    (path) => !observer.files.isUnshared(path) || sent.includes(path),
  );
  const searched = paths.length > MOST_SEARCHED ? paths.filter((path) => sent.includes(path)) : paths;
  if (paths.length > MOST_SEARCHED)
    observation.blindSpot(`may have read any of ${plural(paths.length, "file")}, too many to search`);
  return searched.filter((path) => {
    const lines = trimmedLines(observer.files.shortText(path, 2 ** 18) ?? "");
    // The longest lines are the least likely to be in another file too.
    const sample = lines
      .sort((a, b) => b.length - a.length)
      .slice(0, 3)
      .filter(Boolean);
    return sample.join("").length >= 8 && sample.every((line) => sent.includes(line));
  });
}

/** All the text of an agent's requests. Later requests share the objects of earlier ones, and each is read once. */
export function sentText({ exchanges, blobs }: Pick<AgentEvidence, "exchanges" | "blobs">): string {
  if (!exchanges) return "";
  const reader = new ExchangeReader(exchanges, blobs);
  const values = new Set<unknown>(exchanges.calls.map((_, position) => reader.request(position)));
  for (const value of values) if (value instanceof Object) for (const inner of Object.values(value)) values.add(inner);
  const texts = [...values].filter((value) => typeof value === "string");
  // A tool's result is often JSON inside a string.
  return texts.flatMap((text) => (text.includes("\\") ? [text, text.replace(/\\(["\\])/g, "$1")] : text)).join("\n");
}

/** A program that leaves some of a file's lines in place has most likely read it, so the earlier content counts. */
export function observeEdits(
  observation: Observation,
  changes: readonly FileChange[],
  overwritten: string[],
  { snapshots }: ReplayContext,
): void {
  for (const { path, before, after } of changes) {
    if (before?.type !== "file" || after?.type !== "file" || before.hash === after.hash || overwritten.includes(path))
      continue;
    const [old, current] = [snapshots.contentOf(before.hash), snapshots.contentOf(after.hash)];
    const kept = current && new Set(trimmedLines(current.toString()));
    const isEdited =
      !old ||
      !kept ||
      current.subarray(0, old.length).equals(old) ||
      trimmedLines(old.toString()).some((line) => /\w/.test(line) && kept.has(line));
    if (isEdited) observation.found(path, contentKey(before));
  }
}

function trimmedLines(text: string): string[] {
  return text.split("\n").map((line) => line.trim());
}
