import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Command } from "commander";
import { parseSync } from "oxc-parser";
import { expect, onTestFinished, test, vi } from "vitest";
import { REPOSITORY } from "../support/project.ts";

// Users depend on every line of these snapshots. Add to them with `-u`; a line never changes or goes.

/** What a module exports, types too. */
function exportsOf(file) {
  const { staticExports } = parseSync(file, readFileSync(file, "utf8")).module;
  return staticExports
    .flatMap(({ entries }) => entries)
    .flatMap(({ exportName, moduleRequest, isType }) => {
      if (exportName.kind === "None") return exportsOf(join(dirname(file), moduleRequest.value));
      return `${isType ? "type " : ""}${exportName.name ?? "default"}`;
    });
}

test("the exports of every entry point", async () => {
  const { exports, bin } = JSON.parse(readFileSync(join(REPOSITORY, "package.json"), "utf8"));
  const lines = Object.entries(exports).flatMap(([entry, { default: built }]) => {
    const names = built ? exportsOf(join(REPOSITORY, built.replace("dist/", "").replace(/js$/, "ts"))) : [];
    return [join("flowtape", entry), ...names.sort().map((name) => `  ${name}`)];
  });
  await expect([...lines, `bin ${Object.keys(bin)}`, ""].join("\n")).toMatchFileSnapshot("exports.txt");
});

test("the arguments and flags of every command", async () => {
  const parse = vi.spyOn(Command.prototype, "parseAsync").mockResolvedValue(undefined);
  const { argv } = process;
  onTestFinished(() => {
    process.argv = argv;
    parse.mockRestore();
  });
  process.argv = ["node", "flowtape", "--help"];
  // The source, since the build has a copy of commander of its own.
  await import("../../cli/main.ts");
  const describe = (command) => [
    `${command.name()} ${command.usage()}`,
    ...command.options.map(({ flags, argChoices = [] }) => `  ${[flags, ...argChoices].join(" ")}`).sort(),
  ];
  const [program] = parse.mock.contexts;
  for (const command of program.commands)
    (await import(join(REPOSITORY, `cli/commands/${command.name()}.ts`))).define(command);
  const commands = program.commands.toSorted((a, b) => (a.name() < b.name() ? -1 : 1));
  await expect(`${[program, ...commands].flatMap(describe).join("\n")}\n`).toMatchFileSnapshot("flags.txt");
});
