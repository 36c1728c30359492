import { expect, test, vi } from "vitest";
import { nodeTest } from "./contract/runners.ts";
import { createSuite, testFile } from "./contract/suite.ts";

vi.setConfig({ testTimeout: 120_000 });

const runner = nodeTest(process.execPath, "module");
const CALLS = `
  const viaHttp = () => new Promise((resolve, reject) => {
    const outgoing = http.request(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST" }, (response) => {
      response.on("data", (chunk) => saw("http", String(chunk))).on("end", resolve);
    });
    outgoing.on("error", reject).end(JSON.stringify({ messages: [{ content: "http" }] }));
  });`;
const suiteOf = (body, imports) =>
  createSuite(runner, { "a.test.js": testFile(runner, CALLS + body, { "node:http": "http", fs: "fs", ...imports }) });

test("a first call is recorded and played while readFileSync is a stub", async () => {
  const suite = await suiteOf(
    `test("asks", (t) => { t.mock.method(fs, "readFileSync", () => "{}"); return viaHttp(); });`,
  );
  expect((await suite.run("replay")).seen.http).toContain("no recorded answer");
  const { seen } = await suite.pass("record");
  expect(seen.http).toContain("http #1");
  expect((await suite.pass("replay")).seen).toEqual(seen);
});

/** As mock-fs does it, below the functions of `fs`. */
const withoutFiles = (work) => `
  test("asks", async () => {
    const binding = process.binding("fs");
    const real = { ...binding };
    for (const name of ["open", "openFileHandle", "readFileUtf8"])
      binding[name] = () => { throw Object.assign(new Error("ENOENT: hidden"), { code: "ENOENT" }); };
    try { await ${work}; } catch {}
    Object.assign(binding, real);
  });`;

test.each([
  ["fetch", 'ask("one")'],
  ["node:http", "viaHttp()"],
])("a call by %s that is caught still fails its test when flowtape cannot read its own code", async (_, call) => {
  const suite = await suiteOf(withoutFiles(call));
  const first = await suite.run("replay");
  expect([first.code, first.output]).toEqual([1, expect.stringContaining('import "flowtape"')]);
  suite.project.edit("a.test.js", "const viaHttp", 'import "flowtape"; const viaHttp');
  const second = await suite.run("replay");
  expect([second.code, second.output]).toEqual([1, expect.stringContaining("restore it before the call")]);
  expect(suite.model.requests).toEqual([]);
});
