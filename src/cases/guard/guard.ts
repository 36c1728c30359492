import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathWithin, shownPath } from "../../core/fs/paths.ts";
import { contentOf, listFiles } from "../../workspace/capture/file-index.ts";
import { compareFiles } from "../expect/compare/file.ts";
import { DELETED_LIST, isCompared, ruleFor } from "../expect/golden.ts";
import type { WrittenCase } from "../load/case-file.ts";
import { beside, CASE_FILE, type Case, isSearched, readCases } from "../load/cases.ts";
import type { GuardReport } from "../report/report.ts";
import { type Change, specChanges } from "./guard-spec.ts";
import { type Note, noteTestChanges } from "./guard-tests.ts";
import { pairUp, Revision } from "./revision.ts";
import { TEST_FILE } from "./test-file.ts";

interface GuardRequest {
  project: string;
  ref: string;
  neutral: boolean;
  /** Today's case files. */
  files: readonly string[];
  /**
   * The files and directories that the user named. A case file that was under them at `ref` and is gone counts as
   * removed.
   */
  scope: readonly string[];
}

/** Compares the cases, their goldens and the test files with those of a git revision. */
export function guardCases({ project, ref, neutral, files, scope }: GuardRequest): GuardReport {
  const revision = new Revision(project, ref);
  const isCaseFile = (file: string) =>
    scope.some((path) => {
      const way = pathWithin(path, file);
      return way === "" || (way !== undefined && CASE_FILE.test(way) && way.split("/").every(isSearched));
    });
  const isGuardedTest = (file: string) => {
    const way = pathWithin(project, file) ?? "";
    const isInScope = scope.some((path) => pathWithin(path, file) !== undefined);
    return TEST_FILE.test(way) && way.split("/").every(isSearched) && isInScope;
  };
  const changes: GuardReport["changes"] = [];
  const note: Note = ({ file, name }, ...found) =>
    changes.push(...found.map((change) => ({ file: shownPath(file, project), case: name, ...change })));

  const inFile = (file: string, cases: WrittenCase[]) => cases.map(({ spec }) => ({ spec, file, name: spec.name }));
  const earlier = revision.files.filter(isCaseFile).flatMap((file) => inFile(file, revision.cases(file)));
  const today = files.flatMap((file) => inFile(file, readCases(file, project)));
  const { pairs, added } = pairUp(earlier, today);
  for (const old of earlier) {
    const now = pairs.get(old);
    if (now) note(now, ...specChanges(old.spec, now.spec), ...goldenChanges(revision, old, now));
    else note(old, { message: "the case was removed", weakens: true });
  }
  for (const one of added) note(one, { message: "the case is new", weakens: false });
  noteTestChanges(revision, revision.changed.filter(isGuardedTest), note);
  const testFiles = revision.files.filter(isGuardedTest).length;
  return { ok: !changes.some(({ weakens }) => weakens || neutral), ref, neutral, changes, testFiles };
}

type CaseInFile = Pick<Case, "spec" | "file">;

function goldenChanges(revision: Revision, old: CaseInFile, now: CaseInFile): Change[] {
  if (old.spec.expected === undefined || now.spec.expected === undefined) return [];
  const [before, after] = [beside(old, old.spec.expected), beside(now, now.spec.expected)];
  const wasCompared = isCompared(old.spec);
  const counts = (path: string) => path === DELETED_LIST || wasCompared(path);
  const earlier = revision.files.flatMap((file) => pathWithin(before, file) || []).filter(counts);
  const today = existsSync(after) ? listFiles(after).filter(counts) : [];
  const isComparedNow = isCompared(now.spec);
  const weakened = earlier.flatMap((path) => {
    if (!today.includes(path)) return [`the golden ${path} was removed`];
    const [was, is] = [ruleFor(old.spec, path), ruleFor(now.spec, path)];
    const exact = { as: was.as === "tree" ? "text" : was.as, tolerance: 0 } as const;
    const isRewritten =
      compareFiles(revision.content(join(before, path)), contentOf(join(after, path)), exact).length > 0;
    const isLoosened = is.as !== was.as && is.as !== "text" && was.as !== "tree";
    const isWidened = (is.as === "json" || is.as === "xlsx") && is.tolerance > was.tolerance;
    return [
      isRewritten && `the golden ${path} was rewritten`,
      wasCompared(path) && !isComparedNow(path) && `the golden ${path} is now ignored`,
      isLoosened && `${path} is compared as ${is.as}, no longer as ${was.as}`,
      isWidened && `the tolerance for ${path} was widened from ${was.tolerance}% to ${is.tolerance}%`,
    ].filter((message) => message !== false);
  });
  // Adding a file to a golden weakens it: writing that file used to fail the case.
  const added = today.filter((path) => !earlier.includes(path));
  return [
    ...weakened.map((message) => ({ message, weakens: true })),
    ...added.map((path) => ({ message: `the golden ${path} is new`, weakens: earlier.length > 0 })),
  ];
}
