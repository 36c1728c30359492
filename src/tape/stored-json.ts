import { readFileSync } from "node:fs";
import type { z } from "zod";
import { causeOf, codeOf, FlowtapeError, messageOf } from "../core/errors.ts";
import { orNothing } from "../core/fallible.ts";
import { shownPath } from "../core/fs/paths.ts";
import { decodeText, parseJson } from "../core/fs/typed-file.ts";
import { isObject, MAX_DEPTH } from "../core/json.ts";
import { schemaProblems } from "../core/schema-problems.ts";
import { indent } from "../core/text.ts";
import { FINGERPRINT_VERSION } from "../core/types/fingerprint.ts";
import { gitDamage, restoreAdvice } from "./damage.ts";
import { FORMAT } from "./format.ts";
import { boundedFile, smallText } from "./stored-file.ts";

/**
 * The nesting limit of a stored file. It exceeds `MAX_DEPTH`, since type tags and the tape add levels around a value.
 */
const STORED_DEPTH = MAX_DEPTH * 3 + 64;

/** Below this many characters, zod checks a file sooner than it generates a parser's code. */
const WORTH_A_PARSER = 100_000;

const NEWEST_VERSIONS = Object.entries({ format: FORMAT, fingerprintVersion: FINGERPRINT_VERSION });

interface Advice {
  /** What an error proposes for a file that git cannot restore. */
  otherwise?: string;
  /** How to resolve a merge conflict in the file, where keeping one side would lose something. */
  onConflict?: string;
}

/** Reads and checks one of flowtape's own JSON files. Undefined when there is none. */
export function readStored<T>(path: string, schema: z.ZodType<T>, advice: Advice = {}): T | undefined {
  let content: Buffer | string;
  try {
    // Plain UTF-8 is read straight into text, so that a large tape's bytes are not held beside it.
    content = orNothing(() => smallText(path)) ?? readFileSync(boundedFile(path), "utf8");
    if (["\0", "\uFEFF", "\uFFFD"].some((sign) => content.includes(sign))) content = readFileSync(path);
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw corrupt(path, causeOf(error), advice.otherwise);
  }
  return parseStored(content, path, schema, advice);
}

/** Throws a `FlowtapeError` with the code `corrupt_tape` or `newer_format`, which names `path`. */
export function parseStored<T>(
  content: Buffer | string,
  path: string,
  schema: z.ZodType<T>,
  { otherwise, onConflict }: Advice = {},
): T {
  let value: unknown;
  try {
    value = parseJson(typeof content === "string" ? content : decodeText(content), STORED_DEPTH);
  } catch (error) {
    throw (
      gitDamage(content.toString(), "corrupt_tape", shownPath(path), otherwise, onConflict) ??
      corrupt(path, messageOf(error), otherwise)
    );
  }
  for (const [field, newest] of NEWEST_VERSIONS) {
    const version = isObject(value) ? value[field] : undefined;
    if (typeof version === "number" && version > newest) {
      throw new FlowtapeError(
        "newer_format",
        `${shownPath(path)} has ${field} ${version}, and this flowtape reads up to ${newest}`,
        "upgrade flowtape: npm install flowtape@latest",
      );
    }
  }
  const parsed = schema.safeParse(value, { jitless: content.length < WORTH_A_PARSER });
  if (parsed.success) return parsed.data;
  const problems = schemaProblems(schema, parsed.error).slice(0, 5);
  throw corrupt(path, `it does not fit the format\n${indent(problems.join("\n"))}`, otherwise, "correct it, ");
}

export function corrupt(path: string, cause: string, otherwise?: string, first = ""): FlowtapeError {
  return new FlowtapeError(
    "corrupt_tape",
    `${shownPath(path)} is corrupt: ${cause}`,
    `${first}${restoreAdvice(otherwise)}`,
  );
}
