import { describe, expect, onTestFinished, test, vi } from "vitest";
import { readKwargs } from "../../cli/flags.ts";
import { findConfig } from "../../src/core/config/find-config.ts";
import { loadConfig } from "../../src/core/config/load-config.ts";
import { parseJson } from "../../src/core/fs/typed-file.ts";
import { createWorkspace } from "../support/runs.ts";

const CONFIGS = {
  json: '{\n  "defaults": { "model": "größer" }\n}\n',
  toml: '[defaults]\nmodel = "größer"\n',
  ts: 'const model: string = "größer";\nexport default { defaults: { model } };\n',
  js: 'export default {\n  defaults: { model: "größer" } };\n',
  cjs: 'module.exports = {\n  defaults: { model: "größer" } };\n',
};

describe.each([
  ["plainly", (text) => text],
  ["with a byte-order mark and CRLF", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
  ["as UTF-16 by PowerShell", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
  ["as big-endian UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
])("saved %s", (_, save) => {
  test.each(Object.keys(CONFIGS))("a %s config reads the same", async (ending) => {
    const { root } = createWorkspace({ [`flowtape.config.${ending}`]: save(CONFIGS[ending]) });
    expect(await loadConfig(findConfig(root))).toEqual({ defaults: { model: "größer" } });
  });

  test("kwargs read the same", () => {
    const path = createWorkspace({ "kwargs.json": save(CONFIGS.json) }).path("kwargs.json");
    expect(readKwargs(`@${path}`)).toEqual({ defaults: { model: "größer" } });
  });
});

test.each([
  [
    { "flowtape.config.json": { defaults: { modle: "x" } } },
    /config\.json is not.*"modle" in defaults; did you mean "model"\?/s,
  ],
  [{ "flowtape.config.json": '{\n"a": 1,\n}' }, /config\.json\n.*not valid JSON.*line 3/],
  [{ "flowtape.config.toml": "[defaults" }, /cannot read the config .*config\.toml/],
  [{ "flowtape.config.ts": "export const config = {};" }, /has no default export/],
  [{ "flowtape.config.json": { redact: [{ pattern: "(" }] } }, /not a valid regular expression/],
  [{ "flowtape.config.json": {}, "flowtape.config.toml": "" }, /there are two configs/],
])("a wrong config is refused with its file and the cause: %#", async (files, message) => {
  await expect(createWorkspace(files).run(() => 1)).rejects.toMatchObject({
    name: "UsageError",
    message: expect.stringMatching(message),
  });
});

test("JSON that nests too deep is refused unparsed, since parsing it can take gigabytes", () => {
  const parse = vi.spyOn(JSON, "parse");
  onTestFinished(() => parse.mockRestore());
  expect(() => parseJson("[".repeat(1000) + "]".repeat(1000))).toThrow("it nests deeper than 512 levels");
  expect(parse).not.toHaveBeenCalled();
});
