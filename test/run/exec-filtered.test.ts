import { expect, test } from "vitest";
import { countingModel } from "../support/counting-model.ts";
import { createProject } from "../support/project.ts";

/** Asks each prompt of `prompts.json`, or as many as its argument says, and swallows every error. */
const MAIN = `
  import { readFileSync } from "node:fs";
  for (const content of JSON.parse(readFileSync("prompts.json")).slice(0, process.argv[2])) {
    const body = JSON.stringify({ model: "m", messages: [{ role: "user", content }] });
    const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
    console.log((await response.json()).choices?.[0].message.content);
  }`;

async function recorded(prompts) {
  const model = await countingModel();
  const project = createProject({ "main.mjs": MAIN, "prompts.json": prompts });
  const exec = (mode, ...filter) =>
    project.cli(["exec", `--${mode}`, "tapes/c", "--", "node", "main.mjs", ...filter], { env: model.env });
  await exec("record");
  return { project, exec };
}

test("a filtered recording replaces only as many equal requests' answers as it sent", async () => {
  const { exec } = await recorded(["hi", "hi", "hi"]);
  await exec("record", "1");
  expect(await exec("replay")).toMatchObject({ code: 0, stdout: "hi #4\nhi #2\nhi #3\n" });
});

test("a command's miss makes its tape changed, past a filtered run, until it is recorded", async () => {
  const { project, exec } = await recorded(["one", "two"]);
  project.write({ "prompts.json": ["one", "other"] });
  expect((await exec("replay")).code).toBe(1);
  expect((await exec("replay", "1")).code).toBe(0);
  expect(await project.cli("freshness --json")).toMatchObject({
    code: 1,
    json: { tapes: [{ key: "command", status: "changed", problem: expect.stringContaining("+ other") }] },
  });
  const accepted = await project.cli("accept --key command --reason harmless");
  expect(accepted.code).not.toBe(0);
  expect(accepted.stderr).toMatch(/only running the tests tells[\s\S]*flowtape accept tapes\/c .* -- node main\.mjs/);
  await exec("record-missing");
  expect((await project.cli("freshness")).code).toBe(0);
});

test("freshness proposes the command that missed, which pays for nothing else, though the deck has another", async () => {
  const { project, exec } = await recorded(["one", "two"]);
  project.write({ "prompts.json": ["one", "other"] });
  await exec("replay", "2");
  const command = "flowtape exec --record-missing tapes/c -- node main.mjs 2";
  expect((await project.cli("freshness --json")).json.next).toEqual([command]);
  expect((await project.cli("rerecord --yes --json")).stdout).toContain(command);
  expect(await exec("record-missing", "2")).toMatchObject({ code: 0, stdout: "one #1\nother #3\n" });
  expect((await project.cli("freshness")).code).toBe(0);
});
