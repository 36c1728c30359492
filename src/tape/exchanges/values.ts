/**
 * The notation in which a tape holds the JSON of a request or a reply. It is plain JSON, except for:
 *
 *   { "@lines": ["a", "b"] }   the string "a\nb", so that a changed line of a prompt is one line of a diff.
 *                              An entry may be a `@blob` of several lines
 *   { "@blob": hash }          a long string
 *   { "@json": hash }          a whole body that is too big or too deep for a tape
 *   { "@json": ["name hash"] } as an item of an array: one item for each entry (see `agent-parts.ts`)
 *   { "@same": … }             what an earlier request held (see `history.ts`)
 *
 * A key of the user's that looks like one of these gets one more `@`.
 */

import { FlowtapeError } from "../../core/errors.ts";
import { parseJson } from "../../core/fs/typed-file.ts";
import { isObject, type Json, type JsonObject, MAX_DEPTH } from "../../core/json.ts";
import { type BlobSink, type BlobSource, parseBlob } from "../blobs.ts";
import { RESTORE_ADVICE } from "../damage.ts";

const MARKER = /^@+(lines|blob|json|same)$/;
const SHORTEST_SPLIT = 60;
const LONGEST_TEXT = 256 * 1024;
const LONGEST_LINE = 32 * 1024;

export function corruptExchanges(problem: string): FlowtapeError {
  return new FlowtapeError("corrupt_tape", `the recorded exchanges are damaged: ${problem}`, RESTORE_ADVICE);
}

export function packKey(key: string): string {
  return key[0] === "@" && MARKER.test(key) ? `@${key}` : key;
}

export function unpackKey(key: string): string {
  if (key[0] !== "@" || !MARKER.test(key)) return key;
  if (key[1] !== "@") throw corruptExchanges(`"${key}" is out of place`);
  return key.slice(1);
}

/** `packText` may pack a string in a way of its own. */
export function packValue(
  value: Json,
  blobs: BlobSink,
  packText?: (text: string, blobs: BlobSink) => Json | undefined,
): Json {
  if (typeof value === "string") return packText?.(value, blobs) ?? packString(value, blobs);
  if (Array.isArray(value)) return value.map((item) => packValue(item, blobs, packText));
  if (!isObject(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [packKey(key), packValue(item, blobs, packText)]);
  return Object.fromEntries(entries);
}

function packString(text: string, blobs: BlobSink): Json {
  if (text.length < SHORTEST_SPLIT) return text;
  const lines = text.length > LONGEST_TEXT ? undefined : text.split("\n");
  const isLong = !lines || lines.some((line) => line.length > LONGEST_LINE);
  // A blob is UTF-8, which cannot hold half a surrogate pair, so such a string stays in the tape.
  if (isLong && !/\p{Surrogate}/u.test(text)) return { "@blob": blobs.put(text) };
  return lines && lines.length > 1 ? { "@lines": lines } : text;
}

/**
 * Reverses `packValue`. A value with no marker is returned as the same object, so that a large tape is not held twice.
 */
export function unpackValue(packed: unknown, blobs: BlobSource, depth = 0): Json {
  if (typeof packed !== "object" || packed === null) return packed as Json;
  if (depth > MAX_DEPTH) throw corruptExchanges(`a body nests past ${MAX_DEPTH} levels`);
  if (Array.isArray(packed)) {
    if (packed.some(isRunOfBlobs)) return packed.flatMap((item) => unpackItems(item, blobs, depth + 1));
    const items = packed.map((item) => unpackValue(item, blobs, depth + 1));
    return items.every((item, index) => item === packed[index]) ? packed : items;
  }
  const fields = packed as JsonObject;
  const { "@lines": lines, "@blob": text, "@json": json } = fields;
  if (Array.isArray(lines)) {
    const texts = lines.every(isText) ? lines : lines.map((line) => unpackValue(line, blobs, depth + 1));
    if (texts.every(isText)) return texts.join("\n");
  }
  if (typeof text === "string") return blobs.get(text).toString();
  if (typeof json === "string" && depth === 0) return jsonBlob(json, blobs);
  const keys = Object.keys(fields);
  const items = keys.map((key) => unpackValue(fields[key], blobs, depth + 1));
  if (keys.every((key, index) => unpackKey(key) === key && items[index] === fields[key])) return fields;
  return Object.fromEntries(keys.map((key, index) => [unpackKey(key), items[index] as Json]));
}

export const isText = (value: unknown) => typeof value === "string";

/** The items for which one packed item of an array stands. */
export function unpackItems(packed: unknown, blobs: BlobSource, depth: number): Json[] {
  if (!isRunOfBlobs(packed)) return [unpackValue(packed, blobs, depth)];
  return packed["@json"].map((entry) => jsonBlob(hashIn(entry), blobs));
}

export function isRunOfBlobs(packed: unknown): packed is { "@json": unknown[] } {
  return isObject(packed) && Array.isArray(packed["@json"]);
}

function hashIn(entry: unknown): string {
  return String(entry).slice(-64);
}

function jsonBlob(hash: string, blobs: BlobSource): Json {
  return parseBlob(hash, blobs, `JSON of at most ${MAX_DEPTH} levels`, parseJson) as Json;
}

export function isMarker(packed: Record<string, unknown>): boolean {
  return "@lines" in packed || "@blob" in packed || "@json" in packed;
}

/** Adds the blobs that a packed value names to `hashes`. */
export function blobsIn(packed: unknown, hashes: Set<string>): void {
  const pending = [packed];
  while (pending.length > 0) {
    const value = pending.pop();
    if (typeof value !== "object" || value === null) continue;
    if (isRunOfBlobs(value)) for (const entry of value["@json"]) hashes.add(hashIn(entry));
    for (const [key, item] of Object.entries(value)) {
      if (typeof item !== "string") pending.push(item);
      else if (key === "@blob" || key === "@json") hashes.add(item);
    }
  }
}
