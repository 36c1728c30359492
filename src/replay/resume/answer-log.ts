/**
 * Each paid answer is appended to a file as it ends, and the file is deleted once its tape is stored. So a failure, a
 * limit or a kill loses no answer: the next recording finds the file, and plays from it.
 */

import { appendFileSync, chmodSync, mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { z } from "zod";
import type { RunContext } from "../../context/run-context.ts";
import { asBuffer } from "../../core/bytes.ts";
import { now, sleep, timestamp } from "../../core/clock.ts";
import { writeFailure } from "../../core/errors.ts";
import { orError, orNothing } from "../../core/fallible.ts";
import { entriesOf } from "../../core/fs/access.ts";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { groupBy } from "../../core/lists.ts";
import { randomUUID } from "../../core/load/crypto.ts";
import { getOrInsert } from "../../core/memo.ts";
import type { State } from "../../core/state.ts";
import type { PaidAnswers } from "../../http/traffic-contract.ts";
import { type BlobSource, MemoryBlobs } from "../../tape/blobs.ts";
import { exchangesSchema, type StoredExchanges } from "../../tape/exchanges/format.ts";
import { inSequence } from "../../tape/exchanges/parts.ts";
import type { Policy } from "../choose/policy.ts";

const lineSchema = z.union([
  z.object({ blob: z.base64() }),
  z.object({ task: z.string(), at: z.string(), exchange: exchangesSchema }),
]);
type Line = z.infer<typeof lineSchema>;

/** A multiple of 3, so that the base64 of the pieces adds up to that of the whole. */
const PIECE_BYTES = 3 * 2 ** 16;

/** Answers that were paid for and not stored. */
export interface LoggedAnswers {
  exchanges: StoredExchanges;
  blobs: BlobSource;
  recordedAt: string;
}

/** The start of the names of a tape's logs. `tape` is its deck's directory, joined with its id. */
function prefixOf(state: State, tape: string): string {
  return sha256(relative(state.directory, tape)).slice(0, 24);
}

/** Lets a tape's logs follow it to its new name. */
export function moveAnswerLogs(state: State, from: string, to: string): void {
  const directory = state.path("answers");
  const [old, current] = [prefixOf(state, from), prefixOf(state, to)];
  for (const name of entriesOf(directory))
    if (name.startsWith(old)) renameSync(join(directory, name), join(directory, name.replace(old, current)));
}

/** The answer logs of one run's deck. */
export class AnswerLogs {
  readonly #run: RunContext;
  readonly #policy: Policy;
  readonly #reuses: boolean;
  #hasOffered = false;
  readonly #logs = new Map<string, AnswerLog>();
  #names: string[] | undefined;
  /** The redactor's version at the last search of the logs. */
  #searchedAt: number | undefined;
  #searching: Promise<void> | undefined;
  readonly #closing = new AbortController();

  /** A run that plays no tape, or records `fromStart`, does not play what earlier runs have left, and deletes it as it stores tapes. */
  constructor(run: RunContext, policy: Policy, { fromStart = false }) {
    this.#run = run;
    this.#policy = policy;
    this.#reuses = policy.plays && !fromStart;
  }

  /** The log for the tape with this id. */
  of(id: string): AnswerLog {
    return getOrInsert(this.#logs, id, () => this.#open(id));
  }

  #open(id: string): AnswerLog {
    const { state, deck, say, remedies } = this.#run;
    const directory = state.path("answers");
    this.#names ??= entriesOf(directory).sort();
    const prefix = prefixOf(state, join(deck?.directory ?? "", id));
    const earlier = this.#names.filter((name) => name.startsWith(prefix)).map((name) => join(directory, name));
    if (earlier.length > 0 && !this.#policy.plays && !this.#hasOffered) {
      this.#hasOffered = true;
      say(
        `an unfinished recording left answers that this one pays for again\n  to reuse them, stop now and run: ${remedies.goOn()}`,
      );
    }
    const own = join(directory, `${prefix}-${now()}-${randomUUID()}.jsonl`);
    return new AnswerLog(this.#run, { earlier, own, reuses: this.#reuses, onAdded: () => this.#hideNewSecrets() });
  }

  /** Deletes the logs that this run has played from. True if there were any. */
  forgetPlayed(): boolean {
    const played = [...this.#logs.values()].filter((log) => log.wasPlayed);
    for (const log of played) log.remove();
    return played.length > 0;
  }

  /** An answer may reveal that a value in an earlier one is a secret. After a kill nobody would know, so it is hidden now. */
  #hideNewSecrets(): void {
    const { redactor } = this.#run.codec;
    this.#searchedAt ??= redactor.version;
    if (this.#searchedAt === redactor.version || this.#searching) return;
    this.#searchedAt = redactor.version;
    this.#searching = this.#search().then(() => {
      this.#searching = undefined;
      if (!this.#closing.signal.aborted) this.#hideNewSecrets();
    });
  }

  async #search(): Promise<void> {
    const began = now();
    for (const log of this.#logs.values()) if (log.holdsLearntSecret()) await log.redactAgain();
    // Each signed request teaches a secret, so the pause keeps searching to a tenth of the time.
    await sleep(10 * (now() - began), this.#closing.signal);
  }

  /** For the logs that stay: hides the secrets that became known only after an answer was written. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#searching;
    for (const log of this.#logs.values()) if (log.isWritten) await log.redactAgain();
  }
}

interface LogOptions {
  /** The paths of the logs that earlier runs have left, and of this run's. */
  earlier: string[];
  own: string;
  reuses: boolean;
  onAdded(): void;
}

/** The paid answers for one tape. Each `task` in it is the tape's own, named "", or one that is called inside it. */
export class AnswerLog {
  wasPlayed = false;
  readonly #run: RunContext;
  readonly #own: string;
  readonly #onAdded: () => void;
  readonly #reuses: boolean;
  readonly #blobs = new Set<string>();
  #earlier: string[];
  #read: ReturnType<typeof readLog>[] | undefined;
  #unwritten = "";
  #status: "new" | "written" | "broken" = "new";

  constructor(run: RunContext, { earlier, own, reuses, onAdded }: LogOptions) {
    this.#run = run;
    this.#earlier = earlier;
    this.#own = own;
    this.#onAdded = onAdded;
    this.#reuses = reuses;
  }

  get isWritten(): boolean {
    return this.#status !== "new";
  }

  /** What earlier runs paid for. */
  earlier(task: string): LoggedAnswers[] {
    this.#read ??= this.#reuses ? this.#earlier.map(readLog) : [];
    return this.#read.flatMap((tasks) => tasks.get(task) ?? []);
  }

  writer(task: string): PaidAnswers {
    return {
      put: (content) => {
        const hash = sha256(content);
        if (!this.#blobs.has(hash))
          this.#addBlob(typeof content === "string" ? Buffer.from(content) : asBuffer(content));
        this.#blobs.add(hash);
        return hash;
      },
      add: (exchange) => {
        this.#unwritten += `${JSON.stringify({ task, at: timestamp(), exchange } satisfies Line)}\n`;
        this.#flush();
        this.#onAdded();
      },
    };
  }

  /** A blob's line waits for that of its answer, so that both take one write. A large one is written in pieces. */
  #addBlob(bytes: Buffer): void {
    this.#unwritten += '{"blob":"';
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
      if (at > 0) this.#flush();
      this.#unwritten += bytes.toString("base64", at, at + PIECE_BYTES);
    }
    this.#unwritten += '"}\n';
    // The file must end in a whole line whenever it may be read back and rewritten.
    if (bytes.length > PIECE_BYTES) this.#flush();
  }

  #flush(): void {
    const text = this.#unwritten;
    this.#unwritten = "";
    if (this.#status === "broken") return;
    try {
      if (this.#status === "new") {
        this.#run.state.create();
        mkdirSync(dirname(this.#own), { recursive: true });
      }
      this.#status = "written";
      appendFileSync(this.#own, text, { mode: 0o600 });
    } catch (error) {
      this.#status = "broken";
      const cause = writeFailure(shownPath(dirname(this.#own)), error).message;
      this.#run.warn(`answers are not safe on disk until their tape is stored: ${cause}`);
    }
  }

  remove(): void {
    for (const path of this.#status === "new" ? this.#earlier : [...this.#earlier, this.#own])
      orNothing(() => rmSync(path));
    this.#earlier = [];
    this.#blobs.clear();
    this.#unwritten = "";
    this.#status = "new";
    this.wasPlayed = false;
  }

  /** A secret is found inside base64 too. */
  holdsLearntSecret(): boolean {
    const text = this.isWritten ? orNothing(() => readFileSync(this.#own, "latin1")) : undefined;
    return text !== undefined && this.#run.codec.redactor.holdsLearnt(text);
  }

  async redactAgain(): Promise<void> {
    const [{ readExchanges }, { storeExchanges }] = await Promise.all([
      import("../../http/play/exchange-reader.ts"),
      import("../../http/record/store.ts"),
    ]);
    // Its tape may have been stored meanwhile.
    if (!this.isWritten) return;
    const { redactor, places } = this.#run.codec;
    const lines: Line[] = [];
    const put = (content: Uint8Array | string) => {
      lines.push({ blob: Buffer.from(content).toString("base64") });
      return sha256(content);
    };
    orError(() => {
      for (const [task, { exchanges, blobs, recordedAt: at }] of readLog(this.#own)) {
        const exchange = storeExchanges(readExchanges(exchanges, blobs), { blobs: { put }, redactor, places });
        lines.push({ task, at, exchange });
      }
      writeAtomically(this.#own, lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
      chmodSync(this.#own, 0o600);
      this.#blobs.clear();
    });
  }
}

/** By task. A kill can cut the last line short, so reading stops at the first one that does not parse. */
function readLog(path: string): Map<string, LoggedAnswers> {
  const blobs = new MemoryBlobs();
  const answers: Extract<Line, { task: string }>[] = [];
  for (const text of (orNothing(() => readFileSync(path, "utf8")) ?? "").split("\n")) {
    const line = orNothing(() => lineSchema.parse(JSON.parse(text)));
    if (!line) break;
    if ("blob" in line) blobs.put(Buffer.from(line.blob, "base64"));
    else answers.push(line);
  }
  const tasks = new Map<string, LoggedAnswers>();
  for (const [task, lines] of groupBy(answers, (line) => line.task)) {
    const exchanges = inSequence(lines.map((line) => line.exchange)) as StoredExchanges;
    tasks.set(task, { recordedAt: lines[0]?.at ?? "", blobs, exchanges });
  }
  return tasks;
}
