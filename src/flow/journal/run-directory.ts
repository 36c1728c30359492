import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { realTimeout, timestamp } from "../../core/clock.ts";
import { codeOf, type FlowtapeError, writeFailure } from "../../core/errors.ts";
import { orError, orNothing, unlessError } from "../../core/fallible.ts";
import { isWritable, refusedWrite, writableOrPrivate } from "../../core/fs/access.ts";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { tryExclusiveLock } from "../../core/fs/lock.ts";
import { shownPath, toPosix } from "../../core/fs/paths.ts";
import { type Json, mapStrings, prettyJson } from "../../core/json.ts";
import { randomBytes } from "../../core/load/crypto.ts";
import { makeIgnoredDirectory } from "../../core/state.ts";
import type { RunEvent } from "../../core/types/events.ts";
import type { Codec } from "../../fingerprint/codec.ts";
import { FORMAT } from "../../tape/format.ts";
import { numbered, portableName, splitId } from "../../tape/names.ts";
import { type RunInfo, readRunInfo } from "./run-format.ts";

/** What a replay deletes when it reuses a run directory. Copies of replaced files, and the user's own files, stay. */
const REPLACEABLE = ["journal.jsonl", "outputs.jsonl", "inner-outputs.jsonl", "transcripts", "pipeline", "forks"];
const FLUSH_MS = 200;
const LARGEST_BATCH = 64 * 1024;

/** Makes `name` safe as a file name. A name that is safe already stays as it was typed. */
export function fileNameOf(name: string): string {
  const isSafe = /^\w[\w.-]{0,63}$/.test(name) && portableName(name.toLowerCase()) === name.toLowerCase();
  return isSafe ? name : portableName(name);
}

interface RunDirectoryOptions {
  runsDirectory: string;
  project: string;
  about: Pick<RunInfo, "flow" | "mode" | "deck" | "scripted">;
  commit: () => string | undefined;
  codec: Codec;
  /** A write has failed. */
  failed: (error: FlowtapeError) => void;
}

/** Where one run keeps its journal and what its tasks produced. It is made when something is first written. */
export class RunDirectory {
  readonly #options: RunDirectoryOptions;
  /** By file, the rows that wait to be written in one batch. */
  readonly #rows = new Map<string, string>();
  /** By file, the redactor's version when it was first given something. */
  readonly #versions = new Map<string, number>();
  #timer: NodeJS.Timeout | undefined;
  readonly #startedAt = timestamp();
  readonly #token = randomBytes(3).toString("hex");
  #claimed: { path: string; info: RunInfo; unlock?: () => void } | undefined;

  constructor(options: RunDirectoryOptions) {
    this.#options = options;
  }

  get exists(): boolean {
    return this.#claimed !== undefined;
  }

  get path(): string {
    this.#claimed ??= this.#claim();
    return this.#claimed.path;
  }

  get #stamp(): string {
    return `${this.#startedAt.replace(/[-:]|\.\d+/g, "")}-${this.#token}`;
  }

  /**
   * A run that can spend always gets a new directory. A replay or a stub run reuses the directory of the last such run,
   * unless that one is still running. It needs no right to write in the project.
   */
  #claim() {
    const { about, project, commit } = this.#options;
    const reuses = about.mode === "replay" || about.mode === "stub";
    const runsDirectory = reuses ? writableOrPrivate(this.#options.runsDirectory) : this.#options.runsDirectory;
    const name = fileNameOf(about.flow) + (reuses ? `-${about.mode}` : "");
    if (!existsSync(runsDirectory)) makeIgnoredDirectory(runsDirectory, { withParent: false });
    for (let count = 1; ; count++) {
      const path = join(runsDirectory, count === 1 ? name : `${name}-${count}`);
      try {
        const isNew = makeIfAbsent(path);
        if (!isNew && !(reuses && modeOf(path) === about.mode && isWritable(path))) continue;
        const unlock = reuses ? tryExclusiveLock(path, "running") : undefined;
        if (reuses && !unlock) continue;
        if (!isNew) for (const entry of REPLACEABLE) rmSync(join(path, entry), { recursive: true, force: true });
        makeIgnoredDirectory(path);
        const info: RunInfo = {
          format: FORMAT,
          id: `${name}-${this.#stamp}`,
          ...about,
          root: toPosix(relative(path, project)),
          commit: reuses ? null : (commit() ?? null),
          pid: process.pid,
          startedAt: this.#startedAt,
        };
        writeAtomically(join(path, "run.json"), prettyJson(info), { durable: false });
        return { path, info, unlock };
      } catch (error) {
        throw refusedWrite(path, error);
      }
    }
  }

  /** Makes the directory for copies of the files that a replay replaced. It is owner-only, since they are not redacted. */
  readonly displacedDirectory = (): string => {
    const directory = join(this.path, "displaced", this.#stamp);
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    return directory;
  };

  journal(event: RunEvent): void {
    const isLive = event.event === "task" && event.source === "live";
    const { redactor } = this.#options.codec;
    // An attempt's other texts were redacted for its tape.
    const redacted = <T>(attempts: T) =>
      mapStrings(attempts, (text, key) => (key === "model" ? redactor.text(text) : text));
    let row = "message" in event ? { ...event, message: redactor.text(event.message) } : event;
    if (row.event === "task" && isLive) row = { ...row, history: redacted(row.history) };
    if (row.event === "retry") row = { ...row, failed: redacted(row.failed) };
    this.#append("journal.jsonl", row);
    // A row about work that really ran must survive a kill.
    if (isLive || event.event === "attempt" || event.event === "retry") this.#flush(["journal.jsonl"]);
  }

  output(key: string, output: Json | undefined, parent?: string): void {
    const file = parent === undefined ? "outputs.jsonl" : "inner-outputs.jsonl";
    this.#append(file, { key, parent, output });
  }

  log(name: string, row: Json): void {
    this.#append(`pipeline/${stem(name, ".jsonl")}.jsonl`, this.#restored(row));
  }

  save(name: string, value: Json): void {
    this.#write(`pipeline/${stem(name, ".json")}.json`, prettyJson(this.#restored(value)));
  }

  forkDiff(name: string, diff: Uint8Array | string): void {
    this.#write(`forks/${fileNameOf(name)}.diff`, diff);
  }

  transcript(key: string, attempt: number, lines: string): void {
    const { family, call } = splitId(key);
    this.#write(`transcripts/${numbered(portableName(family), call)}.${attempt}.jsonl`, lines);
  }

  /** Writes how the run ended to `run.json`. A run that never made its directory writes nothing. */
  finish(end: Pick<RunInfo, "ok" | "haltedAt" | "error" | "costUsd" | "answers" | "value">): void {
    this.#flush();
    if (!this.#claimed) return;
    this.#hideLateSecrets();
    const { info, unlock, path } = this.#claimed;
    const ended = { ...info, finishedAt: timestamp(), ...this.#options.codec.redactor.json(end) };
    this.#reportingFailure(() => writeAtomically(join(path, "run.json"), prettyJson(ended), { durable: false }));
    unlock?.();
  }

  /** A later task may have revealed that something which is written here already is a secret. */
  #hideLateSecrets(): void {
    const { redactor } = this.#options.codec;
    for (const [name, version] of [...this.#versions]) {
      const text = version === redactor.version ? "" : orNothing(() => readFileSync(join(this.path, name), "latin1"));
      if (text && redactor.holdsKnown(text)) this.#write(name, Buffer.from(redactor.known(text), "latin1"));
    }
  }

  #restored(value: Json): Json {
    return mapStrings(value, this.#options.codec.places.restore);
  }

  #append(name: string, row: unknown): void {
    this.#noteVersion(name);
    const rows = `${this.#rows.get(name) ?? ""}${JSON.stringify(row)}\n`;
    this.#rows.set(name, rows);
    if (rows.length > LARGEST_BATCH) this.#flush([name]);
    this.#timer ??= realTimeout(() => {
      this.#timer = undefined;
      this.#flush();
    }, FLUSH_MS).unref();
  }

  #flush(names: Iterable<string> = this.#rows.keys()): void {
    for (const name of [...names]) {
      const rows = this.#rows.get(name);
      this.#rows.delete(name);
      if (rows) this.#write(name, rows, "a");
    }
  }

  #write(name: string, content: string | Uint8Array, flag = "w"): void {
    this.#noteVersion(name);
    this.#reportingFailure(() => {
      const path = join(this.path, name);
      mkdirSync(join(path, ".."), { recursive: true });
      writeFileSync(path, content, { flag });
    });
  }

  #noteVersion(name: string): void {
    if (!this.#versions.has(name)) this.#versions.set(name, this.#options.codec.redactor.version);
  }

  #reportingFailure(write: () => void): void {
    try {
      write();
    } catch (error) {
      this.#options.failed(writeFailure(shownPath(this.#claimed?.path ?? this.#options.runsDirectory), error));
    }
  }
}

function stem(name: string, ending: string): string {
  return fileNameOf(name.endsWith(ending) ? name.slice(0, -ending.length) : name);
}

function makeIfAbsent(directory: string): boolean {
  try {
    mkdirSync(directory);
    return true;
  } catch (error) {
    if (codeOf(error) === "EEXIST") return false;
    throw error;
  }
}

function modeOf(directory: string): string | undefined {
  return unlessError(orError(() => readRunInfo(directory)))?.mode;
}
