/**
 * The keys and URLs that a deck was recorded with. Every test file needs those before its first line, most with no deck
 * of their own, so they are read here without the schemas.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { orNothing } from "../core/fallible.ts";
import { decodeText, parseJson } from "../core/fs/typed-file.ts";
import { isObject } from "../core/json.ts";
import type { Amendment } from "./amendments.ts";
import type { DeckEnvironment, Manifest } from "./format.ts";
import { amendmentFile, amendmentSerials, MANIFEST_FILE } from "./names.ts";
import { boundedFile } from "./stored-file.ts";

export const VARIABLE_NAME = /^[A-Za-z]\w*$/;
export const HTTP_URL = /^https?:\/\//;

/** Undefined for a deck whose files do not give that much. Whatever opens the deck reports it. */
export function readEnvironment(deck: string): Pick<Manifest, "type" | "environment"> | undefined {
  const [manifest, ...amendments] = [MANIFEST_FILE, ...amendmentSerials(deck).map(amendmentFile)].map((name) =>
    orNothing(() => parseJson(decodeText(readFileSync(boundedFile(join(deck, name)))))),
  );
  if (!fits(manifest) || !amendments.every(fits)) return undefined;
  const changes = (amendments as Amendment[]).flatMap(({ environment }) => environment ?? []);
  if (!changes.every(({ dropped }) => Array.isArray(dropped))) return undefined;
  const { type, environment } = manifest as Manifest;
  return { type, environment: changes.reduce(changedEnvironment, environment) };
}

/** Whether a file's `environment`, if it has one, is safe to set. */
function fits(stored: unknown): boolean {
  if (!isObject(stored)) return false;
  if (stored.environment === undefined) return true;
  const { keys, urls } = Object(stored.environment);
  const areAll = (values: unknown[], pattern: RegExp) =>
    values.every((one) => typeof one === "string" && pattern.test(one));
  return (
    Array.isArray(keys) &&
    isObject(urls) &&
    areAll([...keys, ...Object.keys(urls)], VARIABLE_NAME) &&
    areAll(Object.values(urls), HTTP_URL)
  );
}

export function changedEnvironment(before: DeckEnvironment | undefined, change: NonNullable<Amendment["environment"]>) {
  const keys = (before?.keys ?? []).filter((name) => !change.dropped.includes(name));
  const urls = Object.entries(before?.urls ?? {}).filter(([name]) => !change.dropped.includes(name));
  return {
    keys: [...new Set([...keys, ...change.keys])].sort(),
    urls: { ...Object.fromEntries(urls), ...change.urls },
  };
}
