import { expect, test } from "vitest";
import { trafficTape } from "../../src/run/deck/root-traffic.ts";
import { MemoryBlobs } from "../../src/tape/blobs.ts";
import { diffTapes } from "../../src/upkeep/read/diff.ts";
import { outcomeRows } from "../../src/upkeep/read/outcome-lines.ts";

const blobs = new MemoryBlobs();

/** The tape of an agent that fixed a ticket. */
function fix(unit, change = {}) {
  const {
    files,
    commands,
    failing,
    printed = "",
    turns,
    ...attempt
  } = {
    files: {
      [`src/${unit}.ts`]: "export const fixed = true;",
      [`test/${unit}.test.ts`]: "test('fixed', () => {\nexpect(fixed).toBe(true) });",
    },
    commands: ["cat README.md", "npm test 2>&1 | tail -5"],
    turns: 4,
    output: { summary: "Fixed.", tested: true, points: ["one", "two"] },
    ...change,
  };
  const events = commands.flatMap((command, id) => [
    { type: "tool_call", id: `${id}`, name: "Bash", input: { command } },
    { type: "tool_result", id: `${id}`, text: printed, failed: command === failing },
  ]);
  const tape = trafficTape(`fix-${unit}`, {
    files: Object.entries(files).map(([path, text]) => ({
      path,
      before: null,
      after: { type: "file", hash: blobs.put(text), size: text.length },
    })),
    transcript: blobs.put(events.map((event) => JSON.stringify(event)).join("\n")),
    usage: { turns, costUsd: turns / 100 },
    ...attempt,
  });
  return { ...tape, type: "agent", kind: "fix", unit };
}

function rows(before, after) {
  const [old, current] = [before, after].map((tapes) => ({
    tapes: new Map(tapes.map((tape) => [tape.key, tape])),
    blobs,
  }));
  return outcomeRows(diffTapes(old, current));
}

const units = Array.from({ length: 30 }, (_, n) => `u${n}`);
const reworded = { output: { summary: "It is fixed.", tested: true, points: ["one", "two"] } };

test.for([
  [{ files: { "src/z.ts": "export const fixed = true;" } }, "no longer writes test/z.test.ts"],
  [
    { files: { "src/z.ts": "export const fixed = true;", "test/z.test.ts": "// todo" } },
    "writes half or less of test/z.test.ts",
  ],
  [{ commands: ["cat README.md"] }, "no longer runs `npm test`"],
  [{ commands: ["npm test"], failing: "npm test" }, "ends with a failure of `npm test`"],
  [{ commands: ["npm test"], printed: "Exit code 1\nAssertionError" }, "ends with a failure of `npm test`"],
  [
    {
      files: {
        "src/z.ts": "export const fixed = true;",
        "test/z.test.ts": "test('fixed', () => {\n// expect(fixed).toBe(true) });",
      },
    },
    "test/z.test.ts has 0 assertions, was 1",
  ],
  [
    { output: { summary: "I could not finish.", tested: true, points: ["one", "two"] } },
    'now says "I could not finish."',
  ],
  [{ turns: 8 }, "takes 8 turns, was 4"],
  [
    { stop: "invalid_output", reason: "hasTest: no test was written" },
    "ends invalid_output, was completed: hasTest: no test was written",
  ],
  [{ corrections: [["hasTest: no test was written"]] }, "needed 1 more try: hasTest: no test was written"],
  [{ output: { summary: "Fixed.", tested: false, points: ["one", "two"] } }, "now has output.tested true → false"],
  [{ output: { summary: "Fixed.", tested: true, points: ["one"] } }, "lacks output.points[1]"],
])("among thirty reworded tapes, a loss is the first line: %j", ([change, words]) => {
  const found = rows(
    [...units, "z"].map((unit) => fix(unit)),
    [...units.map((unit) => fix(unit, reworded)), fix("z", change)],
  );
  expect(found).toEqual([
    expect.stringContaining(`lost    fix-z: ${words}`),
    "changed 30 tapes (fix-u0, fix-u1, fix-u10, and 27 more): output changed",
  ]);
});

test("like losses are counted, with their figures added up", () => {
  const lazy = (unit) => fix(unit, { files: { [`src/${unit}.ts`]: "export const fixed = true;" }, turns: 3 });
  expect(
    rows(
      units.map((unit) => fix(unit)),
      units.map(lazy),
    ),
  ).toEqual([
    "lost    30 tapes (fix-u0, fix-u1, fix-u10, and 27 more): no longer writes test/{unit}.test.ts; turns 120 → 90; cost $1.20 → $0.90",
  ]);
});

test("another spelling of a command, or doing without a look at a file, is no loss", () => {
  expect(rows([fix("a")], [fix("a", { commands: ["CI=1 npm test -- --bail"] })])).toEqual([
    expect.stringMatching(/^changed fix-a: does without `cat`/),
  ]);
});

test("a unit that is also a figure or a word of the line is left as it is", () => {
  const slow = (unit) => fix(unit, { turns: 8, commands: ["cat README.md"] });
  const named = ["4", "8", "runs"];
  expect(
    rows(
      named.map((unit) => fix(unit)),
      named.map(slow),
    ),
  ).toEqual([
    "lost    3 tapes (fix-4, fix-8, fix-runs): no longer runs `npm test`; takes 8 turns, was 4; does without `tail`; turns 12 → 24; cost $0.12 → $0.24",
  ]);
});
