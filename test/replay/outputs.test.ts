import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { z } from "zod";
import { counted, createWorkspace } from "../support/runs.ts";

test.each([
  ["transform", (text) => z.object({ name: z.string().transform((name) => (name.endsWith("!") ? name : text)) })],
  ["default", (text) => z.object({ name: z.string(), role: z.string().default(text) })],
  ["catch", (text) => z.object({ name: z.literal(["old!", "new!"]).catch(text) })],
])("an edited %s in an output schema gives today's value", async (_, schemaWith) => {
  const workspace = createWorkspace();
  const taskWith = (text) => counted("person", () => ({ name: "Ada" }), { output: schemaWith(text) });
  await workspace.record(taskWith("old!"));
  const { value, tasks } = await workspace.replay(taskWith("new!"));
  expect([value, tasks[0].source]).toEqual([schemaWith("new!").parse({ name: "Ada" }), "played"]);
});

test("the keys that a schema strips stay off the tape", async () => {
  const workspace = createWorkspace();
  const output = z.object({ rows: z.array(z.object({ id: z.number(), tag: z.string().default("none") })) });
  await workspace.record(counted("rows", () => ({ rows: [{ id: 1, note: "private" }], raw: "private" }), { output }));
  expect(workspace.tape("rows/rows").attempts[0].output).toEqual({ rows: [{ id: 1 }] });
});

test.each([
  ["a random id", z.string().default(() => randomUUID())],
  ["the time", z.number().default(() => Date.now())],
])("a default of %s replays as it was recorded", async (_, stamp) => {
  const workspace = createWorkspace();
  const stamped = counted("stamped", () => ({}), { output: z.object({ stamp }) });
  const { value } = await workspace.record(stamped);
  expect((await workspace.replay(stamped, { strict: true })).value).toEqual(value);
});

test("a regular expression's match replays with its groups and index", async () => {
  const workspace = createWorkspace();
  const find = counted("find", () => /(?<year>\d{4})/.exec("in 2024"));
  await workspace.record(find);
  const { value } = await workspace.replay(find, { strict: true });
  expect([[...value], value.groups.year, value.index, value.input]).toEqual([["2024", "2024"], "2024", 3, "in 2024"]);
});
