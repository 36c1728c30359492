import { expect } from "vitest";

/** Counting slows a process by half, since it cannot start from bytecode. These files reach every floor by themselves. */
const COUNTED = [
  /\/test\/(cli|compat)\//,
  /\/test\/runners\/(contract\/built-in|vitest\/(projects|example))\./,
  /\/test\/upkeep\/(refresh|review|mv|test-decks)\./,
  /\/test\/(view\/server|replay\/observed|run\/fork\/commits|cases\/commands)\./,
];

// Under `npm run test:coverage`, each Node process that these tests start counts the lines that it runs.
if (process.env.FLOWTAPE_CHILD_COVERAGE && COUNTED.some((files) => files.test(expect.getState().testPath)))
  process.env.NODE_V8_COVERAGE = process.env.FLOWTAPE_CHILD_COVERAGE;
