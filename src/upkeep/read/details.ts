import { groupBy } from "../../core/lists.ts";
import type { ExchangeDescription } from "../../http/exchanges.ts";
import { KINDS } from "../../replay/depends/dependencies.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { finalAttempt, instructionsOf } from "../../tape/contents.ts";
import type { Attempt, Tape, UnkeptChange } from "../../tape/format.ts";
import type { GitRecord } from "../../tape/git-record.ts";
import { ABSENT, type Dependency, type Observed, observedFiles, observedPieces, PRESENT } from "../../tape/observed.ts";
import { type Call, callsOf } from "./conversation.ts";
import { fileDiff } from "./file-diff.ts";
import { costOf, exchangesOf, transcriptOf } from "./snapshot.ts";

/** A tape with its blobs read: diffs, transcripts and assembled replies. */
export interface TapeDetails extends ReturnType<typeof tapeFacts> {
  /** Absent for a tape with no observations. */
  dependencies?: string[];
  attempts: AttemptDetails[];
}

export interface AttemptDetails extends ReturnType<typeof attemptDetails> {
  /** The tasks that were called inside it. */
  tasks: TapeDetails[];
}

/** Throws a `FlowtapeError` when a transcript or an exchange cannot be read. */
export function detailsOf(tape: Tape, blobs: BlobSource): TapeDetails {
  const attempts = tape.attempts.map((attempt) => ({
    ...attemptDetails(attempt, blobs),
    tasks: (attempt.tasks ?? []).map((nested) => detailsOf(nested, blobs)),
  }));
  return { ...tapeFacts(tape), dependencies: tape.observed && dependenciesOf(tape.observed, blobs), attempts };
}

/** What `show` and the viewer tell of a tape without reading a blob. */
export function tapeFacts(tape: Tape) {
  const { key, kind, unit, type, fork, scope, fingerprint, recordedAt, imported, accepted, lineage } = tape;
  return {
    ...{ key, kind, unit, type, fork, scope, fingerprint, recordedAt, imported, accepted, lineage },
    instructions: instructionsOf(tape),
    params: tape.params.params,
    inputs: Object.keys(tape.inputs.files ?? {}),
    blindSpots: tape.blindSpots ?? [],
    costUsd: costOf(tape),
    agentVersion: finalAttempt(tape).agentVersion,
  };
}

/** The same for one of its attempts. */
export function attemptFacts(attempt: Attempt) {
  const { stop, reason, output, agent, model, message, corrections, hops, logs, saves, usage, durationMs } = attempt;
  return {
    ...{ stop, reason, output, agent, model, message, corrections, hops, logs, saves, usage, durationMs },
    unkept: unkeptLines(attempt),
    git: gitLines(attempt.git),
  };
}

function attemptDetails(attempt: Attempt, blobs: BlobSource) {
  return {
    ...attemptFacts(attempt),
    files: (attempt.files ?? [])
      .map((change) => fileDiff(change, blobs))
      .map(({ path, change, patch, note = "" }) => ({ path, change, diff: patch ?? note })),
    transcript: transcriptOf(attempt, blobs),
    exchanges: callsOf(exchangesOf(attempt, blobs)).map(exchangeDetails),
  };
}

/** What a task was seen to use, one line each. */
export function dependenciesOf(observed: Observed, blobs: BlobSource): string[] {
  const { listings = {}, variables = {}, settings = {}, unshared = [] } = observed;
  const code = [...groupBy(observedPieces(observed, blobs), ({ file }) => file)];
  const valueText = (value: string | boolean) => {
    if (typeof value === "string") return `=${value}`;
    return value ? ", set" : ", unset";
  };
  return [
    ...code.map(([file, used]) => `code ${file}: ${[...new Set(used.map(({ name }) => name))].join(", ")}`),
    ...Object.entries(observedFiles(observed, blobs)).map(
      ([path, state]) => `file ${path}${state === ABSENT || state === PRESENT ? `, ${state}` : ""}`,
    ),
    ...unshared.filter((name) => !/^(list|env):/.test(name)).map((path) => `file ${path}, which git ignores`),
    ...(observed.searches ?? []).map(({ pattern, globs }) => `search for /${pattern}/ in ${globs.join(", ")}`),
    ...Object.keys(observed.earlier ?? {}).map((name) => `earlier in the run: ${name}`),
    ...Object.keys(listings).map((glob) => `listing ${glob}`),
    ...Object.entries(variables).map(([name, value]) => `variable ${name}${valueText(value)}`),
    ...(observed.dependencies ?? []).map(dependencyLine),
    ...(observed.workspace ? ["every tracked file"] : []),
    ...Object.entries(settings).flatMap(([name, value]) =>
      value === null ? [] : `setting ${name}: ${JSON.stringify(value)}`,
    ),
  ];
}

/** Of all states, only a package's version can be read. The others are hashes. */
function dependencyLine(dependency: Dependency): string {
  const label = KINDS[dependency.kind].label(dependency);
  return dependency.kind === "package" ? `${label} ${dependency.state}` : label;
}

const WHY_UNKEPT: Record<UnkeptChange["why"], string> = {
  ignored: "git ignores it",
  untraced: "its change could not be traced to this task",
  unstorable: "a tape cannot hold it",
  outside: "it lies outside the workspace",
};

/** The changes that a replay does not bring back, one line each. */
export function unkeptLines({ unkept = [] }: Partial<Attempt>): string[] {
  return unkept.map(({ path, why }) => `${path}: ${WHY_UNKEPT[why]}`);
}

/** What an attempt did in git, one line each. */
function gitLines(record: GitRecord = {}): string[] {
  const { commits = [], refs = [], checkedOut, staged = [], unstaged = [] } = record;
  const short = (ref: string) => ref.replace(/^refs\/\w+\//, "");
  const paths = (files: { path: string }[]) => files.map(({ path }) => path).join(", ");
  const refLines = refs.map(({ name, to, isNew }) => {
    let verb = isNew ? "made" : "moved";
    if (to === null) verb = "deleted";
    if (name === "HEAD") return commits.length === 0 && `${verb} HEAD`;
    return `${verb} the ${name.startsWith("refs/tags/") ? "tag" : "branch"} ${short(name)}`;
  });
  return [
    ...commits.map(
      ({ message, author, files }) => `committed "${message.trim()}" as ${author.name}: ${paths(files) || "no file"}`,
    ),
    ...refLines,
    checkedOut && `checked out ${short(checkedOut.branch ?? "a commit")}`,
    staged.length > 0 && `staged ${paths(staged)}`,
    unstaged.length > 0 && commits.length === 0 && `unstaged ${unstaged.join(", ")}`,
  ].filter((line) => typeof line === "string");
}

/** A reply that is no model's comes with the start of its body. */
function exchangeDetails({ exchange, description }: Call): ExchangeDescription & { body?: string } {
  const body = Buffer.from(exchange.response?.body.subarray(0, 4000) ?? []);
  const isShown = description.messages.length === 0 && body.length > 0 && !body.includes(0);
  return isShown ? { ...description, body: body.toString() } : description;
}

/** Where a tape came from, as `show` and the viewer list it. */
export function originOf(tape: ReturnType<typeof tapeFacts>) {
  const { scope, fork, agentVersion, fingerprint, imported, lineage, accepted = [] } = tape;
  const short = (hash: string | null | undefined) => hash?.slice(0, 12);
  const day = (date: string) => date.slice(0, 10);
  const facts = {
    Test: scope,
    Fork: fork,
    "Agent version": agentVersion,
    Fingerprint: short(fingerprint),
    Imported: imported && `from ${imported.run}, on ${day(imported.date)}`,
    Run: lineage && `${lineage.run}, on ${day(lineage.date)}`,
    Commit: short(lineage?.commit),
    "Answered by": [lineage?.agent, lineage?.model].filter(Boolean).join(" · "),
    Content: short(lineage?.hash),
    Replaced: short(lineage?.replaced),
    Accepted: accepted.map(({ date, reason }) => `${day(date)}: ${reason}`).join("; "),
  };
  return Object.entries(facts).filter(([, value]) => value);
}
