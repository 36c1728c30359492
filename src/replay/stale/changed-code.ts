/** Compares the project's code that a task reaches today with the code on its tape. */

import { type Change, diffLines } from "../../core/diff/diff.ts";
import { orNothing } from "../../core/fallible.ts";
import { agree } from "../../core/json.ts";
import { sameFingerprint } from "../../fingerprint/compare.ts";
import { observedPieces, type StoredPiece } from "../../tape/observed.ts";
import { piecesOf } from "../observe/store.ts";
import type { Check } from "./changed-uses.ts";
import { wasNeverCorrected } from "./unreached-edits.ts";

export function hasCodeChanged(check: Check): boolean {
  const { tape, observed, call, run } = check;
  if (!observed.code && !call.declared.site) return false;
  const today = run.observer.code.hashOf(call, observed.code?.whole, tape.format);
  const differs = observed.code ? observed.code.hash !== today.hash : today.goesBeyondFingerprint;
  // An agent task's code is its validators and its agent's script. An edit to validators that never sent a correction
  // leaves the tape fresh.
  return differs && !(wasNeverCorrected(tape) && hasSameScripts(check));
}

/** Whether the code that counts whole, such as an agent's own script, is as recorded. */
function hasSameScripts({ tape, observed, call, run, blobs }: Check): boolean {
  const whole = observed.code?.whole;
  if (!whole) return true;
  const today = piecesOf(run.observer.code.ofScripts(call, whole, tape.format), run);
  const files = new Set([...whole, ...today.map(({ file }) => file)]);
  const before = orNothing(() => observedPieces(observed, blobs))?.filter(({ file }) => files.has(file));
  return before !== undefined && agree(hashesOf(before).sort(), hashesOf(today).sort());
}

function hashesOf(pieces: StoredPiece[]): string[] {
  return pieces.map(({ hash }) => hash);
}

/** The lines or the declarations that differ. */
export function codeDifferences(check: Check): Change[] {
  if (!hasCodeChanged(check)) return [];
  const { tape, observed, call, run, ignored, blobs } = check;
  const today = run.observer.code.of(call, observed.code?.whole, tape.format);
  const before = orNothing(() => observedPieces(observed, blobs)) ?? [];
  const after = piecesOf(today, run, { withLines: true });
  const [had, has] = [new Set(hashesOf(before)), new Set(hashesOf(after))];
  const gone = before.filter(({ hash, file }) => !has.has(hash) && !ignored.path(file));
  // The fingerprint explains a change in the declaring file's own code.
  const isExplained =
    typeof call.fingerprint !== "string" && !wasNeverCorrected(tape) && !sameFingerprint(tape, call.fingerprint);
  const explained = isExplained ? today.declaring.map(({ file }) => run.observer.files.nameOf(file.path)) : [];
  const changed = after.filter(({ hash, file }) => !had.has(hash) && !explained.includes(file));
  const found = changed.flatMap(({ file, name, hash, text, line = 1 }): Change[] => {
    const old = gone.find((one) => one.name === name && one.file === file) ?? gone.find((one) => one.name === name);
    const lines =
      old?.text !== undefined && text !== undefined ? diffLines(file, old.text.split("\n"), text.split("\n")) : [];
    if (lines.length > 0) return lines.map((one) => ({ ...one, line: (one.line ?? 1) + line - 1 }));
    return [{ path: `${name} in ${file}:${line}`, before: old?.hash ?? null, after: hash }];
  });
  if (found.length > 0 || isExplained) return found;
  // The tape was recorded before `observe.ignore` took some of its code out, and the rest is the same.
  if (before.some(({ file }) => ignored.path(file))) return [];
  if (gone.length > 0)
    return gone.map(({ file, name, hash }) => ({ path: `${name} in ${file}`, before: hash, after: null }));
  return [{ path: "what its imports stand for", before: observed.code?.hash ?? null, after: today.hash }];
}
