import { byLine, type Change, diffLines, diffValues } from "../core/diff/diff.ts";
import { isLitter } from "../core/fs/paths.ts";
import { agree, isObject, type Json, type JsonObject, mapStrings, ownEntry } from "../core/json.ts";
import {
  addsToSecret,
  fitsRedacted,
  hasRedaction,
  isWhollyRedacted,
  restsOnOldGuess,
  VERSION_1_MARK,
  withoutPasswordDigests,
} from "../core/redact/marks.ts";
import { type Difference, type Fingerprinted, PARTS, type Part } from "../core/types/fingerprint.ts";
import { fromParts, otherForms } from "./compute.ts";

/**
 * Whether a call has the fingerprint that a tape was recorded with. A known secret on the tape matches any value, and a
 * guessed one its own.
 */
export function sameFingerprint(tape: Fingerprinted, today: Fingerprinted): boolean {
  if (tape.fingerprint === today.fingerprint) return true;
  const call = inVersionOf(tape, today);
  if (tape.fingerprint === call.fingerprint) return true;
  const differing = PARTS.filter((part) => tape.partHashes[part] !== call.partHashes[part]);
  const comparable = comparableFor(today);
  const isAlike = (stored: Json, actual: Json) =>
    comparable
      ? fits(comparable(stored), comparable(actual))
      : hasRedaction(JSON.stringify([stored, actual])) && fits(stored, actual);
  return (
    differing.length > 0 &&
    differing.every((part) => isAlike(tape[part], call[part]) || differsByLitter(tape[part], call[part]))
  );
}

/** Wildcards used to match files such as `.DS_Store`, so a released tape may list one. That alone must not make it stale. */
function differsByLitter(stored: JsonObject, actual: JsonObject): boolean {
  const tidied = { ...stored };
  for (const name of ["files", "sources"]) {
    const byPath = stored[name];
    if (isObject(byPath)) tidied[name] = Object.fromEntries(Object.entries(byPath).filter(([path]) => !isLitter(path)));
  }
  return !agree(tidied, stored) && agree(tidied, actual);
}

/** In a workspace such as `/app`, one text may have a placeholder on the tape and none today, or the reverse. */
function comparableFor(call: Fingerprinted): (<T extends Json>(part: T) => T) | undefined {
  const places = otherForms.get(call)?.codec.places;
  return places?.hasCommonPath ? (part) => mapStrings(part, places.comparable) : undefined;
}

/** Whether a tape that matches a call does so by a version 1 mark, at a place where the call has no known secret. */
export function matchesByOldGuess(tape: Fingerprinted, call: Fingerprinted): boolean {
  if (tape.fingerprintVersion !== 1) return false;
  const rests = (stored: Json | undefined, actual: Json | undefined): boolean => {
    if (typeof stored === "string") return restsOnOldGuess(stored, typeof actual === "string" ? actual : "");
    if (Array.isArray(stored))
      return stored.some((item, at) => rests(item, Array.isArray(actual) ? actual[at] : undefined));
    const isUnsure = (key: string) => key.includes(VERSION_1_MARK) || rests(field(stored, key), field(actual, key));
    return isObject(stored) && Object.keys(stored).some(isUnsure);
  };
  return PARTS.some((part) => rests(tape[part], call[part]));
}

function inVersionOf(tape: Fingerprinted, call: Fingerprinted): Fingerprinted {
  if (tape.fingerprintVersion !== 1) return withSecretsOf(tape, call);
  return otherForms.get(call)?.version1() ?? call;
}

function fits(stored: Json | undefined, actual: Json | undefined): boolean {
  if (typeof stored === "string")
    return typeof actual === "string" ? fitsRedacted(stored, actual) : isWhollyRedacted(stored);
  if (Array.isArray(stored)) {
    return Array.isArray(actual) && stored.length === actual.length && stored.every((item, i) => fits(item, actual[i]));
  }
  if (!isObject(stored) || !isObject(actual)) return stored === actual;
  return keysOf(stored, actual).every((key) => fits(field(stored, key), field(actual, key)));
}

function keysOf(a: JsonObject, b: JsonObject): string[] {
  return [...new Set([...Object.keys(a), ...Object.keys(b)])];
}

function field(object: Json | undefined, key: string): Json | undefined {
  return isObject(object) ? ownEntry(object, key) : undefined;
}

/** How `today` differs from `before`. It is never empty unless their fingerprints are the same. */
export function differences(before: Fingerprinted, today: Fingerprinted): Difference[] {
  if (sameFingerprint(before, today)) return [];
  const after = inVersionOf(before, today);
  const found = PARTS.flatMap((part) =>
    keysOf(before[part], after[part])
      .flatMap((key) => inField(part, key, before, after))
      .map((difference) => ({ part, ...difference })),
  );
  // Version 1's form of the call may show a secret that only today's rules know.
  const redactor = after === today ? undefined : otherForms.get(today)?.codec.redactor;
  const shown = (value: Json, path: string) => (redactor ? redactor.json(value, path.split(".").at(-1)) : value);
  if (found.length > 0) return found.map((one) => ({ ...one, after: shown(one.after, one.path) }));
  return [{ part: "definition", path: "fingerprint", before: before.fingerprint, after: after.fingerprint }];
}

/** The fields that map names to hashes, each with the words that go before such a name. */
const HASH_TABLES = { source: "source of ", plugin: "plugin file ", sources: "", files: "" };

function inField(part: Part, key: string, before: Fingerprinted, after: Fingerprinted): Change[] {
  const [old, current] = [field(before[part], key), field(after[part], key)];
  if (fits(old, current)) return [];
  if (key === "instructions" && Array.isArray(old) && Array.isArray(current)) {
    return diffLines(key, old.map(String), current.map(String));
  }
  const prefix = ownEntry(HASH_TABLES, key);
  if (prefix === undefined) return diffStored(key, old, current);
  const names = keysOf(isObject(old) ? old : {}, isObject(current) ? current : {});
  return names.flatMap((name) => {
    const [oldHash = null, hash = null] = [field(old, name), field(current, name)];
    if (oldHash === hash) return [];
    const path = prefix + name;
    const [oldText, text] = [before, after].map((side) => key !== "files" && field(side.sourceText, name));
    const lines =
      Array.isArray(oldText) && Array.isArray(text) ? diffLines(path, oldText.map(String), text.map(String)) : [];
    return lines.length > 0 ? lines : [{ path, before: oldHash, after: hash }];
  });
}

/** The places at which two stored values differ, named from `path`. A value of a class, such as a Date, is one place. */
export function diffStored(path: string, before: Json | undefined, after: Json | undefined): Change[] {
  return diffValues(path, before, after, { isEqual: fits, isLeaf: (value) => "$type" in value }).flatMap(byLine);
}

/**
 * A call as it is compared with a tape: it has the tape's own text wherever that stands for the very same secret. An
 * older tape may hold in clear, or under a digest, what is hidden today, and that alone must not make it stale.
 */
function withSecretsOf(tape: Fingerprinted, call: Fingerprinted): Fingerprinted {
  const forms = otherForms.get(call);
  const plain = forms?.unredacted();
  if (!forms || !plain) return call;
  const { redactor } = forms.codec;
  const isSame: IsSame = (today, before, stored, key) => {
    if (today !== before) return fitsRedacted(stored, before) && !addsToSecret(stored, today);
    // A newer tape has played a mark to this call, so its value is not known.
    return hasRedaction(today) && withoutPasswordDigests(redactor.field(stored, key)) === today;
  };
  const definition = asStored(call.definition, plain.definition, tape.definition, isSame);
  const params = asStored(call.params, plain.params, tape.params, isSame);
  const inputs = asStored(call.inputs, plain.inputs, tape.inputs, isSame);
  return { ...fromParts({ definition, params, inputs }), sourceText: call.sourceText };
}

/** Compares a text as it is today, as it was `before` redaction, and as it is stored under `key`. */
type IsSame = (today: string, before: string, stored: string, key?: string) => boolean;

function asStored<T extends Json>(today: T, plain: unknown, stored: unknown, isSame: IsSame, key?: string): T {
  if (typeof today === "string" && typeof plain === "string" && typeof stored === "string")
    return today !== stored && isSame(today, plain, stored, key) ? (stored as T) : today;
  if (Array.isArray(today) && Array.isArray(plain) && Array.isArray(stored))
    return today.map((item, at) => asStored(item, plain[at], stored[at], isSame, key)) as T;
  if (!isObject(today) || !isObject(plain) || !isObject(stored)) return today;
  const fields = Object.entries(today).map(([name, field]) => [
    name,
    asStored(field as Json, ownEntry(plain, name), ownEntry(stored, name), isSame, name),
  ]);
  return Object.fromEntries(fields) as T;
}

/**
 * A password's mark matches any value, so two calls that differ only in one fit the same tape. Within a run they can
 * still be told apart: this gives their difference.
 */
export function otherSecrets(first: Fingerprinted | string | undefined, second: Fingerprinted): Difference[] {
  const [one, other] = [first, second].map((call) => otherForms.get(call as Fingerprinted));
  if (!one || !other || one.unredacted()?.fingerprint === other.unredacted()?.fingerprint) return [];
  return [{ part: "params", path: "a secret", before: "the first call's", after: "another" }];
}
