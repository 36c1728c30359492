/** The one comparison of two recordings, which `diff`, `rerecord` and the viewer all show. */

import type { Change } from "../../core/diff/diff.ts";
import { orNothing } from "../../core/fallible.ts";
import { byCodeUnit } from "../../core/fs/paths.ts";
import { isObject, type Json, mapStrings } from "../../core/json.ts";
import { groupBy } from "../../core/lists.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import { differences, diffStored } from "../../fingerprint/compare.ts";
import { KINDS } from "../../replay/depends/dependencies.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { finalStates, instructionsOf, tapeChanges } from "../../tape/contents.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import { type GitRecord, gitOutline } from "../../tape/git-record.ts";
import { type Dependency, observedFiles, observedPieces, workspaceFiles } from "../../tape/observed.ts";
import { sameState } from "../../workspace/file-state.ts";
import { transcriptTurns, turnText } from "./conversation.ts";
import { lineUp, type TurnPair } from "./conversation-diff.ts";
import { unkeptLines } from "./details.ts";
import { outlineExchanges } from "./exchange-outline.ts";
import { describeState, type FileDiff, fileDiff } from "./file-diff.ts";
import { transcriptOf } from "./snapshot.ts";

/** With no `tape`, all of the other side is new or gone. */
export interface Recording {
  tape: Tape | undefined;
  blobs: BlobSource;
}

/** A part of the two recordings that differs. */
export interface Section {
  /** Such as `model`, `attempt 1: reason` or `inside count: output`. */
  name: string;
  /** The field of a `TapeDiff` that reports it. */
  group: "asked" | "outcome" | "details";
  before: Json | undefined;
  after: Json | undefined;
  changes: Change[];
}

/**
 * Compares everything but when and how fast a tape was recorded, and flowtape's own bookkeeping. A field that this does
 * not know is compared as it is stored. Throws a `FlowtapeError` when a blob cannot be read.
 */
export class RecordingComparison {
  readonly asked: Difference[];
  readonly sections: Section[] = [];
  /** A `remark` says that the file is no longer changed, or is now deleted. */
  readonly files: (FileDiff & { remark?: string })[] = [];
  /** `partsAt` is the first turn that is not the same in both. */
  readonly conversations: { name: string; partsAt: number; turns: TurnPair[]; repeats?: boolean }[] = [];
  /** The names of the parts that both hold, and that are the same. */
  readonly same: string[] = [];
  readonly #blobs: Pair<BlobSource>;
  /** A nested task's file is also its caller's, and is compared once. */
  readonly #comparedPaths = new Set<string>();

  constructor(before: Recording, after: Recording) {
    this.#blobs = [before.blobs, after.blobs];
    this.asked = before.tape && after.tape ? differences(before.tape, after.tape) : [];
    this.#tapes("", [before.tape, after.tape]);
  }

  #tapes(within: string, tapes: Pair<Tape | undefined>): void {
    const own = (group: Section["group"]) => (within === "" ? group : "details");
    const read = (reader: (tape: Tape, blobs: BlobSource) => Parts) =>
      this.#both(tapes, (tape, blobs) => (tape ? reader(tape, blobs) : {}));
    const asked = read(askedParts);
    this.#parts(within, asked, own(this.asked.length > 0 ? "asked" : "details"));
    this.#parts(within, read(outcomeParts), own("outcome"));
    this.#files(tapes);

    const [old = [], current = []] = tapes.map((tape) => tape?.attempts);
    const skipsPrompt = asked[0].instructions !== asked[1].instructions;
    this.#attempts(within, [old.at(-1) ?? {}, current.at(-1) ?? {}], skipsPrompt);
    for (let at = 0; at < Math.max(old.length, current.length) - 1; at++) {
      const name = `${within}attempt ${at + 1}: `;
      const pair = this.#both([old, current], (attempts) => attempts.slice(0, -1)[at]);
      const parts = this.#both(pair, (attempt) => (attempt ? earlierParts(attempt) : {}));
      this.#parts(name, parts);
      if (pair[0] && pair[1]) this.#attempts(name, [pair[0], pair[1]], skipsPrompt);
    }
    this.#parts(within, read(otherParts));
  }

  /** With `skipsPrompt` the first prompt is left out, as it repeats instructions whose difference is shown already. */
  #attempts(within: string, attempts: Pair<Partial<Attempt>>, skipsPrompt: boolean): void {
    // A text task's output is its final message, and is compared already.
    const isOutput = attempts.every(({ message, output }) => message === output);
    const parts = this.#both(attempts, (attempt) =>
      attemptParts(isOutput ? { ...attempt, message: undefined } : attempt),
    );
    this.#parts(within, parts);
    const transcripts = this.#both(attempts, (attempt, blobs) => {
      const events = transcriptOf(attempt, blobs);
      return transcriptTurns(skipsPrompt && events[0]?.type === "prompt" ? events.slice(1) : events).map(turnText);
    });
    const isTold = !this.#conversation(`${within}transcript`, transcripts);

    const traffic = this.#both(attempts, outlineExchanges);
    const areSame = PROTOCOLS.map(([protocol, name]) =>
      this.#conversation(within + name, [traffic[0][protocol], traffic[1][protocol]], isTold && protocol === "model"),
    );
    // Once the conversations have parted, every later request repeats their difference.
    const isAlike = areSame.every(Boolean);
    const listed = this.#both(traffic, ({ http, endings, requests }) => ({
      exchanges: http,
      calls: isAlike ? endings : [...new Map(endings.map((ending) => [JSON.stringify(ending), ending])).values()],
      requests: isAlike ? requests : undefined,
    }));
    this.#parts(within, listed);

    const nested = this.#both(
      attempts,
      ({ tasks = [] }) => new Map(tasks.map((task) => [`${task.kind} ${task.key}`, task])),
    );
    for (const [identity, old] of nested[0]) {
      const current = nested[1].get(identity);
      if (current) this.#tapes(`${within}inside ${old.key}: `, [old, current]);
    }
  }

  /** A file that only one recording changed is compared with the content from which that recording started. */
  #files(tapes: Pair<Tape | undefined>): void {
    const [oldEnds, ends] = this.#both(tapes, finalStates);
    const [oldStarts, starts] = this.#both(
      tapes,
      (tape) => new Map((tape ? tapeChanges(tape) : []).toReversed().map(({ path, before }) => [path, before])),
    );
    const blobs = { get: (hash: string) => orNothing(() => this.#blobs[1].get(hash)) ?? this.#blobs[0].get(hash) };
    for (const path of [...new Set([...oldEnds.keys(), ...ends.keys()])].sort(byCodeUnit)) {
      if (this.#comparedPaths.has(path)) continue;
      this.#comparedPaths.add(path);
      const before = (oldEnds.has(path) ? oldEnds : starts).get(path) ?? null;
      const after = (ends.has(path) ? ends : oldStarts).get(path) ?? null;
      const add = (remark?: string) => this.files.push({ ...fileDiff({ path, before, after }, blobs), remark });
      if (!ends.has(path)) add("it is no longer changed");
      else if (!oldEnds.has(path) || describeState(before) !== describeState(after) || !sameState(before, after)) {
        add(after ? undefined : "it is now deleted");
      } else this.same.push(path);
    }
  }

  /** Returns whether the two are the same. */
  #conversation(name: string, [before, after]: Pair<string[]>, repeats?: boolean): boolean {
    const turns = lineUp(before, after);
    const partsAt = turns.findIndex(({ isSame }) => !isSame) + 1;
    if (partsAt > 0) this.conversations.push({ name, partsAt, turns, repeats });
    else if (turns.length > 0) this.same.push(name);
    return partsAt === 0;
  }

  #parts(within: string, [old, current]: Pair<Parts>, group: Section["group"] = "details"): void {
    for (const part of new Set([...Object.keys(old), ...Object.keys(current)])) {
      const name = within + part;
      const [before, after] = [old[part], current[part]].map((value) =>
        part === "output" || part === "params" ? (value as Json) : unlessEmpty(value),
      );
      const changes = diffStored(name, before, after);
      if (changes.length > 0) this.sections.push({ name, group, before, after, changes });
      else if (after !== undefined && within === "") this.same.push(name);
    }
  }

  #both<From, To>([before, after]: Pair<From>, read: (side: From, blobs: BlobSource) => To): Pair<To> {
    return [read(before, this.#blobs[0]), read(after, this.#blobs[1])];
  }
}

const PROTOCOLS = [
  ["model", "model calls"],
  ["mcp", "MCP calls"],
  ["websocket", "WebSocket messages"],
] as const;

type Pair<Side> = [before: Side, after: Side];
/** Values to compare, by the name under which a difference is shown. */
type Parts = Record<string, unknown>;

function unlessEmpty(value: unknown): Json | undefined {
  const json = value === undefined ? undefined : JSON.parse(JSON.stringify(value));
  return (Array.isArray(json) || isObject(json)) && Object.keys(json).length === 0 ? undefined : json;
}

function askedParts(tape: Tape): Parts {
  const { instructions: _, ...definition } = tape.definition;
  const { params, ...besideParams } = tape.params;
  const sources = Object.entries(tape.sourceText ?? {}).map(([name, lines]) => [`source of ${name}`, lines.join("\n")]);
  return {
    instructions: instructionsOf(tape),
    definition,
    ...Object.fromEntries(sources),
    params,
    "asked with": besideParams,
    inputs: tape.inputs,
  };
}

function outcomeParts({ attempts }: Tape): Parts {
  const { reason, output } = attempts.at(-1) as Attempt;
  return { attempts: attempts.map(({ stop }) => stop).join(", "), reason, output };
}

/** What `outcomeParts` and the files' final states do not tell of an attempt before the last. */
function earlierParts({ reason, output, files = [] }: Attempt): Parts {
  return { reason, output, files: Object.fromEntries(files.map(({ path, after }) => [path, describeState(after)])) };
}

function attemptParts(attempt: Partial<Attempt>): Parts {
  const { stop, reason, output, files, transcript, exchanges, durationMs, noOutput, unkept, ...compared } = attempt;
  const { message, logs = [], saves = [], git, tasks = [], usage, captured, ...rest } = compared;
  const { costUsd: _, ...tokens } = usage ?? {};
  const inner = tasks.map(({ kind, key }) => `${key} (${kind})`);
  return {
    "final message": message,
    log: byName(logs.map(({ name, row }) => [name, row])),
    save: byName(saves.map(({ name, value }) => [name, value])),
    "changed, but not on the tape": unkeptLines(attempt).join("\n") || undefined,
    git: git && gitParts(git),
    "tasks inside it": inner.sort().join("\n") || undefined,
    ...rest,
    usage: tokens,
  };
}

function byName(entries: [string, Json][]): Record<string, Json[]> {
  const groups = [...groupBy(entries, ([name]) => name)];
  return Object.fromEntries(groups.map(([name, own]) => [name, own.map(([, value]) => value)]));
}

function gitParts(git: GitRecord): Parts {
  const { commits, refs, ...rest } = gitOutline(git);
  const authors = (git.commits ?? []).map(({ author }) => `${author.name} <${author.email}>`);
  return {
    commits: commits.map((commit, at) => ({ ...commit, author: authors[at] })),
    refs: refs.map((ref, at) => ({ ...ref, isNew: git.refs?.[at]?.isNew })),
    ...rest,
    unstaged: git.unstaged,
  };
}

function otherParts(tape: Tape, blobs: BlobSource): Parts {
  const { definition, params, inputs, sourceText, attempts, ...notCompared } = tape;
  const { format, fingerprint, fingerprintVersion, partHashes, recordedAt, ...notHashed } = notCompared;
  const { lineage, superseded, supersededCommits, order, workspaceHash, ...compared } = notHashed;
  const { observed, blindSpots, imported, accepted, kind, unit, key, type, ...rest } = compared;
  const { code, files, filesBlob, texts, dependencies, workspace, earlier, ...used } = observed ?? {};
  const pieces = observed ? observedPieces(observed, blobs) : [];
  return {
    task: { type, kind, unit, key },
    ...rest,
    "seen to use":
      observed &&
      withShortHashes({
        code: byName(pieces.map(({ file, name, hash, text }) => [`${file}: ${name}`, text ?? hash])),
        "whole files": code?.whole,
        files: Object.fromEntries(
          Object.entries(observedFiles(observed, blobs)).map(([path, state]) => [
            path,
            texts?.includes(state) ? blobs.get(state).toString() : state,
          ]),
        ),
        dependencies: dependencies && Object.fromEntries(dependencies.map(dependencyEntry)),
        "every tracked file": workspace && { because: workspace.because, ...workspaceFiles(workspace.files, blobs) },
        "what ran before it": earlier,
        ...used,
      }),
    "blind spots": blindSpots?.join("\n"),
    "imported from": imported?.run,
    "accepted edits": accepted?.map(({ reason }) => reason),
  };
}

/** Leaves out the parts that are empty, too. */
function withShortHashes(parts: Parts): Parts {
  const filled = Object.entries(parts).filter(([, part]) => unlessEmpty(part) !== undefined);
  return mapStrings(Object.fromEntries(filled), (text, key) =>
    key === undefined ? text : text.replace(/^([0-9a-f]{8})[0-9a-f]{8,}\b/, "version $1"),
  );
}

function dependencyEntry(dependency: Dependency): [label: string, state: string] {
  const { kind, from, state } = dependency;
  return [KINDS[kind].label(dependency), from ? `${state}, from ${from}` : state];
}
