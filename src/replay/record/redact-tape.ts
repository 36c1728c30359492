import { type Json, type JsonObject, mapStrings } from "../../core/json.ts";
import { keptApart } from "../../core/redact/marks.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import { FINGERPRINT_VERSION, PARTS } from "../../core/types/fingerprint.ts";
import { fromParts } from "../../fingerprint/compute.ts";
import { decodeValue, type Encoding, encodeValue } from "../../fingerprint/values.ts";
import type { Attempt, StoredError, Tape } from "../../tape/format.ts";
import { withTarget } from "../../workspace/file-state.ts";

/** The fields of a fingerprint's parts that map names to hashes. */
const HASHES_BY_NAME = new Set(["source", "sources", "plugin", "files"]);
const EXCHANGE_STRUCTURE = new Set(["method", "ended", "blob", "@blob", "@json"]);

/**
 * The last pass before a tape is stored, which catches the secrets that became known only while its task ran. It
 * visits only text from the user's code or an agent. Otherwise a rule for hex tokens would redact the tape's own hashes.
 */
export function redactTape(tape: Tape, redactor: Redactor): Tape {
  const text = (plain: string) => redactor.text(plain);
  const encoding: Encoding = {
    text: (plain, _, path) => redactor.at(plain, path),
    bytes: redactor.bytes.bind(redactor),
    distinct: keptApart,
  };
  // A date, a BigInt and bytes are stored as strings, which a rule for text would garble.
  const value = (stored: Json) => {
    try {
      return encodeValue(decodeValue(stored), "", encoding);
    } catch {
      return redactor.json(stored);
    }
  };
  const names = (byName: Json) => mapEntries(byName as JsonObject, (name, hash) => [text(name), hash]);
  const part = (fields: JsonObject) =>
    mapEntries(fields, (name, field) => [name, HASHES_BY_NAME.has(name) ? names(field) : value(field)]);

  const thrown = <T extends StoredError>(error: T): T => ({
    ...error,
    ...changed<StoredError>(error, {
      name: text,
      message: text,
      code: (code) => mapStrings(code, text),
      fields: value,
      omitted: (paths) => mapStrings(paths, text),
      value,
    }),
  });

  const attempt = (record: Attempt): Attempt =>
    changed(record, {
      reason: text,
      output: value,
      error: (error) => changed(thrown(error), { causes: (causes) => causes.map(thrown) }),
      model: text,
      message: text,
      untaped: text,
      corrections: (rounds) => mapStrings(rounds, text),
      hops: (hops) => hops.map((hop) => changed(hop, { model: text, reason: text })),
      files: (files) =>
        files.map(({ path, before, after }) => ({
          path,
          before: withTarget(before, text),
          after: withTarget(after, text),
        })),
      git: (git) => mapStrings(git, (plain, key) => (key === "message" ? text(plain) : plain)),
      logs: (logs) => logs.map(({ name, row }) => ({ name: text(name), row: value(row) })),
      saves: (saves) => saves.map((save) => ({ name: text(save.name), value: value(save.value) })),
      tasks: (tapes) => tapes.map((nested) => redactTape(nested, redactor)),
      exchanges: (exchanges) => ({
        ...exchanges,
        calls: mapStrings(exchanges.calls, (plain, key) =>
          key === undefined || EXCHANGE_STRUCTURE.has(key) ? plain : redactor.field(plain, key),
        ),
      }),
    });

  const clean = changed(tape, {
    scope: (name) => redactor.known(name),
    accepted: (entries) => entries.map((entry) => changed(entry, { reason: text })),
    diverged: (finding) => changed(finding, { problem: text }),
    definition: part,
    params: part,
    inputs: part,
    sourceText: (texts) => mapStrings(texts, text),
    attempts: (attempts) => attempts.map(attempt),
  });
  const isAsHashed = PARTS.every((name) => JSON.stringify(clean[name]) === JSON.stringify(tape[name]));
  if (isAsHashed || tape.fingerprintVersion !== FINGERPRINT_VERSION) return clean;
  // The hashes were made while a secret was still in clear, so a reader could try likely values against them.
  return { ...clean, ...fromParts({ definition: clean.definition, params: clean.params, inputs: clean.inputs }) };
}

function mapEntries(object: JsonObject, change: (name: string, field: Json) => [string, Json]): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([name, field]) => change(name, field)));
}

/** A copy in which each field that is present has been through its function. */
function changed<T extends object>(
  object: T,
  changes: { [K in keyof T]?: (field: Exclude<T[K], undefined>) => T[K] },
): T {
  const copy = { ...object };
  for (const name of Object.keys(changes) as (keyof T)[]) {
    const [field, change] = [object[name], changes[name]];
    if (field !== undefined && change) copy[name] = change(field as Exclude<T[keyof T], undefined>);
  }
  return copy;
}
