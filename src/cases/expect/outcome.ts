import { join } from "node:path";
import { agree, pathTo } from "../../core/json.ts";
import { clip, indent, plural } from "../../core/text.ts";
import type { TaskEvent } from "../../core/types/events.ts";
import { isOwnError } from "../../run/report.ts";
import { contentOf } from "../../workspace/capture/file-index.ts";
import { FIRST_COMMIT, LOCAL_REMOTE } from "../../workspace/copy/repository.ts";
import { lookAt } from "../../workspace/disk.ts";
import { git, gitPaths } from "../../workspace/git.ts";
import type { CaseSpec, Expectations } from "../load/case-schema.ts";
import { names } from "../load/names.ts";
import type { Evidence } from "../run/case-child.ts";
import type { Call } from "../run/evidence.ts";
import { compareValues, mismatch, textIn } from "./compare/file.ts";
import type { ContractResult } from "./contract.ts";

/** The result of checking one expectation: a failure message, or undefined if it holds. */
export type Check = string | undefined;

export function unless(holds: unknown, failure: string): Check {
  return holds ? undefined : failure;
}

/**
 * What is wrong with how the run ended. Every case gets this check, so a pass does not count as one of the case's own.
 */
export function endingFailure({ expect = {}, acp }: CaseSpec, { report }: Evidence): Check {
  const { error, ok, interrupted } = report;
  const thrown = error && (isOwnError(error) ? error.message : `${error.name}: ${error.message}`);
  const how = error ? `${thrown}${error.at ? ` (${error.at})` : ""}` : "it was interrupted";
  if (acp?.script === "wait" && !error) return unless(interrupted, "no agent task ran, so there was nothing to cancel");
  if (expect.ok !== false && expect.error === undefined) return unless(ok, `the run failed: ${how}`);
  if (ok) return `the run should have failed${expect.error ? ` with "${expect.error}"` : ""}, and ended ok`;
  return unless(
    thrown?.includes(expect.error ?? ""),
    `the run should have failed with "${expect.error ?? "an error"}", not: ${how}`,
  );
}

export function outcomeChecks({ expect = {}, tolerance }: CaseSpec, evidence: Evidence, root: string): Check[] {
  const { report, events, calls } = evidence;
  const tasks = (word: string) => calls.filter((task) => names(word, task));
  const trail = clip(report.tasks.map(({ key }) => key).join(", "), 400) || "no task";
  const each = <Value>(table: Record<string, Value> | undefined, check: (word: string, value: Value) => Check) =>
    Object.entries(table ?? {}).map(([word, value]) => check(word, value));
  const ofLast = (word: string, check: (task: Call) => Check) => {
    const last = tasks(word).at(-1);
    return last ? check(last) : `${word} was not reached; the flow called ${trail}`;
  };
  const same = (expected: unknown, actual: unknown, path: string) =>
    compareValues(expected, actual, tolerance, path).slice(0, 20).join("\n") || undefined;
  return [
    ...(expect.reached ?? []).map((word) => ofLast(word, () => undefined)),
    ...(expect.notReached ?? []).map((word) =>
      unless(!tasks(word)[0], `${word} should not be reached, and ${tasks(word)[0]?.key} was called`),
    ),
    ...each(expect.attempts, (word, expected) => {
      const made = tasks(word).reduce((sum, { attempts }) => sum + attempts, 0);
      return unless(made === expected, `${word}: expected ${plural(expected, "attempt")}, got ${made}`);
    }),
    ...each(expect.stops, (word, expected) =>
      ofLast(word, ({ key, stop, reason }) =>
        unless(stop === expected, `${key} should end ${expected}, and ended ${stop}${reason ? `: ${reason}` : ""}`),
      ),
    ),
    ...each(expect.outputs, (word, expected) =>
      ofLast(word, ({ output }) => same(expected, output, pathTo("outputs", word))),
    ),
    ...each(expect.files, (path, expected) => fileCheck(root, path, expected)),
    ...(expect.haltedAt === undefined ? [] : [haltCheck(expect.haltedAt, report.haltedAt)]),
    ...("value" in expect ? [same(expect.value, report.value, "value")] : []),
    ...(expect.methods?.length ? [methodsCheck(expect.methods, events)] : []),
  ];
}

function haltCheck(expected: string | null, actual: string | null): Check {
  const halt = (name: string | null) => (name === null ? "no halt" : `a halt at ${name}`);
  return unless(expected === actual, `expected ${halt(expected)}, got ${halt(actual)}`);
}

function fileCheck(root: string, path: string, expected: string | boolean): Check {
  const stats = lookAt(join(root, path));
  if (!stats || expected === false)
    return unless(!stats && expected === false, `${path} should ${stats ? "not " : ""}exist`);
  if (expected === true) return undefined;
  const text = stats.isDirectory() ? undefined : textIn(contentOf(join(root, path)));
  // Every text contains "", so an expected "" means that the file must be empty.
  if (expected === "") return unless(text === "", `${path} should be empty`);
  return unless(
    text?.includes(expected),
    `${path} should hold ${JSON.stringify(expected)}, and holds\n${indent(clip(text ?? "no text", 600))}`,
  );
}

function methodsCheck(expected: string[], events: TaskEvent[]): Check {
  const passed = events.flatMap(({ history }) => history.flatMap((attempt) => attempt.process?.methods ?? []));
  const found = passed.reduce((count, method) => count + Number(method === expected[count]), 0);
  return unless(
    found === expected.length,
    `the method ${expected[found]} did not pass in its turn; these did: ${passed.join(", ") || "none"}`,
  );
}

export function contractCheck({ expect = {} }: CaseSpec, { failedChecks, problems }: ContractResult): Check {
  const why = problems.map((problem) => `\n${indent(problem)}`).join("");
  if (expect.ok === false && !expect.failures?.length)
    return unless(failedChecks[0], "the output should have been refused, and passed");
  const [wanted, found] = [[...new Set(expect.failures)].sort(), [...failedChecks].sort()];
  return unless(agree(wanted, found), `failures: ${mismatch(wanted, found)}${why}`);
}

/**
 * Checks `expect.git` by running git. Files are compared with the first commit, whether or not they were committed
 * since.
 */
export function gitChecks(expected: NonNullable<Expectations["git"]>, root: string): Check[] {
  const differing = (filter: string) =>
    gitPaths(root, "diff", "-z", "--name-only", "--no-renames", `--diff-filter=${filter}`, FIRST_COMMIT, "--");
  const branch = git(root, "rev-parse", "--abbrev-ref", "HEAD");
  const untracked = () => gitPaths(root, "ls-files", "-z", "--others", "--exclude-standard") ?? [];
  const view = {
    created: () => differing("A")?.concat(untracked()).sort(),
    modified: () => differing("MT")?.sort(),
    deleted: () => differing("D")?.sort(),
    commits: () => Number(git(root, "rev-list", "--count", `${FIRST_COMMIT}..HEAD`)),
    branch: () => branch,
    clean: () => git(root, "status", "--porcelain") === "",
    pushed() {
      const [head, first] = ["HEAD", FIRST_COMMIT].map((name) => git(root, "rev-parse", name));
      // A replay pushes nothing, and only moves the branches that say what the remote has.
      const known = git(root, "for-each-ref", `--contains=${head}`, "refs/remotes/origin");
      return (
        head !== first && Boolean(known || git(root, `--git-dir=${LOCAL_REMOTE}`, "for-each-ref", `--contains=${head}`))
      );
    },
  };
  return Object.entries(expected).map(([key, given]) => {
    const [wanted, found] = [Array.isArray(given) ? [...given].sort() : given, view[key as keyof typeof view]()];
    return unless(agree(wanted, found), `git.${key}: ${mismatch(wanted, found)}`);
  });
}
