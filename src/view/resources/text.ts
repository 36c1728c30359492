import { FlowtapeError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { sha256 } from "../../core/hash.ts";
import { isObject } from "../../core/json.ts";
import { clip } from "../../core/text.ts";
import { asText, asYaml } from "../../upkeep/read/value-text.ts";
import type { Field, Problem } from "../protocol.ts";

const LONGEST_FIELD = 128 * 1024;
const END_CHARACTERS = 1500;
const END_LINES = 15;

/** Leaves out the middle of a long text, which the page can ask for separately. */
export function field(text: string): Field {
  const bytes = Buffer.byteLength(text);
  if (bytes <= LONGEST_FIELD) return text;
  const start = text.slice(0, END_CHARACTERS).split("\n").slice(0, END_LINES);
  const end = text.slice(-END_CHARACTERS).split("\n").slice(-END_LINES);
  // The start and the end are cut at character boundaries.
  return {
    start: start.join("\n").replace(/\p{Surrogate}$/u, ""),
    end: end.join("\n").replace(/^\p{Surrogate}/u, ""),
    bytes,
    ...onRequest(text, () => text),
  };
}

/**
 * A part of an answer that is made only when the page asks for it. `answerAt` completes the address. It holds the hash
 * of the content, so that an old address never leads to another text after a new recording.
 */
export function onRequest(content: string | Uint8Array, load: () => Field) {
  return { address: sha256(content), load };
}

/** Undefined for a value that is absent or an empty object. */
export function yamlField(value: unknown): Field | undefined {
  const isEmpty = value === undefined || (isObject(value) && Object.keys(value).length === 0);
  return isEmpty ? undefined : field(asYaml(value));
}

/** A string as it is, and anything else as YAML. */
export function valueView(value: unknown) {
  return value === undefined ? undefined : { text: field(asText(value)), isData: typeof value !== "string" };
}

export function gistOf(text: string): string {
  return clip(/\S.*/.exec(text)?.[0] ?? "", 160);
}

/** Returns an error as a `Problem`, so that one damaged part of a tape does not hide the rest. */
export function orProblem<T>(read: () => T): T | Problem {
  const value = orError(read);
  return value instanceof FlowtapeError ? { problem: value.message } : value;
}

export function inOneLine(value: unknown): string {
  if (!isObject(value)) return typeof value === "string" ? value : JSON.stringify(value);
  return Object.entries(value)
    .map(([name, item]) => `${name}: ${inOneLine(item)}`)
    .join(", ");
}

const LONGEST_REMARK = 4000;

export function remark(text: string | null | undefined): string | undefined {
  return text ? clip(text, LONGEST_REMARK) : undefined;
}
