import { readFileSync, type Stats } from "node:fs";
import { z } from "zod";
import { now } from "../core/clock.ts";
import { orNothing } from "../core/fallible.ts";
import { writeAtomically } from "../core/fs/atomic-write.ts";
import { onDemand } from "../core/load/on-demand.ts";
import { State } from "../core/state.ts";
import { hashSchema } from "../tape/blobs.ts";
import { signatureOf, TICK_MS } from "./disk.ts";
import { digestFile } from "./file-state.ts";

const msgpack = onDemand<typeof import("msgpackr")>("msgpackr");

/**
 * On a disk whose clock counts in hundredths or whole seconds, a file younger than this could be written again and keep its
 * times, so it is not cached.
 */
const SETTLING_MS = 2000;
/** Below this much hashing in a run, the cache file costs more to load than it saves. */
const WORTH_CACHING_BYTES = 4 << 20;

export function isSettled(stats: Stats): boolean {
  return now() - Math.max(stats.ctimeMs, stats.mtimeMs) > (hasFineClock(stats) ? 2 * TICK_MS : SETTLING_MS);
}

export function hasFineClock(stats: Stats): boolean {
  return stats.ctimeMs % 10 !== 0;
}

/** The hashes of files, with line ends as LF, remembered by each file's signature. Once saved, also across runs. */
export class HashCache {
  readonly #state: State;
  readonly #file: string;
  readonly #entries = new Map<string, [signature: string, hash: string]>();
  #hashedBytes = 0;
  #loaded = false;
  #changed = false;

  constructor(runsDirectory: string) {
    this.#state = new State(runsDirectory);
    this.#file = this.#state.path("hashes.msgpack");
  }

  hashOf(path: string, stats: Stats): string {
    const signature = signatureOf(stats);
    if (this.#entries.get(path)?.[0] !== signature) {
      // Opening a file costs about as much as hashing 8 KB.
      this.#hashedBytes += stats.size + 8192;
      if (!this.#loaded && this.#hashedBytes > WORTH_CACHING_BYTES) this.#load();
    }
    const [knownAs, known] = this.#entries.get(path) ?? [];
    if (known && knownAs === signature) return known;
    const { hash, lfHash = hash } = digestFile(path, stats.size);
    if (isSettled(stats)) {
      this.#entries.set(path, [signature, lfHash]);
      this.#changed = true;
    }
    return lfHash;
  }

  #load(): void {
    this.#loaded = true;
    const schema = z.array(z.tuple([z.string(), z.tuple([z.string(), hashSchema])]));
    try {
      const stored = new Map(z.compile(schema).parse(msgpack().unpack(readFileSync(this.#file))));
      this.#changed = [...this.#entries].some(([path, [signature]]) => stored.get(path)?.[0] !== signature);
      for (const [path, entry] of stored) if (!this.#entries.has(path)) this.#entries.set(path, entry);
    } catch {
      // An absent or damaged cache only means hashing again.
    }
  }

  /** A failure only costs the next run some time. */
  save(): void {
    if (!this.#loaded || !this.#changed) return;
    orNothing(() => {
      this.#state.create();
      writeAtomically(this.#file, msgpack().pack([...this.#entries].slice(-200_000)), { durable: false });
    });
  }
}
