import { badOptions, UsageError } from "../core/errors.ts";
import { suggest } from "../core/nearest.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import type { Condition } from "./survey/statuses.ts";
import { CONDITIONS } from "./survey/statuses.ts";

export function listOf(given: string | readonly string[] | undefined): string[] {
  return [given ?? []].flat().map((name) => name.normalize("NFC"));
}

/** Refuses a `--key` or `--kind` that names nothing, which would otherwise pass as work done. */
export function requireKnown(
  what: "key" | "kind" | "name" | "cause",
  names: readonly string[],
  known: readonly string[],
): void {
  const unknown = names.find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw new UsageError(
    "no_such_tape",
    `no tape has the ${what} "${unknown}"${suggest(unknown, new Set(known))}`,
    what === "cause" ? `list the causes: ${FLOWTAPE} freshness` : `list the tapes: ${FLOWTAPE} show`,
  );
}

export function requireSelected(
  { keys, kinds = [] }: { keys: string[]; kinds?: string[] },
  tapes: readonly { key: string; kind: string }[],
): void {
  const known = (what: "key" | "kind") => tapes.map((tape) => tape[what]);
  requireKnown("key", keys, known("key"));
  requireKnown("kind", kinds, known("kind"));
}

/** Reads a flag such as `--fail-on changed,missing`. */
export function parseStatuses(
  given: string | readonly string[],
  flagName: string,
  allowed: readonly Condition[] = CONDITIONS,
): Condition[] {
  const names = [given].flat().flatMap((list) => list.split(",").map((name) => name.trim()));
  return names
    .filter((name) => name !== "" && name !== "none")
    .map((name) => {
      if (allowed.includes(name as Condition)) return name as Condition;
      throw badOptions(
        `${flagName} names "${name}", which is no status${allowed === CONDITIONS ? "" : " that it takes"}${suggest(name, allowed)}`,
        `list some of ${allowed.join(",")}, or none`,
      );
    });
}
