import { decodeText } from "../../core/fs/typed-file.ts";
import { contentOf } from "../../workspace/capture/file-index.ts";
import { lookAt } from "../../workspace/disk.ts";
import type { Change } from "./guard-spec.ts";
import { pairUp, type Revision } from "./revision.ts";
import { readTests, type WrittenTest } from "./test-file.ts";

/** Takes changes of a case or a test. */
export type Note = (of: { file: string; name: string }, ...changes: Change[]) => void;

type TestInFile = WrittenTest & { file: string };

/** How the tests in `files` differ from those at the revision. A test may have moved from one of them to another. */
export function noteTestChanges(revision: Revision, files: readonly string[], note: Note): void {
  const testsOf = (file: string, content: Buffer) =>
    readTests(file, decodeText(content))?.map((test) => ({ ...test, file }));
  const earlier: TestInFile[] = [];
  const today: TestInFile[] = [];
  for (const file of new Set(files)) {
    const before = revision.has(file) ? testsOf(file, revision.content(file)) : [];
    const after = lookAt(file) ? testsOf(file, contentOf(file)) : [];
    if (before && after) {
      earlier.push(...before);
      today.push(...after);
    } else note({ file, name: "(file)" }, { message: "it changed, and cannot be parsed", weakens: revision.has(file) });
  }
  const hasItsChecks = (old: WrittenTest, now: WrittenTest) => old.checks.length > 0 && lacking(old, now).length === 0;
  const { pairs, added } = pairUp(earlier, today, hasItsChecks);
  for (const old of earlier) {
    const now = pairs.get(old);
    if (now) note(now, ...between(old, now));
    else if (old.checks.length > 0 || !earlier.some(({ name }) => name.startsWith(`${old.name} > `)))
      note(old, { message: "the test was removed", weakens: true });
  }
  for (const test of added) {
    // `only` keeps the other tests of its file from running.
    const isOnly = test.marks.has("only");
    note(test, { message: `the test is new${isOnly ? ", and marked only" : ""}`, weakens: isOnly });
  }
}

/** Nothing says whether a changed assertion asks for less, so it counts as lost. */
function between(old: WrittenTest, now: WrittenTest): Change[] {
  const onlyOn = (test: WrittenTest, other: WrittenTest) => [...test.marks].filter((mark) => !other.marks.has(mark));
  return [
    ...onlyOn(now, old).map((mark) => ({ message: `it is now marked ${mark}`, weakens: true })),
    ...onlyOn(old, now).map((mark) => ({ message: `it is no longer marked ${mark}`, weakens: false })),
    ...lacking(old, now).map((shown) => ({ message: `it lost or changed ${shown}`, weakens: true })),
    ...lacking(now, old).map((shown) => ({ message: `it gained ${shown}`, weakens: false })),
  ];
}

/** The checks of `test` that `other` does not have, or has less often. */
function lacking(test: WrittenTest, other: WrittenTest): string[] {
  const left = other.checks.map(({ form }) => form);
  return test.checks.flatMap(({ form, shown }) => {
    const at = left.indexOf(form);
    if (at >= 0) left.splice(at, 1);
    return at < 0 ? [shown] : [];
  });
}
