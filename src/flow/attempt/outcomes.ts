import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { isOutOfCapacity } from "../../agents/launch/failure.ts";
import type { Outcome, TaskBackend } from "../../context/task-backend.ts";
import type { Awaitable } from "../../core/awaitable.ts";
import { sleep } from "../../core/clock.ts";
import { FlowtapeError, messageOf } from "../../core/errors.ts";
import type { Stop } from "../../core/types/task-result.ts";
import type { Codec } from "../../fingerprint/codec.ts";
import { canonicalJson, decodeValue, encodeValue } from "../../fingerprint/values.ts";
import type { Attempt } from "../../tape/format.ts";
import type { Schema } from "../declare/options.ts";
import type { Refusal, Verdict } from "./check-output.ts";
import { declaredPart } from "./declared-part.ts";
import { restoreError, storeError } from "./stored-error.ts";

/** Long enough for `Date.now` to give another number. */
const CLOCK_TICK_MS = 2;

/** Turns what happened in an attempt into its record. */
export class Outcomes {
  readonly #codec: Codec;
  readonly #schema: Schema | undefined;
  readonly #storing: TaskBackend["fingerprints"];

  constructor(codec: Codec, schema: Schema | undefined, storing: TaskBackend["fingerprints"]) {
    this.#codec = codec;
    this.#schema = schema;
    this.#storing = storing;
  }

  failed(stop: Stop, reason: string, more: Partial<Attempt> = {}): Outcome {
    return { record: { stop, reason: this.#codec.text(reason), ...more } };
  }

  /** A failure that comes from this machine or this run and not from the task. It is neither retried nor taped. */
  untapeable(stop: Stop, cause: FlowtapeError): Outcome {
    return { ...this.failed(stop, cause.message, { retryable: false }), cause, untapeable: cause.message };
  }

  thrown(cause: unknown): Outcome {
    const error = storeError(cause, this.#codec);
    const stop = isOutOfCapacity(Object(cause).status, messageOf(cause)) ? "rate_limited" : "error";
    return { ...this.failed(stop, messageOf(cause) || error.name, { error }), cause };
  }

  #refused({ problems, failedChecks }: Refusal): Outcome {
    return this.failed("invalid_output", problems.join("\n"), { failedChecks });
  }

  /** `partialBecause` makes an accepted output `partial`. */
  async judged(verdict: Verdict, partialBecause?: string): Promise<Outcome> {
    if (!verdict.ok) return this.#refused(verdict);
    let record: Attempt = { stop: "completed" };
    if (partialBecause !== undefined) record = { stop: "partial", reason: this.#codec.text(partialBecause) };
    const { value } = verdict;
    if (this.#storing === "none") return { record, value };
    try {
      const { kept, parsed } = await this.#toStore(verdict.given, value);
      if (kept !== undefined) record.output = this.#codec.encode(kept, "output");
      return { record, value, parsed: parsed === undefined ? undefined : this.#codec.encode(parsed, "output") };
    } catch (error) {
      if (!(error instanceof FlowtapeError)) throw error;
      if (this.#storing === "optional") return { record, value, untapeable: error.message };
      return { ...this.failed("invalid_output", error.message, { retryable: false }), untapeable: error.message };
    }
  }

  /**
   * A replay parses what was stored, so that is the output as given, and an edited default or transform applies to it.
   * But if the schema gives another value each time, as a default of `Date.now` does, the parsed output is kept.
   */
  async #toStore(given: unknown, value: unknown): Promise<{ kept: unknown; parsed?: unknown }> {
    if (!this.#schema || given === value) return { kept: value };
    if (!(await this.#parsesTo(value, value))) return { kept: given };
    const raw = declaredPart(this.#schema, given);
    if (isDeepStrictEqual(raw, value)) return { kept: value };
    await sleep(CLOCK_TICK_MS);
    return (await this.#parsesTo(raw, value)) ? { kept: raw, parsed: value } : { kept: value };
  }

  /** Whether a replay of `stored` would give `value`. */
  async #parsesTo(stored: unknown, value: unknown): Promise<boolean> {
    const text = (item: unknown) => canonicalJson(encodeValue(item, "output"));
    try {
      const before = text(value);
      const again = await z.safeParseAsync(this.#schema as Schema, decodeValue(encodeValue(stored, "output")));
      return again.success && text(again.data) === before;
    } catch {
      return false;
    }
  }

  /** The outcome of a recorded output under today's checks. */
  played(record: Attempt, verdict: Verdict): Awaitable<Outcome> {
    if (!verdict.ok) return { record: { ...record, ...this.#refused(verdict).record } };
    const { given, value } = verdict;
    if (!this.#schema || isDeepStrictEqual(given, value)) return { record, value };
    return this.#parsesTo(value, value).then((isOutput) => ({
      record,
      value,
      parsed: isOutput ? this.#codec.encode(value, "output") : undefined,
    }));
  }

  /** What a recorded failure threw. Reading what the tape lacks of it throws, after `fail` is told. */
  causeOf({ error }: Attempt, key: string, fail: (message: string) => void): unknown {
    const lacks = (path: string): never => {
      const message = `${key}: the flow reads its error's ${path}, which a tape cannot hold\n  catch the error inside the task, and throw or return what the flow needs of it as plain data`;
      fail(message);
      throw new FlowtapeError("unstorable_value", message);
    };
    return error && restoreError(error, this.#codec, lacks);
  }
}
