import { chmodSync, symlinkSync } from "node:fs";
import { delimiter, dirname } from "node:path";
import { expect } from "vitest";
import { countingModel } from "../../support/counting-model.ts";
import { createProject, Project, temporaryDirectory } from "../../support/project.ts";

/** `ask` calls the model with the `fetch` that it found at load; `saw` notes what a test got, for the run's `seen`. */
const HELPERS = `
  const saw = (name, value) => appendFileSync(process.env.SEEN, JSON.stringify([name, value]) + "\\n");
  const { fetch } = globalThis;
  async function ask(content) {
    const body = JSON.stringify({ model: "m", messages: [{ role: "user", content }] });
    const headers = { authorization: "Bearer " + process.env.OPENAI_API_KEY };
    const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers, body });
    const reply = await response.json();
    if (reply.error) throw new Error(reply.error.message);
    return reply.choices[0].message.content;
  }
  const asks = (name, content = name) => async () => saw(name, await ask(content));`;

/** A test file in the runner's module system. `imports` maps a module to the names taken from it. */
export function testFile(runner, body, imports = {}) {
  const all = Object.entries({ "node:fs": "{ appendFileSync }", ...runner.imports, ...imports });
  const lines = all.map(([from, names]) =>
    runner.type === "module"
      ? `import ${names} from "${from}";`
      : `const ${names.replaceAll(" as ", ": ")} = require("${from}");`,
  );
  return [...lines, runner.dialect.replace(/\n/g, ""), HELPERS, body].join("\n");
}

/** A project that is set up for a runner, and a model to record against. */
export async function createSuite(runner, files) {
  const model = await countingModel();
  const link = (project) => {
    for (const [name, target] of Object.entries(runner.links ?? {}))
      symlinkSync(target, project.path("node_modules", name));
    return project.link("openai");
  };
  const suiteIn = (project, variables) => {
    const launch = async (start, env) => {
      const notes = new Project(temporaryDirectory()).write({ seen: "" });
      const ended = await start({ env: { ...variables, SEEN: notes.path("seen"), NO_COLOR: "1", ...env } }).ended;
      return { ...ended, output: ended.stdout + ended.stderr, seen: Object.fromEntries(notes.readLines("seen")) };
    };
    const run = (FLOWTAPE_MODE, args = [], env = {}) =>
      launch((options) => project.start(runner.node, [...runner.args, ...args], options), { FLOWTAPE_MODE, ...env });
    return {
      project,
      model,
      run,
      /** As `run`, and it must pass. */
      async pass(...args) {
        const result = await run(...args);
        expect(result.code, result.output).toBe(0);
        return result;
      },
      /** Runs a proposed command in a shell, where `npx` starts this runner. */
      shell(line, env) {
        const program = runner.args.find((word) => word.includes("node_modules"));
        const bin = new Project(temporaryDirectory()).write({ npx: `#!/bin/sh\nshift\nexec node "${program}" "$@"\n` });
        chmodSync(bin.path("npx"), 0o755);
        const PATH = [bin.root, dirname(runner.node), process.env.PATH].join(delimiter);
        return launch((options) => project.start("sh", ["-c", line], options), { PATH, ...env });
      },
      rerecord: (...flags) =>
        launch((options) =>
          project.startCli(["rerecord", "--yes", "--json", ...flags, "--", runner.node, ...runner.args], options),
        ),
      accept: () =>
        launch((options) =>
          project.startCli(
            ["accept", "--yes", "--json", "--reason", "reworded", "--", runner.node, ...runner.args],
            options,
          ),
        ),
      /** A clone of what is committed, in which there is no key. */
      clone: () => suiteIn(link(project.clone()), model.urls),
      /** The names on a file's tapes. */
      names: (file) =>
        Object.entries(project.tree(`tapes/${file}`))
          .filter(([path]) => path.endsWith(".json") && path !== "deck.json")
          .map(([, text]) => JSON.parse(text))
          .map((tape) => (tape.scope ? `${tape.scope}: ${tape.key}` : tape.key))
          .sort(),
    };
  };
  const setup = { "package.json": { type: runner.type }, ".gitignore": "node_modules\nruns\n", ...runner.files };
  return suiteIn(link(createProject({ ...setup, ...files })), model.env);
}
