import { isUtf8 } from "node:buffer";
import { asBuffer } from "../../core/bytes.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { type Json, MAX_DEPTH, nestsTooDeep, splitAtStrings } from "../../core/json.ts";
import { memoizedOnce } from "../../core/memo.ts";

export const MAX_BODY_BYTES = 256 * 1024 * 1024;

const LEAVE_ALONE = "to leave its host untaped, list it under http.passthrough in the config";

export function bodyTooLarge(): FlowtapeError {
  return new FlowtapeError("body_too_large", "its body is over 256 MB, the most that a tape holds", LEAVE_ALONE);
}

export function bodyTooDeep(): FlowtapeError {
  const problem = `its JSON nests past ${MAX_DEPTH} levels, the most that a tape holds`;
  return new FlowtapeError("body_too_deep", problem, LEAVE_ALONE);
}

/** The text of a body that is text. */
export function textOf(body: string | Uint8Array): string | undefined {
  if (typeof body === "string") return body.includes("\0") ? undefined : body;
  return isUtf8(body) && !body.includes(0) ? asBuffer(body).toString() : undefined;
}

/**
 * Reads a request's body. It stops just past `MAX_BODY_BYTES` and returns what it has, which the size check then
 * refuses.
 */
export async function collect(source: AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>) {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const piece of source) {
    const chunk = typeof piece === "string" ? Buffer.from(piece) : piece;
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_BODY_BYTES) break;
  }
  return Buffer.concat(chunks);
}

export function looksLikeJson(text: string): boolean {
  return /^\s*[[{]/.test(text);
}

/** The object or array that a text holds. Undefined too when it nests too deep. */
export function jsonOf(text: string): Json | undefined {
  if (!looksLikeJson(text) || nestsTooDeep(text)) return undefined;
  return orNothing(() => JSON.parse(text));
}

/** As `jsonOf`, but undefined when a number would lose digits: two 64-bit ids must not come out equal. */
export function parseExactJson(text: string): Json | undefined {
  const value = jsonOf(text);
  return value !== undefined && isExact(value, text) ? value : undefined;
}

/** Whether `value`, which was parsed from `source`, has every number as it was written. */
export function isExact(value: Json, source: string | Uint8Array): boolean {
  if (!holdsHugeNumber(value)) return true;
  const outsideStrings = splitAtStrings(textOf(source) ?? "")
    .filter((_, at) => at % 2 === 0)
    .join(" ");
  const numbers = outsideStrings.match(/[\d.eE+-]{5}[\d.eE+-]*/g) ?? [];
  const loses = (written: string) =>
    Math.abs(Number(written)) === Infinity || (/^-?\d+$/.test(written) && String(Number(written)) !== written);
  return !numbers.some(loses);
}

function holdsHugeNumber(value: Json): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === "object" && value !== null && Object.values(value).some(holdsHugeNumber);
}

const jsonOfBytes = memoizedOnce((bytes: Uint8Array) => jsonOf(textOf(bytes) ?? ""));

/** Several steps of a recording read one body in turn. They share the result, so it must not be changed. */
export function jsonOfBody(body: string | Uint8Array): Json | undefined {
  return typeof body === "string" ? jsonOf(body) : jsonOfBytes(body);
}
