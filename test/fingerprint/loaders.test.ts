import { expect, test } from "vitest";
import { createProject, REPOSITORY } from "../support/project.ts";

const FLOW = `import { agentTask, task } from "flowtape";
import { z } from "zod";
import { shout } from "./helper.ts";

interface Options { times?: number }
const SUFFIX = "ä!" as const;
// A comment, which some loaders keep.
function repeat<T extends string>(text: T, { times = 2 }: Options = {}): string {
  return text.repeat(times) + SUFFIX;
}
const make = task("make", {
  params: z.object({ keys: z.record(z.string(), z.number()) }),
  inputs: ["data/*"],
  validators: { named: function named(value: string) { return value ? [] : ["empty"]; } },
  run: async ({ unit }): Promise<string> => shout(repeat(unit satisfies string)),
});
const ask = agentTask("ask", { instructions: ({ unit }) => \`Ask
\${unit}\`, output: z.object({ n: z.int() }) });

export const flow = () => Promise.all([make.settle("u", { keys: { z: 1, "ä": 2, a: 3 } }), ask.settle("u")]);
`;
const MAIN = `import { runFlow } from "flowtape";
import { flow } from "./flow.ts";
export const report = await runFlow(flow, {}, { replay: true, onEvent() {} });
`;
const bin = (path) => `${REPOSITORY}/node_modules/${path}`;

test("a fingerprint is the same under the CLI, tsx, Vitest and tsc, and with other line ends and locales", async () => {
  const project = createProject(
    {
      "flow.ts": FLOW,
      "crlf.ts": `\ufeff${FLOW.replaceAll("\n", "\r\n")}`,
      "helper.ts": "export const shout = (text: string) => text.toUpperCase();",
      "main.ts": `${MAIN}console.log(JSON.stringify(report));`,
      "main.test.ts": `import { writeFileSync } from "node:fs";\nimport { test } from "vitest";\n${MAIN}
test("runs", () => writeFileSync("vitest.json", JSON.stringify(report)));`,
      "tsconfig.json": {
        compilerOptions: {
          module: "nodenext",
          target: "es2022",
          outDir: "out",
          rewriteRelativeImportExtensions: true,
          noCheck: true,
        },
        files: ["main.ts"],
      },
      ...Object.fromEntries(["a", "z", "ä"].map((name) => [`data/${name}`, name])),
    },
    { packages: ["vitest"] },
  );
  const json = async (run) => (await run).json;
  const reports = await Promise.all([
    json(project.cli("run flow.ts:flow --replay --json", { env: { LC_ALL: "de_DE.UTF-8" } })),
    json(project.cli("run crlf.ts:flow --replay --json", { env: { LC_ALL: "sv_SE.UTF-8", TZ: "Asia/Tokyo" } })),
    json(project.node([bin("tsx/dist/cli.mjs"), "main.ts"])),
    project.node([bin("vitest/vitest.mjs"), "run", "main.test.ts"]).then(() => project.readJson("vitest.json")),
    project.node([bin("typescript/bin/tsc")]).then(() => json(project.node(["out/main.js"]))),
  ]);
  const fingerprints = reports.map((report) => report.tasks.map((task) => task.fingerprint));
  expect(fingerprints[0]).toEqual(Array(2).fill(expect.stringMatching(/^[0-9a-f]{64}$/)));
  expect(fingerprints).toEqual(Array(5).fill(fingerprints[0]));
});
