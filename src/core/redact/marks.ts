/**
 * What stands in a tape where a secret was, and what that matches. `[REDACTED:label]` stands for a known secret, and
 * matches any value. `[REDACTED:name:digest]` stands for a value that was only guessed to be secret, from the name that
 * it was kept under, and matches that value alone. A password never gets a digest, since a reader of the tape could try
 * likely passwords against it.
 */

import { orNothing } from "../fallible.ts";
import { sha256 } from "../hash.ts";
import { scryptSync } from "../load/crypto.ts";
import { getOrInsert } from "../memo.ts";
import { endsInPassword, isPasswordName } from "./names.ts";

const DIGEST_LENGTH = 12;
const MARK = /\[REDACTED(?::[\w.-]+(?::[0-9a-f]{12})?)?\]/;
/** Splits a text into pieces, of which those at odd positions are marks. */
export const MARKS = new RegExp(`(${MARK.source})`);
const WHOLE_MARK = new RegExp(`^${MARK.source}$`);

/** Takes the place of a JWT's signature. It is valid base64url, so the token still decodes. */
export const NO_SIGNATURE = "REDACTED_JWT";
const UNSIGNED_JWT = new RegExp(`eyJ[\\w-]{1,4096}\\.eyJ[\\w-]{1,16384}\\.${NO_SIGNATURE}`, "g");

/** Only format 1 wrote this mark, for known and guessed credentials alike, so it identifies an old tape. */
export const VERSION_1_MARK = "[REDACTED:credential]";

const asLabel = (name: string) => name.replace(/[^\w.-]/g, "_");

export function knownMark(label: string): string {
  return `[REDACTED:${asLabel(label)}]`;
}

/** The mark of a value that a `{ field }` rule hides. */
export function fieldMark(name: string): string {
  return knownMark(`field.${name.toLowerCase()}`);
}

/** The mark of a secret that stood encoded, as in base64. Today's plain value cannot take its place. */
export function encodedMark(mark: string): string {
  return isWhollyRedacted(mark) && !isGenericMark(mark) ? `${mark.slice(0, -1)}.encoded]` : mark;
}

/** Whether a mark says what sort of secret it stands for, and not which variable's value. */
export function isGenericMark(mark: string): boolean {
  return /^\[REDACTED:(key|secret|password|cookie|rule|credential|field\.[\w.-]+)(\.\d+)?\]$/.test(mark);
}

export function guessMark(name: string, value: string): string {
  if (endsInPassword(name) || isBasicLogin(value)) return knownMark("password");
  return `[REDACTED:${asLabel(name)}:${sha256(value).slice(0, DIGEST_LENGTH)}]`;
}

/** A stored text as it would be stored today, where format 2 gave a password a digest. */
export function withoutPasswordDigests(stored: string): string {
  const pieces = stored.split(MARKS);
  return pieces.map((piece) => (endsInPassword(guessIn(piece)?.name ?? "") ? knownMark("password") : piece)).join("");
}

/** Whether a value is `user:password` in base64, as in `Authorization: Basic`. */
function isBasicLogin(value: string): boolean {
  if (value.length > 256 || !/^[A-Za-z0-9+/]+={0,2}$/.test(value)) return false;
  return /^[\w.@+-]+:[ -~]+$/.test(Buffer.from(value, "base64").toString("latin1"));
}

const slowDigests = new Map<string, string>();

/** Whether a guess's digest is that of `value`. Format 2 gave a short password a digest too, by a slow hash. */
function isDigestOf(value: string, { name, digest }: { name: string; digest: string }): boolean {
  if (sha256(value).startsWith(digest)) return true;
  if (value.length > 24 || !isPasswordName(name)) return false;
  const slowDigest = () => scryptSync(value, "flowtape", DIGEST_LENGTH / 2, { N: 4096 }).toString("hex");
  return getOrInsert(slowDigests, value, slowDigest) === digest;
}

function guessIn(mark: string): { name: string; digest: string } | undefined {
  const [, name, digest] = isMark(mark) ? mark.slice(0, -1).split(":") : [];
  return name && digest ? { name, digest } : undefined;
}

export function isMark(text: string): boolean {
  return text.startsWith("[REDACTED") && WHOLE_MARK.test(text);
}

export function hasRedaction(text: string): boolean {
  return text.includes("REDACTED") && (MARK.test(text) || text.includes(`.${NO_SIGNATURE}`));
}

const ANY_STAND_IN = new RegExp(`${MARK.source}|${UNSIGNED_JWT.source}`, "g");

/** Each mark and each JWT without its signature that a text holds, once. */
export function marksIn(text: string): string[] {
  return text.includes("REDACTED") ? [...new Set(text.match(ANY_STAND_IN))] : [];
}

/** The variable that a known secret's mark may name. Undefined for a guess, and for a mark of a sort of secret. */
export function variableOf(mark: string): string | undefined {
  return isWhollyRedacted(mark) && !isGenericMark(mark) ? mark.slice("[REDACTED:".length, -1).split(".")[0] : undefined;
}

/** Whether a stored value is one mark that matches anything, also a value of another type. */
export function isWhollyRedacted(stored: unknown): boolean {
  return typeof stored === "string" && isMark(stored) && !guessIn(stored);
}

/** For text that is compared and never given back: a JWT's claims differ with each login, so they go too. */
export function withoutClaims(text: string): string {
  return text.includes(NO_SIGNATURE) ? text.replace(UNSIGNED_JWT, knownMark("key")) : text;
}

/** A query's or a form's value as its server reads it. */
export function percentDecoded(value: string): string {
  return /[%+]/.test(value) ? (orNothing(() => decodeURIComponent(value.replaceAll("+", " "))) ?? value) : value;
}

/** Numbers the keys or set members that redaction has made equal, so that none is lost. */
export function keptApart<T>(names: T[]): T[] {
  const taken = new Set<unknown>(names);
  if (taken.size === names.length) return names;
  const counts = new Map<string, number>();
  return names.map((name) => {
    if (typeof name !== "string" || !hasRedaction(name)) return name;
    const numbered = (n: number) => name.replace(/(?<=\[REDACTED:)[\w.-]+|REDACTED_JWT/, `$&.${n}`);
    let count = (counts.get(name) ?? 0) + 1;
    while (count > 1 && numbered(count) !== name && taken.has(numbered(count))) count++;
    counts.set(name, count);
    return count === 1 ? name : (numbered(count) as T);
  });
}

/** A mark, and the text that stands at its place in another text. */
interface Span {
  mark: string;
  text: string;
  isInQuery: boolean;
}

/**
 * Lays `marked` over `text`. Undefined unless all else is equal. Inside a longer text a known secret's mark covers only
 * one word, so that a sentence, a parameter or a field added beside a secret still counts as a change.
 */
function spansOf(marked: string, text: string): Span[] | undefined {
  if (!marked.includes("[REDACTED")) return marked === text ? [] : undefined;
  if (isMark(marked)) return [{ mark: marked, text, isInQuery: false }];
  const pieces = marked.split(MARKS);
  if (!text.startsWith(pieces[0] as string)) return undefined;
  const spans: Span[] = [];
  let at = (pieces[0] as string).length;
  for (let index = 1; index < pieces.length; index += 2) {
    const [before = "", mark = "", after = ""] = pieces.slice(index - 1, index + 2);
    const from = text.startsWith("[REDACTED", at) ? text.indexOf("]", at) + 1 || at : at;
    const end = index === pieces.length - 2 ? text.length - after.length : text.indexOf(after, from);
    if (end < at || !text.startsWith(after, end)) return undefined;
    const covered = text.slice(at, end);
    if (/\s|&[\w.-]+=|",\s?"/.test(covered) && !guessIn(mark)) return undefined;
    spans.push({ mark, text: covered, isInQuery: before.endsWith("=") });
    at = end + after.length;
  }
  return pieces.length > 1 || marked === text ? spans : undefined;
}

/** Whether a span holds the very value that a guess's mark stands for, or a mark of that value. */
function isGuessedValue({ mark, text, isInQuery }: Span): boolean {
  const guess = guessIn(mark);
  if (!guess) return false;
  const decoded = percentDecoded(text);
  if (isMark(decoded)) return guessIn(decoded)?.digest === guess.digest;
  return (isInQuery ? [decoded, text] : [text]).some((value) => isDigestOf(value, guess));
}

/** Whether the span holds the same known secret as its mark, and more. */
function isExtended({ mark, text }: Span): boolean {
  return text !== mark && text.includes(mark);
}

function spanFits(span: Span): boolean {
  const guess = guessIn(span.mark);
  return guess ? span.text === fieldMark(guess.name) || isGuessedValue(span) : !isExtended(span);
}

/** Whether `redacted` has text right beside a known secret that `stored` lacks. A mark would else cover that text too. */
export function addsToSecret(stored: string, redacted: string): boolean {
  return spansOf(stored, redacted)?.some(isExtended) ?? false;
}

/** Whether `actual`, redacted or not, can be the text that was stored as `stored`. */
export function fitsRedacted(stored: string, actual: string): boolean {
  if (stored === actual || spansOf(stored, actual)?.every(spanFits)) return true;
  // A run that has seen other traffic than the recording may guess at a value that the tape holds in clear.
  return spansOf(actual, stored)?.every((span) => span.mark === span.text || isGuessedValue(span)) ?? false;
}

/** The line that says how to mend these differences, if guessed secrets alone cause them all. */
export function adviceOnGuesses(differences: readonly (readonly [stored: unknown, actual: unknown])[]): string[] {
  const names = new Set<string>();
  for (const [stored, actual] of differences) {
    const spans = typeof stored === "string" && typeof actual === "string" ? spansOf(stored, actual) : undefined;
    const misfits = spans?.filter((span) => !spanFits(span)) ?? [];
    if (misfits.length === 0 || misfits.some(({ mark }) => !guessIn(mark))) return [];
    for (const { mark } of misfits) names.add(`{ field: ${JSON.stringify(guessIn(mark)?.name)} }`);
  }
  if (names.size === 0) return [];
  return [
    `only a value that may be a secret differs; if any value will do there, add to the config: redact: [${[...names].join(", ")}]`,
  ];
}

/**
 * Whether `stored` has a format 1 mark at a place where `redacted`, today's form of the text, holds no known secret.
 * Such a mark may stand for an ordinary value, so its match proves nothing.
 */
export function restsOnOldGuess(stored: string, redacted: string): boolean {
  if (!stored.includes(VERSION_1_MARK)) return false;
  const holdsKnown = (text: string) => percentDecoded(text).split(MARKS).some(isWhollyRedacted);
  return spansOf(stored, redacted)?.some(({ mark, text }) => mark === VERSION_1_MARK && !holdsKnown(text)) ?? true;
}

export const OLD_GUESS_WARNING = `matches only because an earlier flowtape stored ${VERSION_1_MARK} for a value that may be no secret, and that mark matches any value`;
