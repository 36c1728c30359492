import { chmodSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect } from "vitest";
import { readUsage } from "../../../src/run/deck/usage.ts";
import { countingModel } from "../../support/counting-model.ts";
import { createProject, REPOSITORY, temporaryDirectory } from "../../support/project.ts";

export const VITEST = join(REPOSITORY, "node_modules/vitest/vitest.mjs");
const PACKAGES = ["vitest", "openai", "@anthropic-ai/sdk", "ai", "@ai-sdk/openai", "supertest", "undici"];

export function configWith(test = {}, options = {}) {
  return `import { flowtape } from "flowtape/vitest";
export default { plugins: [flowtape(${JSON.stringify(options)})], test: ${JSON.stringify({ testTimeout: 60_000, hookTimeout: 60_000, ...test })} };`;
}

/** `ask` calls the model through a client made at load; `saw` notes what a test got, for the run's `seen`. */
const HELPERS = `import { appendFileSync } from "node:fs";
export const saw = (name, value) => appendFileSync(process.env.SEEN, JSON.stringify([name, value]) + "\\n");
const { fetch } = globalThis;
export async function ask(content) {
  const body = JSON.stringify({ model: "m", messages: [{ role: "user", content }] });
  const headers = { authorization: "Bearer " + process.env.OPENAI_API_KEY };
  const reply = await (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers, body })).json();
  if (reply.error) throw new Error(reply.error.message);
  return reply.choices[0].message.content;
}`;

/** A project with the plugin, and a model to record against. Its files get Vitest's API and the helpers. */
export async function createSuite(files, config = configWith()) {
  const header = `import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from "vitest";
import { ask, saw } from "./helpers.js";\n`;
  const sources = Object.entries(files).map(([name, text]) => [name, /\.test\./.test(name) ? header + text : text]);
  const project = createProject(
    { "vitest.config.js": config, "helpers.js": HELPERS, ...Object.fromEntries(sources) },
    { packages: PACKAGES },
  );
  const model = await countingModel();
  const outside = createProject({ npx: `#!/bin/sh\nshift\nexec "${process.execPath}" "${VITEST}" "$@"\n` });
  chmodSync(outside.path("npx"), 0o755);

  const launch = (command, args, { env, cwd }) => {
    const notes = new project.constructor(temporaryDirectory()).write({ seen: "" });
    const PATH = outside.root + delimiter + process.env.PATH;
    const all = { ...model.env, SEEN: notes.path("seen"), NO_COLOR: "1", PATH, ...env };
    const started = project.start(command, args, { env: all, cwd });
    const ended = started.ended.then(({ code, stdout, stderr }) => ({
      code,
      output: stdout + stderr,
      seen: Object.fromEntries(notes.readLines("seen")),
    }));
    return { ...started, ended };
  };
  const start = (mode, args, { env = {}, cwd = "." } = {}) =>
    launch(process.execPath, [VITEST, ...args], { env: { FLOWTAPE_MODE: mode, ...env }, cwd });
  const run = (mode, args = [], options = {}) => start(mode, ["run", "--maxWorkers=1", ...args], options).ended;
  return {
    project,
    model,
    start,
    run,
    /** As `run`, and it must pass. */
    async pass(...args) {
      const result = await run(...args);
      expect(result.code, result.output).toBe(0);
      return result;
    },
    /** Runs a command line in a shell, where `npx vitest` is this repository's Vitest. */
    shell: (line, cwd = ".") => launch("sh", ["-c", line], { cwd }).ended,
    usage: (file) => readUsage(project.path("tapes", file), project.path("runs")),
    /** The names on a file's traffic tapes. */
    names: (file) =>
      Object.entries(project.tree(`tapes/${file}`))
        .filter(([path]) => path.endsWith(".json") && path !== "deck.json")
        .map(([, text]) => JSON.parse(text))
        .map((tape) => (tape.scope ? `${tape.scope}: ${tape.key}` : tape.key))
        .sort(),
  };
}
