import { z } from "zod";
import type { Outcome, TaskBackend } from "../../context/task-backend.ts";
import { FlowtapeError, messageOf } from "../../core/errors.ts";
import type { Json } from "../../core/json.ts";
import type { Stop } from "../../core/types/task-result.ts";
import type { Codec } from "../../fingerprint/codec.ts";
import { canonicalJson, decodeValue, encodeValue } from "../../fingerprint/values.ts";
import type { Attempt } from "../../tape/format.ts";
import type { Schema } from "../declare/options.ts";
import type { Refusal, Verdict } from "./check-output.ts";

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

  thrown(thrown: unknown): Outcome {
    const { name, code, status } = Object(thrown) as Record<string, unknown>;
    const message = messageOf(thrown);
    const error: Attempt["error"] = {
      name: typeof name === "string" ? name : "Error",
      message: this.#codec.text(message),
    };
    if (typeof code === "string") error.code = this.#codec.text(code);
    else if (Number.isFinite(code)) error.code = code as number;
    return {
      ...this.failed(status === 429 ? "rate_limited" : "error", message || error.name, { error }),
      cause: thrown,
    };
  }

  refused({ problems, failedChecks }: Refusal): Outcome {
    return this.failed("invalid_output", problems.join("\n"), { failedChecks });
  }

  /** `partialBecause` makes an accepted output `partial`. */
  async judged(verdict: Verdict, partialBecause?: string): Promise<Outcome> {
    if (!verdict.ok) return this.refused(verdict);
    const record: Attempt =
      partialBecause === undefined
        ? { stop: "completed" }
        : { stop: "partial", reason: this.#codec.text(partialBecause) };
    const { value } = verdict;
    if (this.#storing === "none") return { record, value };
    try {
      const kept = (await this.#parsesToItself(verdict)) ? value : verdict.given;
      if (kept !== undefined) record.output = this.#codec.encode(kept, "output");
      return { record, value };
    } catch (error) {
      if (!(error instanceof FlowtapeError)) throw error;
      if (this.#storing === "optional") return { record, value, unfit: error.message };
      return { ...this.failed("invalid_output", error.message, { retryable: false }), unfit: error.message };
    }
  }

  /**
   * Whether parsing the parsed output again leaves it as it is. A replay parses what was stored, so the parsed output
   * can be stored only then. Otherwise a schema's transform would be applied twice.
   */
  async #parsesToItself({ given, value }: { given: unknown; value: unknown }): Promise<boolean> {
    if (!this.#schema || given === value) return true;
    const text = (item: unknown) => canonicalJson(encodeValue(item, "output"));
    try {
      const before = text(value);
      const again = await z.safeParseAsync(this.#schema, decodeValue(JSON.parse(before) as Json));
      return again.success && text(again.data) === before;
    } catch {
      return false;
    }
  }

  /** The error of a recorded failure, with its name, message and code. */
  causeOf({ error }: Attempt): Error | undefined {
    if (!error) return undefined;
    const BuiltIn = BUILT_IN_ERRORS.find((type) => type.name === error.name) ?? Error;
    const cause = new BuiltIn(this.#codec.places.restore(error.message));
    if (cause.name !== error.name) cause.name = error.name;
    return error.code === undefined ? cause : Object.assign(cause, { code: error.code });
  }
}

const BUILT_IN_ERRORS = [TypeError, RangeError, SyntaxError, ReferenceError, URIError];
