import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { createProject, REPOSITORY } from "../support/project.ts";

afterEach(() => vi.unstubAllEnvs());

function shellUnder(manager) {
  vi.stubEnv("npm_config_user_agent", manager);
  vi.resetModules();
  return import("../../src/core/process/shell.ts");
}

test.each([
  ["npm/10.8.2 node/v20", "npx flowtape"],
  ["pnpm/9.1.0 npm/? node/v20", "pnpm exec flowtape"],
  ["yarn/4.1.0 npm/? node/v20", "yarn flowtape"],
  ["bun/1.2.0 npm/? node/v22", "bunx flowtape"],
  ["", "flowtape"],
])("under %j a proposed command starts with %s", async (manager, start) => {
  const { flowtapeCommand } = await shellUnder(manager);
  expect(flowtapeCommand("refresh")).toBe(`${start} refresh`);
});

test("an argument is left alone", async () => {
  const { flowtapeCommand } = await shellUnder("npm/10");
  expect(flowtapeCommand("run", "flowtape", "do flowtape run")).toBe("npx flowtape run flowtape 'do flowtape run'");
});

test("a message has the prefix, and a JSON document is the same for everyone", async () => {
  const env = { npm_config_user_agent: "npm/10" };
  const project = createProject();
  expect((await project.cli("docs nothing", { env })).stderr).toContain("list them: npx flowtape docs\n");
  expect((await project.cli("docs --nothing", { env })).stderr).toContain("see its flags: npx flowtape docs --help\n");
  expect((await project.cli("docs nothing --json", { env })).stdout).toContain("list them: flowtape docs");
});

test("no message spells the start of a command out", async () => {
  const { stdout } = await createProject().cli("--help");
  const names = stdout.slice(stdout.indexOf("Every day:")).match(/(?<=^ {2})[a-z]+/gm);
  expect(names).toContain("demo");
  const proposed = new RegExp(`^(?!\\s*(#|/?\\*|//)).*(: |^ +|with )flowtape (${names.join("|")})\\b.*`, "gm");
  const files = ["src", "cli"]
    .flatMap((top) =>
      readdirSync(join(REPOSITORY, top), { recursive: true }).map((name) => join(REPOSITORY, top, name)),
    )
    .filter((path) => path.endsWith(".ts"));
  expect(files.flatMap((path) => readFileSync(path, "utf8").match(proposed) ?? [])).toEqual([]);
});
