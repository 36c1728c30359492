import { existsSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { orNothing } from "../core/fallible.ts";
import { sha256 } from "../core/hash.ts";
import type { Tape } from "./format.ts";

const PLAIN = /^[a-z0-9](?:[a-z0-9._-]{0,62}[a-z0-9_-])?$/;
const RESERVED = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)|^node_modules$/;

export const MANIFEST_FILE = "deck.json";
export const AMENDMENTS_DIRECTORY = "_amendments";
/** Not `.json`, so that a tool which takes every such file in a subfolder for a tape is not misled. */
const AMENDMENT_SUFFIX = ".amendment";
export const TRAFFIC_KIND = "_traffic";
export const SCOPES_DIRECTORY = "_tests";
/** Holds the decks of the runs that a run or a test starts. */
export const INNER_RUNS_DIRECTORY = "_runs";

/**
 * A short name for `text` that is distinct and valid on Windows and on disks that ignore case. A plain lower-case
 * text is its own name; any other gets a `+` and a hash, which no plain name holds.
 */
export function portableName(text: string): string {
  if (PLAIN.test(text) && !RESERVED.test(text)) return text;
  const words = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const slug = words.replace(/[^a-z0-9]+/g, "-").slice(0, 44);
  return `${slug.replace(/^-|-$/g, "") || "x"}+${sha256(JSON.stringify(text)).slice(0, 12)}`;
}

/** The calls of a run that share a key. */
interface Family {
  kind: string;
  /** The key of its first call. */
  key: string;
  scope?: string;
}

export function defaultKey(kind: string, unit: string | null): string {
  return unit === null ? kind : `${kind}-${unit}`;
}

export interface NamedTask {
  kind: string;
  key: string;
  fork?: string;
}

/**
 * The words by which a script or a case can name a task, the most exact first: its key, its key without `~n`, and its
 * kind. In a fork, each holds with the fork's name before it, and without.
 */
export function namesOfTask({ kind, key, fork }: NamedTask): string[] {
  const keys = [key, key.replace(/~\d+$/, "")];
  if (fork === undefined) return [...keys, kind];
  return [...keys, `${fork}/${kind}`, ...keys.map((one) => one.slice(fork.length + 1)), kind];
}

/** Numbers a key or an id: `review-alpha` for the first call, `review-alpha~2` for the second. */
export function numbered(first: string, call: number): string {
  return call === 1 ? first : `${first}~${call}`;
}

/** A tape's id is its path in the deck, without `.json`. This is the id of a family's first tape. */
export function familyId({ kind, key, scope }: Family): string {
  const id = `${portableName(kind)}/${portableName(key)}`;
  return scope === undefined ? id : `${scopeDirectory(scope)}/${id}`;
}

export function scopeDirectory(scope: string): string {
  return `${SCOPES_DIRECTORY}/${portableName(scope)}`;
}

export function trafficId(name: string): string {
  return `${TRAFFIC_KIND}/${portableName(name)}`;
}

const SERIAL = /^[1-9]\d*-[0-9a-f]{12}$/;

/**
 * A name for the next file of a series, such as `3-9f2c01ab77e0`. It sorts after `earlier`, and its hash of `content`
 * keeps it apart from the name that another git branch gives its own next file.
 */
export function nextSerial(earlier: readonly string[], content: string): string {
  const last = earlier.reduce((highest, serial) => Math.max(highest, Number.parseInt(serial, 10)), 0);
  return `${last + 1}-${sha256(content).slice(0, 12)}`;
}

/** The serials among `names`, in their order. */
export function sortedSerials(names: readonly string[]): string[] {
  const byNumber = (a: string, b: string) => Number.parseInt(a, 10) - Number.parseInt(b, 10);
  return names
    .filter((name) => SERIAL.test(name))
    .sort()
    .sort(byNumber);
}

/** The serials of a deck's amendments, in the order in which they apply. */
export function amendmentSerials(deck: string): string[] {
  const directory = join(deck, AMENDMENTS_DIRECTORY);
  const names = existsSync(`${directory}/`) ? (orNothing(() => readdirSync(directory)) ?? []) : [];
  return sortedSerials(names.map((name) => basename(name, AMENDMENT_SUFFIX)));
}

/** An amendment's path in its deck. */
export function amendmentFile(serial: string): string {
  return `${AMENDMENTS_DIRECTORY}/${serial}${AMENDMENT_SUFFIX}`;
}

/** The serial of a later part of a command's tape, whose key is `command~3-9f2c01ab77e0`. */
export function serialOf({ key, family }: Tape): string | undefined {
  return family !== undefined && key.startsWith(`${family}~`) ? key.slice(family.length + 1) : undefined;
}

export function splitId(id: string): { family: string; call: number } {
  const [, family = id, call = 1] = /^(.*)~([2-9]|[1-9]\d+)$/.exec(id) ?? [];
  return { family, call: Number(call) };
}

export function familyOf(tape: Tape): Family {
  return { kind: tape.kind, key: tape.family ?? defaultKey(tape.kind, tape.unit), scope: tape.scope };
}

/** Where a tape belongs; undefined when its key does not follow from its kind and unit. */
export function idOf(tape: Tape): string | undefined {
  if (tape.type === "traffic") {
    if (tape.family === undefined) return trafficId(tape.key);
    const serial = serialOf(tape) ?? "";
    return SERIAL.test(serial) ? `${trafficId(tape.family)}~${serial}` : undefined;
  }
  const family = familyOf(tape);
  const { call } = splitId(tape.key.slice(family.key.length));
  return tape.key === numbered(family.key, call) ? numbered(familyId(family), call) : undefined;
}
