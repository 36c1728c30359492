import type { Change } from "../../core/diff/diff.ts";
import { renderDifference } from "../../core/diff/diff-text.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { sha256 } from "../../core/hash.ts";
import { isObject } from "../../core/json.ts";
import { clip } from "../../core/text.ts";
import { asText, asYaml } from "../../upkeep/read/value-text.ts";
import { address } from "../address.ts";
import type { Field, Problem, Reason, Value } from "../model.ts";

const LONGEST_FIELD = 128 * 1024;
const END_CHARACTERS = 1500;
const END_LINES = 15;

/**
 * Makes the text fields of one answer. It leaves out the middle of a long text, which the page can request separately.
 */
export class Fields {
  readonly #of: string;
  /** The full texts, by content hash, so that an old address never leads to a different text after a new recording. */
  readonly held = new Map<string, () => string>();
  /** The addresses at which the held texts are offered. */
  readonly offered = new Set<string>();

  /** `of` is the address of the answer that these fields belong to. */
  constructor(of: string) {
    this.#of = of;
  }

  text(text: string): Field {
    const bytes = Buffer.byteLength(text);
    if (bytes <= LONGEST_FIELD) return text;
    const start = text.slice(0, END_CHARACTERS).split("\n").slice(0, END_LINES);
    const end = text.slice(-END_CHARACTERS).split("\n").slice(-END_LINES);
    // The start and the end are cut at character boundaries.
    return {
      start: start.join("\n").replace(/\p{Surrogate}$/u, ""),
      end: end.join("\n").replace(/^\p{Surrogate}/u, ""),
      bytes,
      address: this.#offer("text", sha256(text), () => text),
    };
  }

  optional(text: string | undefined): Field | undefined {
    return text === undefined ? undefined : this.text(text);
  }

  /** Undefined for a value that is absent or an empty object. */
  data(value: unknown): Field | undefined {
    const isEmpty = value === undefined || (isObject(value) && Object.keys(value).length === 0);
    return isEmpty ? undefined : this.text(asYaml(value));
  }

  value(value: unknown): Value | undefined {
    if (value === undefined) return undefined;
    return { text: this.text(asText(value)), isData: typeof value !== "string" };
  }

  /** The address of a field that is made only when someone opens it. */
  later(content: Uint8Array, make: () => string): string {
    return this.#offer("body", sha256(content), make);
  }

  #offer(name: "text" | "body", hash: string, make: () => string): string {
    const at = address(name, { of: this.#of, hash: `${name}-${hash}` });
    this.held.set(`${name}-${hash}`, make);
    this.offered.add(at);
    return at;
  }
}

export function firstLine(text: string): string {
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
    .map(([name, field]) => `${name}: ${inOneLine(field)}`)
    .join(", ");
}

/** A scratch copy or a fork, as `makeTemporaryDirectory` names it, with the folder in it that stands for the project. */
const COPY_PATH =
  /(?:file:\/\/)?(?:[A-Z]:)?[\\/](?:[^\s'"`(\\/]+[\\/])*flowtape-(?:scratch|forks)-[0-9a-f]{6}-\d+-[0-9a-f]+[\\/](?:[^\n'"`\\/]+[\\/]|([^\s'"`)\\/]+))/g;

/** Makes the paths in a message start at the project's top, not in a copy. */
export function inProject(message: string): string {
  return message.includes("flowtape-") ? message.replace(COPY_PATH, (_, alone) => (alone ? "." : "")) : message;
}

const LONGEST_REMARK = 4000;

export function remark(text: string | null | undefined): string | undefined {
  return text ? clip(inProject(text), LONGEST_REMARK) : undefined;
}

export function reasonOf(difference: Change, fields: Fields): Reason {
  const { title, removed, added } = renderDifference(difference);
  const patch = [removed?.replace(/^/gm, "-"), added?.replace(/^/gm, "+")].filter(Boolean).join("\n");
  return { title, patch: patch ? fields.text(patch) : undefined };
}
