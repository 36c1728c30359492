import { VOLATILE_KINDS, type VolatileKind } from "../../core/config/http-config.ts";
import { byLine, type Change, diffValues } from "../../core/diff/diff.ts";
import { describeDifferences } from "../../core/diff/diff-text.ts";
import { isObject } from "../../core/json.ts";
import { fitsRedacted } from "../../core/redact/marks.ts";
import { sharedStart } from "../../core/text.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import { adviceOnTelemetry } from "../telemetry.ts";
import type { RequestView } from "./request-view.ts";
import { propertyOrder } from "./variant.ts";
import { tagPatterns, type Volatile, VolatileKinds } from "./volatile-kinds.ts";

/** `header` is the name of a header that differs. */
export type RequestChange = Change & { header?: string };

const MOST_SHOWN = 3;
const METHOD = "the method";
const ADDRESS = "the URL";

export interface Explanation {
  lines: string[];
  /** Only a base URL or a generated value differs, so a setting mends the miss, and a new recording may not. */
  needsSetting: boolean;
  /** How it differs from the nearest request, if that went to the same address. */
  why?: Difference[];
}

/**
 * The lines that show how a request differs from the nearest recorded one. Both sides must be normalised and redacted.
 * The last says what to do: `remedy`, unless a new recording would miss in the same way.
 */
export function explainMiss(
  actual: RequestView,
  recorded: RequestView[],
  used: ReadonlySet<number>,
  { remedy, volatile = [] }: { remedy: string; volatile?: readonly Volatile[] },
): Explanation {
  const last = [adviceOnTelemetry(actual.url) ?? [], remedy].flat();
  const nearest = nearestRequest(actual, candidatesFor(actual, recorded, used), used);
  if (!nearest) return { lines: ["no exchanges are recorded for it", ...last], needsSetting: false };
  const { position, differences } = nearest;
  const onVolatile = adviceOnVolatile(recorded[position] as RequestView, actual, volatile);
  const lines = [`the nearest is exchange ${position + 1} of ${recorded.length}; - is as recorded, + is as sent now`];
  const [first] = differences;
  // Lining up long texts takes time, so it is done only for the differences that are shown.
  const narrowed = differences.flatMap((change, at) => (at < MOST_SHOWN ? byLine(change) : change));
  if (first) lines.push(...describeDifferences(narrowed, { most: MOST_SHOWN, quotes: false }).split("\n"));
  else if (volatile.length > 0)
    lines.push(
      "only volatile values differ, but they do not line up: a recorded one stands for two of today's, or the reverse",
    );
  if (differences.some(isOtherHost)) {
    const finding = differences.length > 1 ? "the address differs too" : "only the address differs";
    lines.push(
      `${finding}: if the client had another base URL when recording, as from OPENAI_BASE_URL, give it that one here too`,
    );
  }
  if (first && differences.every(({ header }) => header))
    lines.push(`if that header selects nothing, add "header:${first.header}" to http.ignore`);
  lines.push(...(onVolatile?.lines ?? []), ...(onVolatile?.isSure ? [] : last));
  const isOnlyBaseUrl = differences.length === 1 && differences.every(isOtherBaseUrl);
  if (onVolatile?.isSure || isOnlyBaseUrl) return { lines, needsSetting: true };
  const isEdit = first !== undefined && !differences.some(isElsewhere);
  return { lines, needsSetting: false, why: isEdit ? asDifferences(differences) : undefined };
}

export interface Nearest {
  position: number;
  differences: RequestChange[];
  distance: number;
}

/** The search ends early at a candidate whose differences are `isExpected`. */
export function nearestRequest(
  actual: RequestView,
  candidates: Iterable<[position: number, recorded: RequestView]>,
  used: ReadonlySet<number>,
  isExpected?: (differences: RequestChange[]) => boolean,
): Nearest | undefined {
  let nearest: Nearest | undefined;
  for (const [position, candidate] of candidates) {
    const differences = compareRequests(candidate, actual);
    const handicap = (differences.some(isElsewhere) ? 4 : 0) + (used.has(position) ? 0.75 : 0);
    const found = { position, differences, distance: differences.reduce((sum, one) => sum + weigh(one), handicap) };
    if (isExpected?.(differences)) return found;
    if (!nearest || found.distance < nearest.distance) nearest = found;
  }
  return nearest;
}

export function asDifferences(changes: RequestChange[]): Difference[] {
  return changes.flatMap(({ header, ...change }) => byLine(change)).map((change) => ({ part: "request", ...change }));
}

function isElsewhere({ path }: Change): boolean {
  return path === ADDRESS || path === METHOD;
}

/**
 * A request that goes on with a conversation is compared with those that were recorded at the same turn and are still to
 * come, if there are any. The turn before it is often nearer, and shows only that the conversation has grown.
 */
function candidatesFor(actual: RequestView, recorded: RequestView[], used: ReadonlySet<number>) {
  const turn = answersIn(actual);
  const all = [...recorded.entries()];
  const due = all.filter(([at, one]) => turn > 0 && !used.has(at) && one.url === actual.url && answersIn(one) === turn);
  return due.length > 0 ? due : all;
}

/** How often the model has spoken in the conversation that a request goes on with. */
export function answersIn({ json }: RequestView): number {
  const history = isObject(json) ? (json.messages ?? json.input ?? json.contents) : undefined;
  return Array.isArray(history) ? history.filter(isFromModel).length : 0;
}

function isFromModel(item: unknown): boolean {
  return isObject(item) && (item.role === "assistant" || item.role === "model" || /_call$/.test(String(item.type)));
}

const KIND_NAMES: Record<VolatileKind, string> = { uuid: "UUIDs", date: "dates", timestamp: "timestamps", id: "ids" };

/**
 * Undefined unless the two requests are equal but for kinds of value that are not volatile yet. A short word that looks
 * random may be an edit too, so that advice is not sure.
 */
function adviceOnVolatile(recorded: RequestView, actual: RequestView, volatile: readonly Volatile[]) {
  const differencesWith = (kinds: readonly Volatile[]) => {
    const { mask } = new VolatileKinds(kinds);
    return compareRequests(mask(recorded), mask(actual));
  };
  const patterns = differencesWith(VOLATILE_KINDS).flatMap(({ before, after }) =>
    typeof before === "string" && typeof after === "string" ? tagPatterns(before, after) : [],
  );
  const tags = [...new Set(patterns)].slice(0, MOST_SHOWN).map((pattern) => ({ pattern }));
  const all = [...VOLATILE_KINDS, ...tags];
  if (differencesWith(all).length > 0) return undefined;
  const needed = all.filter((kind) => differencesWith(all.filter((other) => other !== kind)).length > 0);
  if (needed.length === 0) return undefined;
  const names = new Set(needed.map((kind) => (typeof kind === "string" ? KIND_NAMES[kind] : "words that look random")));
  const entries = [...new Set([...volatile, ...needed])].map((kind) =>
    typeof kind === "string" ? `"${kind}"` : `{ pattern: ${JSON.stringify(kind.pattern)} }`,
  );
  const lines = [
    `only ${[...names].join(" and ")} differ; if they do in each run, a new recording will miss too`,
    `to match them, set in the config: http: { volatile: [${entries.join(", ")}] }`,
  ];
  return { lines, isSure: tags.length === 0 };
}

function isOtherHost({ path, before, after }: Change): boolean {
  const hostOf = (url: unknown) => /^\w+:\/\/[^/]*|^\$\w+/.exec(String(url))?.[0];
  return path === ADDRESS && hostOf(before) !== hostOf(after);
}

/** Whether two URLs name one endpoint at two hosts. A call to another service is a change to the code. */
function isOtherBaseUrl(change: Change): boolean {
  const endOf = (url: unknown) => String(url).split("/").at(-1);
  return isOtherHost(change) && endOf(change.before) === endOf(change.after);
}

function compareRequests(recorded: RequestView, actual: RequestView): RequestChange[] {
  const compare = (path: string, read: (request: RequestView) => unknown) =>
    diffValues(path, read(recorded), read(actual), { isEqual: fitsMark });
  const found = [
    ...compare(METHOD, ({ method }) => method),
    ...compare(ADDRESS, ({ url }) => url),
    ...Object.keys({ ...recorded.headers, ...actual.headers }).flatMap((header) =>
      compare(`the header ${header}`, ({ headers }) => headers?.[header]).map((change) => ({ ...change, header })),
    ),
    ...compare("", bodyOf).map((change) => ({ ...change, path: change.path || "the body" })),
  ];
  if (found.length > 0) return found;
  const [before, after] = [propertyOrder(recorded.json), propertyOrder(actual.json)];
  return Object.keys(before).flatMap((path) =>
    diffValues(`the order of ${path}`, before[path], after[path], { isEqual: fitsMark }),
  );
}

function fitsMark(recorded: unknown, actual: unknown): boolean {
  return typeof recorded === "string" && typeof actual === "string" && fitsRedacted(recorded, actual);
}

function bodyOf({ json, text, form, parts, blob }: RequestView): unknown {
  const fields = form ?? parts?.map(({ name, ...part }) => [name, part] as const);
  if (!fields) return json ?? text ?? (blob && `binary content ${blob}`);
  const byName = new Map<string, unknown[]>();
  for (const [name, value] of fields) byName.set(name, [...(byName.get(name) ?? []), value]);
  return Object.fromEntries([...byName].map(([name, values]) => [name, values.length > 1 ? values : values[0]]));
}

/** The size of a difference, from 0 to 1. Texts that share most of their start and end weigh less. */
function weigh({ before: recorded, after: actual }: Change): number {
  if (typeof recorded !== "string" || typeof actual !== "string") return 1;
  const start = sharedStart(recorded, actual);
  let end = 0;
  while (start + end < Math.min(recorded.length, actual.length) && recorded.at(-1 - end) === actual.at(-1 - end)) end++;
  return 1 - (start + end) / Math.max(recorded.length, actual.length);
}
