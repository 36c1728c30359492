import { expect, test } from "vitest";
import { z } from "zod";
import { tapeDiffText } from "../../cli/print/diff-text.ts";
import { sha256 } from "../../src/core/hash.ts";
import { MemoryBlobs } from "../../src/tape/blobs.ts";
import { tapeSchema } from "../../src/tape/format.ts";
import { lineUp } from "../../src/upkeep/read/conversation-diff.ts";
import { diffTapes } from "../../src/upkeep/read/diff.ts";
import { fileDiff } from "../../src/upkeep/read/file-diff.ts";
import { comparisonView } from "../../src/view/resources/compare.ts";
import { tapeSummary } from "../../src/view/resources/tape.ts";
import { modelCall, stored, toolConversation, transcriptOf } from "../view/support.ts";

const blobs = new MemoryBlobs();
const fileOf = (text) => ({ type: "file", hash: blobs.put(text), size: text.length });

function tapeWith(attempt = {}, fields = {}) {
  const hash = sha256("");
  return {
    ...{ format: 2, type: "function", kind: "job", unit: null, key: "job", recordedAt: "2026-01-01T00:00:00Z" },
    ...{ fingerprint: hash, fingerprintVersion: 2, partHashes: { definition: hash, params: hash, inputs: hash } },
    ...{ definition: {}, params: {}, inputs: {}, attempts: [{ stop: "completed", ...attempt }], ...fields },
  };
}

/** What `diff` and `rerecord` print below the heading, and what the viewer shows. */
function compared(before, after) {
  const [found] = diffTapes(...[before, after].map((tape) => ({ tapes: new Map([["job/job", tape]]), blobs })));
  const view = comparisonView({ tape: before, blobs }, { tape: after, blobs });
  const isCostOther = tapeSummary(before).usage?.costUsd !== tapeSummary(after).usage?.costUsd;
  return {
    found,
    view,
    printed: found
      ? tapeDiffText({ deck: "tapes", ...found }, true)
          .split("\n")
          .slice(1)
          .join("\n")
      : "",
    isShown: view.sections.length + view.files.length + view.conversations.length > 0 || isCostOther,
  };
}

/** The fields that may differ between two recordings of the same behaviour. Any other must show. */
const NOT_COMPARED = {
  "when, and how fast": /^(recordedAt|order\b.*|.*\.durationMs|.*\.date)$/,
  "flowtape's bookkeeping":
    /^(format|fingerprint.*|partHashes.*|lineage.*|superseded.*|accepted.*fingerprint|.*\.noOutput|.*\.captured\b.*)$/,
  "who ran it, and on which branch": /\.git\.(branch|.*\.(committer|tagger)\..*)$/,
  "follows from content that is compared":
    /^observed\.(texts.*|code\.(hash|files.*))$|\.files\[\]\.after\.(lfHash|hashOnly)$/,
  "the workspace's, not the task's": /\.files\[\]\.before\b|^workspaceHash$/,
  // The test of exchanges below changes these through the code that stores them.
  "how a body is stored": /\.exchanges\.(sidecars.*|calls\[\]\.(request|response)\.(json|text|form|parts|blob|reply))$/,
};

const [first, second] = ["1", "2"].map(sha256);
const listing = (text) => blobs.put(JSON.stringify([{ file: "a.ts", name: "f", hash: sha256(text), text }]));
const exchanges = stored([modelCall("https://example.com/search", { q: 1 }, { hits: 1 })], blobs);

/** Two values for the fields whose schema does not say what they hold. */
const EXAMPLES = {
  "attempts[].transcript": ["a", "b"].map((text) => blobs.put(transcriptOf([{ type: "tool_result", text }]))),
  "observed.code.pieces": ["a", "b"].map(listing),
  "observed.filesBlob": [first, second].map((hash) => blobs.put(JSON.stringify({ "a.txt": hash }))),
  "observed.workspace.files": ["a", "b"].map((state) =>
    blobs.put(JSON.stringify({ tracked: { "a.txt": state }, untracked: {} })),
  ),
  "attempts[].tasks[]": [1, 2].map((output) => tapeWith({ output })),
};

/** For each field below `schema`: its path, and two values of `schema` that differ in that field alone. */
function* variations(schema, path) {
  const within = function* (inner, innerPath, wrap) {
    for (const [field, one, other] of variations(inner, innerPath)) {
      const wrapped = wrap(one);
      yield [field, wrapped, one === other ? wrapped : wrap(other)];
    }
  };
  const choices = schema.anyOf ?? schema.oneOf;
  if (EXAMPLES[path]) yield [path, ...EXAMPLES[path]];
  else if (choices) for (const choice of choices) yield* variations(choice, path);
  else if (schema.properties) {
    const pathOf = (name) => (path ? `${path}.${name}` : name);
    const required = (schema.required ?? []).map((name) => [
      name,
      variations(schema.properties[name], pathOf(name)).next().value[1],
    ]);
    const base = path === "attempts[].exchanges" ? exchanges : Object.fromEntries(required);
    for (const [name, field] of Object.entries(schema.properties)) {
      for (const [at, one, other] of variations(field, pathOf(name))) {
        // A required field with one possible value cannot differ.
        const isFixed = one === other && schema.required?.includes(name);
        yield [
          at,
          { ...base, [name]: one },
          isFixed ? undefined : { ...base, [name]: one === other ? undefined : other },
        ];
      }
    }
  } else if (schema.items) yield* within(schema.items, `${path}[]`, (item) => (item === undefined ? item : [item]));
  else if (schema.propertyNames) yield* within(schema.additionalProperties, `${path}.*`, (value) => ({ name: value }));
  else if (schema.enum) yield [path, schema.enum[0], schema.enum.at(-1)];
  else if ("const" in schema) yield [path, schema.const, schema.const];
  else if (schema.type === "boolean") yield [path, true, false];
  else if (/integer|number/.test(schema.type)) yield [path, 200, 201];
  else if (schema.type === "string") yield [path, first, second];
  else if (schema.type !== "null") yield [path, { name: 1 }, { name: 2 }];
}

test("a change to any one field of the tape format shows, in the terminal and in the viewer", () => {
  const schema = z.toJSONSchema(tapeSchema, { unrepresentable: "any" });
  const walked = [...variations(schema, "")].filter(
    ([path, , other]) => other && !Object.values(NOT_COMPARED).some((rule) => rule.test(path)),
  );
  const unseen = walked.flatMap(([path, one, other]) => {
    const { printed, isShown, found } = compared(one, other);
    return printed !== "" && isShown && found.status === "changed" ? [] : [`${path} ${found?.problem ?? ""}`];
  });
  expect(unseen, unseen.join("; ")).toEqual([]);
  expect(walked.map(([path]) => path)).toEqual(
    expect.arrayContaining(["fork", "observed.variables.*", "attempts[].model", "attempts[].git.commits[].message"]),
  );
});

test("a tape that was only recorded at another time is the same", () => {
  const [before, after] = [1, 2].map((day) =>
    tapeWith(
      { durationMs: day, exchanges: stored(toolConversation(), blobs) },
      { recordedAt: `2026-01-0${day}T00:00:00Z` },
    ),
  );
  expect(compared(before, after)).toMatchObject({ found: undefined, isShown: false });
});

const post = (request, reply) => [modelCall("https://example.com/search", request, reply)];
const chat = (messages, reason = "stop") =>
  modelCall(
    "https://api.openai.com/v1/chat/completions",
    { messages },
    { choices: [{ message: { content: "Yes." }, finish_reason: reason }] },
  );
const [rule, question] = [
  { role: "system", content: "Be brief." },
  { role: "user", content: "Well?" },
];

test.each([
  ["a request's body", post({ q: "a" }, {}), post({ q: "b" }, {}), "request.q"],
  ["the end of a long reply", ...["a", "b"].map((end) => post({}, { text: "x".repeat(5000), end })), "reply.end"],
  ["a stop reason", [chat([question])], [chat([question], "length")], '+ "length"'],
  [
    "a message that is no longer repeated",
    [chat([rule, question]), chat([rule, question])],
    [chat([rule, question]), chat([question])],
    "requests[1]",
  ],
])("%s shows", (_, before, after, text) => {
  const { printed, isShown } = compared(
    ...[before, after].map((calls) => tapeWith({ exchanges: stored(calls, blobs) })),
  );
  expect([printed, isShown]).toEqual([expect.stringContaining(text), true]);
});

test.each([undefined, "claude"])("conversations part at the turn whose tool result differs (agent: %s)", (agent) => {
  const [before, after] = ["rain", "sun"].map((weather) =>
    tapeWith({ agent, exchanges: stored(toolConversation({ weather }), blobs) }),
  );
  const { printed, view } = compared(before, after);
  // An agent's results are compared in the order of their calls.
  expect(printed).toBe(`  model calls: they part at turn 2
    turn 2, line ${agent ? 1 : 2}
      - [result] rain
      + [result] sun`);
  expect(view.conversations).toMatchObject([{ partsAt: 2, turns: [{ isSame: true }, { isSame: false }] }]);
});

test("the turns after an added one are still paired", () => {
  const pairs = lineUp(["a", "b", "c", "d"], ["a", "new", "b", "C", "more"]);
  expect(pairs.map(({ before, after, isSame }) => `${before?.text ?? "-"} ${after?.text ?? "-"} ${isSame}`)).toEqual([
    "a a true",
    "- new false",
    "b b true",
    "c C false",
    "d more false",
  ]);
});

test("a file that only one recording touched is compared with its starting content", () => {
  const touched = tapeWith({ files: [{ path: "a.txt", before: fileOf("one\ntwo\n"), after: fileOf("one\n2\n") }] });
  const added = compared(tapeWith(), touched);
  expect(added.found.files).toEqual([{ path: "a.txt", diff: "@@ -1,2 +1,2 @@\n one\n-two\n+2" }]);
  expect(added.view.files).toMatchObject([{ change: "modified", patch: added.found.files[0].diff }]);
  expect(compared(touched, tapeWith()).found.files).toEqual([
    { path: "a.txt", diff: "it is no longer changed\n@@ -1,2 +1,2 @@\n one\n-2\n+two" },
  ]);
});

test("every line of a file of over 5,000 can be read, new or rewritten", () => {
  const lines = (word) => Array.from({ length: 6000 }, (_, at) => `${word} ${at}\n`).join("");
  const diffFrom = (before) => fileDiff({ path: "a", before, after: fileOf(lines("new")) }, blobs).patch;
  expect(diffFrom(null)).toMatch(/^@@ -0,0 \+1,6000 @@\n\+new 0\n.*\+new 5999$/s);
  expect(diffFrom(fileOf(lines("old")))).toMatch(
    /^@@ -1,6000 \+1,6000 @@\n-old 0\n.*-old 5999\n\+new 0\n.*\+new 5999$/s,
  );
});
