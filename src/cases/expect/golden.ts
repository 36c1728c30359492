import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { byCodeUnit, isLitter } from "../../core/fs/paths.ts";
import { removeWithEmptyParents } from "../../core/fs/remove.ts";
import { decodeText } from "../../core/fs/typed-file.ts";
import { clip, indent, joinLines } from "../../core/text.ts";
import { type Changes, contentOf, listFiles } from "../../workspace/capture/file-index.ts";
import { copyEntry, lookAt } from "../../workspace/disk.ts";
import { Pattern, Patterns } from "../../workspace/patterns.ts";
import type { CaseSpec } from "../load/case-schema.ts";
import { compareFiles, comparisonFor, type Rule, textIn } from "./compare/file.ts";

/** The file in `expected` that lists the paths that the run deletes, one per line. */
export const DELETED_LIST = ".flowtape-deleted";
const MOST_LINES = 40;

export interface GoldenDifference {
  /** Relative to the `expected` directory. */
  path: string;
  message: string;
  /** What `--accept` does: it copies the run's file `from`, or writes `text`. With neither, it removes the path. */
  from?: string;
  text?: string;
}

/** How to compare the file at `path`. The first glob of `compare` that matches decides. */
export function ruleFor({ compare = {}, tolerance = 0 }: CaseSpec, path: string): Rule {
  const entries = typeof compare === "string" ? [["**", compare] as const] : Object.entries(compare);
  const own = entries.find(([glob]) => new Pattern(glob).matches(path))?.[1];
  return { as: comparisonFor(path), tolerance, ...(typeof own === "string" ? { as: own } : own) };
}

export function isCompared({ ignore = [] }: CaseSpec): (path: string) => boolean {
  const ignored = new Patterns(ignore);
  return (path) => path !== DELETED_LIST && !isLitter(path) && !ignored.matches(path);
}

/** Each file in `expected` must be in the workspace, and each change that the run made must be in `expected`. */
export function compareGolden(spec: CaseSpec, expected: string, root: string, changes: Changes) {
  const counts = isCompared(spec);
  const byName = (paths: string[]) => new Map(paths.filter(counts).map((path) => [path.normalize("NFC"), path]));
  const [wanted, present] = [byName(listFiles(expected)), byName(listFiles(root))];
  const written = byName([...changes.created, ...changes.modified]);
  const names = [...new Set([...wanted.keys(), ...written.keys()])].sort(byCodeUnit);
  const differences = names.flatMap((name): GoldenDifference[] => {
    const [golden, actual] = [wanted.get(name), present.get(name)];
    if (actual === undefined) return [{ path: golden ?? name, message: `${name} is expected, and the run left none` }];
    const from = join(root, actual);
    if (golden === undefined) {
      const lines = textIn(contentOf(from))?.replace(/\n$/, "").split("\n") ?? [];
      const added = lines.map((line) => `+${clip(line, 400)}`);
      return [{ path: actual, from, message: withLines(`${name} was written, and is not expected`, added) }];
    }
    const lines = compareFiles(contentOf(join(expected, golden)), contentOf(from), ruleFor(spec, name));
    return lines.length > 0
      ? [{ path: golden, from, message: withLines(`${name} differs from the expected file`, lines) }]
      : [];
  });

  const listed = deletedIn(expected).filter(counts);
  const deleted = [...byName(changes.deleted).keys()];
  const wrong = [
    ...deleted.filter((path) => !listed.includes(path)).map((path) => `${path} was deleted, and is not listed`),
    ...listed.filter((path) => !deleted.includes(path)).map((path) => `${path} is listed, and was not deleted`),
  ];
  if (wrong.length > 0) {
    const text = deleted.map((path) => `${path}\n`).join("") || undefined;
    const message = withLines(`the deleted files differ from ${DELETED_LIST}`, wrong);
    differences.push({ path: DELETED_LIST, text, message });
  }
  // Git keeps no empty directory, so a run that writes nothing gets a golden that holds only an empty deleted list.
  if (differences.length === 0 && !lookAt(expected))
    differences.push({ path: DELETED_LIST, text: "", message: "the run changes no file" });
  return { differences, compared: names.length + Number(deleted.length > 0 || hasList(expected)) };
}

function hasList(expected: string): boolean {
  return lookAt(join(expected, DELETED_LIST)) !== undefined;
}

function deletedIn(expected: string): string[] {
  const list = join(expected, DELETED_LIST);
  return hasList(expected) ? decodeText(readFileSync(list)).normalize("NFC").split(/\r?\n/).filter(Boolean) : [];
}

function withLines(heading: string, lines: string[]): string {
  const rest = lines.length > MOST_LINES && `and ${lines.length - MOST_LINES} more lines`;
  return joinLines(heading, indent(joinLines(lines.slice(0, MOST_LINES), rest)));
}

/** Rewrites only what differs. What it replaces or removes is first copied to `backup`. */
export function acceptGolden(expected: string, differences: GoldenDifference[], backup: () => string): void {
  const replaced = differences.filter(({ path }) => lookAt(join(expected, path))?.isDirectory() === false);
  for (const { path } of replaced) copyEntry(join(expected, path), join(backup(), path));
  for (const { path } of replaced) {
    // The path may be gone already, if it lay below a symlink that was just removed.
    if (lookAt(join(expected, path))) removeWithEmptyParents(join(expected, path), expected);
  }
  mkdirSync(expected, { recursive: true });
  for (const { path, from, text } of differences) {
    if (from !== undefined) copyEntry(from, join(expected, path));
    else if (text !== undefined) writeAtomically(join(expected, path), text);
  }
}
