import { sameFingerprint } from "../../fingerprint/compare.ts";
import { fromParts } from "../../fingerprint/compute.ts";
import type { Tape } from "../../tape/format.ts";
import { familyOf, splitId } from "../../tape/names.ts";
import { familyUnderKind, type Renaming } from "../change/renamed-tape.ts";
import type { Finding, Survey } from "./survey.ts";

/**
 * For each missing tape that differs only in name from just one tape that was not reached: the renaming that leads to it.
 * A replay stops at a missing tape, so the old one is as often `unknown` as `unused`.
 */
export function likelyRenames({ findings }: Survey): Map<Finding, Renaming> {
  const missing = findings.filter(({ status, calls }) => status === "missing" && calls[0]?.today);
  const called = new Set(findings.flatMap(({ calls }) => calls.map(({ kind }) => kind)));
  const unreached = new Map<string, Tape[]>();
  for (const { status, tape } of missing.length > 0 ? findings : []) {
    if (tape && (status === "unused" || status === "unknown"))
      unreached.set(tape.partHashes.params, [...(unreached.get(tape.partHashes.params) ?? []), tape]);
  }
  const found = new Map<Finding, Renaming>();
  for (const finding of missing) {
    const { kind, key, calls } = finding;
    const today = calls[0]?.today as NonNullable<Finding["calls"][number]["today"]>;
    const { family } = splitId(key);
    const renamings = (unreached.get(today.partHashes.params) ?? []).flatMap((tape): Renaming[] => {
      const { definition, params, inputs } = tape;
      if (!sameFingerprint(fromParts({ definition: { ...definition, kind }, params, inputs }), today)) return [];
      const old = familyOf(tape).key;
      if (tape.kind === kind) return old === family ? [] : [{ what: "key", from: old, to: family }];
      const fits = !called.has(tape.kind) && familyUnderKind(tape, kind) === family;
      return fits ? [{ what: "kind", from: tape.kind, to: kind }] : [];
    });
    if (new Set(renamings.map(({ from }) => from)).size === 1) found.set(finding, renamings[0] as Renaming);
  }
  return found;
}
