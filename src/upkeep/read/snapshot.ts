import { basename, join } from "node:path";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { lazy } from "../../core/memo.ts";
import type { TranscriptEvent } from "../../core/types/transcript.ts";
import { decodeValue } from "../../fingerprint/values.ts";
import type { Exchange } from "../../http/exchange.ts";
import { readExchanges } from "../../http/play/exchange-reader.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { readTranscript, tapeUsage, withInner } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import { type Attempt, type Tape, tapeSchema } from "../../tape/format.ts";
import { SCOPES_DIRECTORY } from "../../tape/names.ts";
import { parseStored } from "../../tape/stored-json.ts";
import { commitOf, gitBytes, gitPaths } from "../../workspace/git.ts";
import { byRepository, type DeckGroup, pathsByDeck } from "../decks.ts";

/** A deck's tapes at one moment, by id. */
export interface Snapshot {
  tapes: Map<string, Tape | FlowtapeError>;
  blobs: BlobSource;
}

export function snapshotOf(deck: Deck): Snapshot {
  const tapes: Snapshot["tapes"] = new Map();
  for (const id of deck.ids()) {
    const tape = deck.tryRead(id);
    if (tape) tapes.set(id, tape);
  }
  return { tapes, blobs: deck.blobs };
}

const TAPE_PATH = new RegExp(`^((?:${SCOPES_DIRECTORY}/[^/]+/)?[^/.][^/]*/[^/.][^/]*)\\.json$`);

export function requireCommit(directory: string, revision: string): string {
  const commit = commitOf(directory, revision);
  if (commit) return commit;
  throw new UsageError(
    "bad_revision",
    `${revision} is not a commit of the repository that holds ${shownPath(directory)}`,
    "see the commits: git log --oneline",
  );
}

/** The files under `directory` in a commit, by their path from there. */
export function filesAt(directory: string, commit: string): Map<string, { mode: string; id: string }> {
  const files = new Map();
  for (const row of gitPaths(directory, "ls-tree", "-r", "-z", commit) ?? []) {
    const [, mode, id, path] = /^(\d+) blob (\w+)\t(.*)$/s.exec(row) ?? [];
    if (path) files.set(path, { mode, id });
  }
  return files;
}

export interface CommittedSnapshot extends Snapshot {
  commit: string;
}

/** These decks as a git revision has them. One is empty where the revision has no such deck. */
export function snapshotsAt(decks: readonly Deck[], revision: string): Map<Deck, CommittedSnapshot> {
  return new Map(byRepository(decks).flatMap((group) => snapshotsOfGroup(group, revision)));
}

function snapshotsOfGroup(group: DeckGroup, revision: string): [Deck, CommittedSnapshot][] {
  const commit = requireCommit(group.holder, revision);
  const files = filesAt(group.holder, commit);
  const paths = pathsByDeck(group, files.keys());
  const listed = [...group.decks].map(([way, deck]) => {
    const objects = new Map(paths.get(deck)?.map((path) => [path, files.get(way + path)?.id as string]));
    const isTape = (path: string) => TAPE_PATH.test(path) && !objects.has(`${path.split("/")[0]}/.gitattributes`);
    return { deck, objects, tapes: [...objects].filter(([path]) => isTape(path)) };
  });
  const read = (entries: [path: string, id: string][]) =>
    readObjects(
      group.holder,
      entries.map(([, id]) => id),
    );
  const contents = read(listed.flatMap(({ tapes }) => tapes));
  const isGone = (deck: Deck, path: string) => path.startsWith("_blobs/") && !deck.blobs.has(basename(path));
  const goneBlobs = lazy(() =>
    read(listed.flatMap(({ deck, objects }) => [...objects].filter(([path]) => isGone(deck, path)))),
  );

  return listed.map(({ deck, objects, tapes }) => {
    const { directory } = deck;
    const get = (hash: string): Buffer => {
      // Content never changes under its hash, and today's copy needs no git and is no LFS pointer.
      if (deck.blobs.has(hash)) return deck.blobs.get(hash);
      const path = `_blobs/${hash.slice(0, 2)}/${hash}`;
      const id = objects.get(path);
      const stored = id && goneBlobs().get(id);
      if (stored && sha256(stored) === hash) return stored;
      const content = id && gitBytes(directory, ["cat-file", "--filters", `${commit}:./${path}`]);
      if (content) return content;
      throw new FlowtapeError("missing_blob", `the blob ${hash} is not in ${revision}`);
    };
    const parse = (path: string, id: string) =>
      orError(() => parseStored(contents.get(id) as Buffer, join(directory, path), tapeSchema));
    const parsed = new Map(tapes.map(([path, id]) => [path.slice(0, -5), parse(path, id)]));
    return [deck, { commit, tapes: parsed, blobs: { get } }];
  });
}

function readObjects(directory: string, objects: string[]): Map<string, Buffer> {
  const output =
    gitBytes(directory, ["cat-file", "--batch"], objects.map((object) => `${object}\n`).join("")) ?? Buffer.alloc(0);
  let at = 0;
  const contents = objects.map((id) => {
    const start = output.indexOf("\n", at) + 1;
    const size = Number(output.toString("latin1", at, start).split(" ")[2] ?? 0);
    at = start + size + 1;
    return [id, output.subarray(start, start + size)] as const;
  });
  return new Map(contents);
}

/** The key of a tape, as far as its file name tells when it cannot be read. */
export function keyOf(id: string, tape: Tape | FlowtapeError | undefined): string {
  return tape === undefined || tape instanceof FlowtapeError ? id.slice(id.lastIndexOf("/") + 1) : tape.key;
}

/** Its key, and those of the tasks that ran inside it. */
export function keysOn(id: string, tape: Tape | FlowtapeError): string[] {
  return tape instanceof FlowtapeError ? [keyOf(id, tape)] : withInner(tape).map(({ key }) => key);
}

export function costOf(tape: Tape | undefined): number | null {
  return (tape && tapeUsage(tape)?.costUsd) ?? null;
}

export function transcriptOf({ transcript }: Partial<Attempt>, blobs: BlobSource): TranscriptEvent[] {
  return transcript === undefined ? [] : readTranscript(transcript, blobs);
}

export function exchangesOf({ exchanges }: Partial<Attempt>, blobs: BlobSource): Exchange[] {
  return exchanges ? readExchanges(exchanges, blobs) : [];
}

/** Decodes all that a replay would, and gives each attempt's exchanges. Throws a `FlowtapeError` for a damaged part. */
export function decodeAttempts(tape: Tape, blobs: BlobSource): Exchange[][] {
  return attemptsIn(tape).map((attempt) => {
    decodeValue(attempt.output);
    transcriptOf(attempt, blobs);
    return exchangesOf(attempt, blobs);
  });
}

export function attemptsIn(tape: Tape): Attempt[] {
  return withInner(tape).flatMap(({ attempts }) => attempts);
}
