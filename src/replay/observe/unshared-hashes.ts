import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { orNothing } from "../../core/fallible.ts";
import { sha256 } from "../../core/hash.ts";
import { agree } from "../../core/json.ts";
import { canonicalJson } from "../../fingerprint/values.ts";
import type { Tape } from "../../tape/format.ts";
import { makeIgnoredDirectory } from "../../workspace/workspace.ts";

const rowSchema = z.tuple([z.string(), z.record(z.string(), z.string())]);

/** By name: `$VARIABLE`, a file's path, `list:` and a glob, or `env:` and an agent. */
export type Unshared = Record<string, string>;

/**
 * The hashes of variables' values and of git-ignored files. They stay in the checkout that recorded a tape, because the
 * hash of a short value gives the value away, and because a clone has other values or none.
 */
export class UnsharedHashes {
  readonly #directory: string;
  readonly #writesNothing: boolean;
  #rows: Map<string, Unshared> | undefined;

  constructor(stateDirectory: string, { writesNothing = false } = {}) {
    this.#writesNothing = writesNothing;
    this.#directory = stateDirectory;
  }

  /** Undefined in a checkout that did not record the tape. */
  of(tape: Tape): Unshared | undefined {
    this.#rows ??= new Map(
      (orNothing(() => readFileSync(this.#file, "utf8")) ?? "").split("\n").flatMap((line) => {
        const row = orNothing(() => rowSchema.parse(JSON.parse(line)));
        return row ? [row] : [];
      }),
    );
    return this.#rows.get(idOf(tape));
  }

  /** If this fails, the tape's unshared dependencies are reported as unchecked, so nothing passes in silence. */
  keep(tape: Tape, hashes: Unshared): void {
    if (this.#writesNothing || agree(this.of(tape), hashes)) return;
    this.#rows?.set(idOf(tape), hashes);
    orNothing(() => {
      makeIgnoredDirectory(this.#directory);
      appendFileSync(this.#file, `\n${JSON.stringify([idOf(tape), hashes])}`, { mode: 0o600 });
    });
  }

  get #file(): string {
    return join(this.#directory, "observed.jsonl");
  }
}

/** Identifies one recording, whatever the tape has been renamed to. */
function idOf({ recordedAt, observed, attempts }: Tape): string {
  const { code, texts, ...read } = observed ?? {};
  return sha256(canonicalJson([recordedAt, JSON.parse(JSON.stringify(read)), attempts.at(-1)?.output ?? null])).slice(
    0,
    32,
  );
}
