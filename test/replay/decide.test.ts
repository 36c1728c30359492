import { expect, test } from "vitest";
import { decide } from "../../src/replay/choose/decide.ts";

const MODES = {
  record: { maySpend: true },
  replay: { plays: true },
  strict: { plays: true, strict: true },
  "record-missing": { plays: true, maySpend: true },
  "strict record-missing": { plays: true, maySpend: true, strict: true },
  rerecord: { plays: true, maySpend: true, rerecords: true },
};

// biome-ignore format: a row gives the decision in each of the modes above, in order; "-x" refuses because of x
const TABLE = [
  ["a fresh tape", { match: "exact" },                                  "record play play play play play"],
  ["a stale tape", { match: "stale" },                                  "record stale -stale stale record record"],
  ["a stale imported tape", { match: "stale", isImported: true },       "record -stale -stale record record record"],
  ["another call's stale tape", { match: "stale", belongsToAnother: true }, "record stale -stale record record record"],
  ["a borrowed tape", { match: "borrowed" },                            "record borrow borrow borrow borrow borrow"],
  ["no tape", { match: "missing" },                                     "record -missing -missing record record record"],
  ["a corrupt tape", { match: "corrupt" },                              "record -corrupt -corrupt -corrupt -corrupt record"],
  ["a newer format", { match: "corrupt", isNewerFormat: true },         "-corrupt -corrupt -corrupt -corrupt -corrupt -corrupt"],
  ["a file kept by hash", { match: "exact", isUnplayable: true },       "record -unplayable -unplayable record record record"],
  ["a missing blob", { match: "exact", lacksBlobs: true },              "record play play play play record"],
  ["a rate-limited tape", { match: "exact", wasRateLimited: true },     "record play play record record play"],
  ["a tape whose failure ended its recording", { match: "exact", hasFailed: true }, "record play play record record record"],
  ["a fresh tape that is to be proved", { match: "exact", proves: true }, "record prove prove prove prove prove"],
  ["a stale tape that is to be proved", { match: "stale", proves: true }, "record prove prove prove prove prove"],
  ["an executed task", { match: "exact", executes: true },              "record execute execute execute execute execute"],
  ["an executed task's stale tape", { match: "stale", executes: true }, "record execute execute execute record record"],
  ["an executed function with no tape", { match: "missing", executes: true }, "record execute execute record record record"],
  ["an executed agent with no tape", { match: "missing", executes: true, type: "agent" }, "record -missing -missing record record record"],
  ["an executed task's file kept by hash", { match: "exact", executes: true, isUnplayable: true }, "record execute execute execute execute execute"],
];

const short = ({ action, because }) => (action === "refuse" ? `-${because}` : action);

test.each(TABLE)("each mode decides what becomes of %s", (_, facts, expected) => {
  const decisions = Object.values(MODES).map((mode) => decide({ type: "function", ...mode, ...facts }));
  expect(decisions.map(short).join(" ")).toBe(expected);
});

test("rerecord records a fresh tape that it was asked for", () => {
  expect(decide({ ...MODES.rerecord, type: "agent", match: "exact", forced: true })).toEqual({ action: "record" });
});

test("a call that may not spend never goes live, whatever else is true of it", () => {
  const flags = [
    "strict",
    "rerecords",
    "executes",
    "isImported",
    "isUnplayable",
    "lacksBlobs",
    "wasRateLimited",
    "hasFailed",
    "proves",
  ];
  for (const match of ["exact", "stale", "borrowed", "missing", "corrupt"]) {
    for (let bits = 0; bits < 2 ** flags.length; bits++) {
      const facts = Object.fromEntries(flags.map((flag, at) => [flag, Boolean(bits & (1 << at))]));
      expect(decide({ match, type: "function", plays: true, ...facts }).action).not.toBe("record");
    }
  }
});
