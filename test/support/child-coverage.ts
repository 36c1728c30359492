import { expect } from "vitest";

/** Counting slows a process down, most of all one that loads an SDK or a runner. These files suffice for every floor. */
const COUNTED = [
  /\/test\/cli\//,
  /\/test\/runners\/(contract\/built-in|vitest\/(example|projects))\./,
  /\/test\/(upkeep\/(refresh|review)|view\/server)\./,
  /\/test\/(compat\/format-2|replay\/observed-indirectly|cases\/commands)\./,
  /\/test\/upkeep\/(accept\/flows|faults\/one-fault)\./,
  /\/test\/run\/exec-tests\./,
  /\/test\/replay\/(agent-edits|effects|resume)\./,
];

// Under `npm run test:coverage`, each Node process that these tests start counts the lines that it runs.
if (process.env.FLOWTAPE_CHILD_COVERAGE && COUNTED.some((files) => files.test(expect.getState().testPath)))
  process.env.NODE_V8_COVERAGE = process.env.FLOWTAPE_CHILD_COVERAGE;
