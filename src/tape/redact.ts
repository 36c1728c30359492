import { mapStrings } from "../core/json.ts";
import type { Redactor } from "../core/redactor.ts";
import { BLOB_HASH } from "./blobs.ts";
import type { Attempt, Tape } from "./format.ts";

/**
 * Redacts all that a tape holds of the user's. Its hashes, dates and field names are left alone, which a broad rule
 * such as one for hexadecimal tokens would otherwise destroy.
 */
export function redactTape(tape: Tape, redactor: Redactor): Tape {
  const only = <T extends object>(holder: T, ...names: (keyof T)[]): T => ({
    ...holder,
    ...Object.fromEntries(
      names.flatMap((name) => (holder[name] === undefined ? [] : [[name, redactor.json(holder[name])]])),
    ),
  });
  const attempt = (given: Attempt): Attempt => {
    const clean = only(given, "reason", "output", "message", "corrections", "untaped");
    if (given.error) clean.error = only(given.error, "message");
    if (given.hops) clean.hops = given.hops.map((hop) => only(hop, "reason"));
    if (given.logs) clean.logs = given.logs.map((log) => only(log, "name", "row"));
    if (given.saves) clean.saves = given.saves.map((save) => only(save, "name", "value"));
    if (given.tasks) clean.tasks = given.tasks.map((nested) => redactTape(nested, redactor));
    if (given.exchanges) {
      const calls = mapStrings(given.exchanges.calls, (text, key) =>
        BLOB_HASH.test(text) ? text : redactor.field(text, key),
      );
      clean.exchanges = { ...given.exchanges, calls };
    }
    return clean;
  };
  return {
    ...only(tape, "sourceText"),
    ...(tape.accepted && { accepted: tape.accepted.map((entry) => only(entry, "reason")) }),
    definition: only(tape.definition, "instructions"),
    params: only(tape.params, "params"),
    inputs: only(tape.inputs, "outsideState"),
    attempts: tape.attempts.map(attempt),
  };
}
