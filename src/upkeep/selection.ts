import { UsageError } from "../core/errors.ts";
import { suggest } from "../core/nearest.ts";

export function listOf(given: string | readonly string[] | undefined): string[] {
  return [given ?? []].flat().map((name) => name.normalize("NFC"));
}

/** Refuses a `--key` or `--kind` that names nothing, which would otherwise pass as work done. */
export function requireKnown(what: "key" | "kind", names: readonly string[], known: readonly string[]): void {
  const unknown = names.find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw new UsageError(
    "no_such_tape",
    `no tape has the ${what} "${unknown}"${suggest(unknown, new Set(known))}\n  list the tapes: flowtape show`,
  );
}
