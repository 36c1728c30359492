/** Reads which runners a project's test script starts, and with which arguments. */
import type { SyntaxNode } from "unbash";
import { esModuleOnDemand } from "../../core/load/on-demand.ts";
import { escapeRegExp } from "../../core/text.ts";

const unbash = esModuleOnDemand<typeof import("unbash")>("unbash");

export type Runner = "vitest" | "jest" | "mocha" | "node:test";

export interface RunnerCall {
  runner: Runner;
  /** The name of the script that holds it. */
  script: string;
  args: string[];
  /** The script has changed its directory, so the runner may read any config. */
  isElsewhere: boolean;
}

/** A runner's program, by its name or by its path under `node_modules`. */
const PROGRAM = /^(?:(?:.*\/)?node_modules\/.*\/)?_?(vitest|jest|mocha)(?:\.m?js|@.*)?$/;
const PACKAGE_MANAGER = /^(npm|pnpm|yarn|bun)$/;
const SCRIPT_LIST = /^(npm-run-all|run-s|run-p)$/;
/** With one of these, a package manager runs the script or the program of another package. */
const OTHER_PACKAGE = /^(-r|--recursive|-F|--filter|-C|--dir|--cwd|--prefix|-w|-ws|--workspaces?|workspaces?)(=|$)/;

/** The script that runs the tests: `test`, or else the first such as `test:unit`, or else the first that starts a runner. */
export function testScript(scripts: Map<string, string>): string | undefined {
  const names = [...scripts.keys()];
  if (scripts.has("test")) return "test";
  const starting = names.filter((name) => !name.includes("watch") && runnerCalls(scripts, name).length > 0);
  return starting.find((name) => name.startsWith("test")) ?? starting[0];
}

/** The runners that a script starts, itself or through other scripts. `passed` are the arguments that it was given. */
export function runnerCalls(
  scripts: Map<string, string>,
  script: string,
  passed: string[] = [],
  callers: string[] = [],
): RunnerCall[] {
  if (callers.includes(script)) return [];
  const commands = unbash()
    .parse(scripts.get(script) ?? "")
    .commands.flatMap(commandsOf);
  commands.at(-1)?.push(...passed);
  let isElsewhere = false;
  return commands.flatMap((words) => {
    const manager = words.findIndex((word) => PACKAGE_MANAGER.test(word));
    const leavesPackage = manager >= 0 && words.slice(manager + 1).some((word) => OTHER_PACKAGE.test(word));
    isElsewhere ||= words[0] === "cd" || words[0] === "pushd";
    const inner = scriptsCalled(words, scripts).flatMap(({ name, args }) =>
      runnerCalls(scripts, name, args, [...callers, script]),
    );
    const calls = inner.length > 0 ? inner : directCall(words, script);
    return calls.map((call) => ({ ...call, isElsewhere: call.isElsewhere || isElsewhere || leavesPackage }));
  });
}

function commandsOf(node: SyntaxNode): string[][] {
  if (node.type === "Statement" || node.type === "Redirected") return commandsOf(node.command);
  if (node.type === "Subshell" || node.type === "BraceGroup") return commandsOf(node.body);
  if (node.type === "AndOr" || node.type === "Pipeline" || node.type === "CompoundList")
    return node.commands.flatMap(commandsOf);
  if (node.type !== "Command") return [];
  return [[node.name ?? [], node.args].flat().map((word) => (word.type === "Word" ? word.value : word.text))];
}

function scriptsCalled(words: string[], scripts: Map<string, string>): { name: string; args: string[] }[] {
  if (words.some((word) => SCRIPT_LIST.test(word))) {
    const patterns = words.map((word) => new RegExp(`^${word.split(/\*+/).map(escapeRegExp).join(".*")}$`));
    return [...scripts.keys()]
      .filter((name) => patterns.some((one) => one.test(name)))
      .map((name) => ({ name, args: [] }));
  }
  const manager = words.findIndex((word) => PACKAGE_MANAGER.test(word) || word === "--run");
  const at = words.findIndex((word, index) => index > manager && !/^(-|run$|run-script$)/.test(word));
  const name = words[at];
  if (manager < 0 || name === undefined || !scripts.has(name)) return [];
  return [{ name, args: words.slice(at + 1).filter((word) => word !== "--") }];
}

function directCall(words: string[], script: string): RunnerCall[] {
  const at = words.findIndex((word) => PROGRAM.test(word));
  const runner = PROGRAM.exec(words[at] ?? "")?.[1] as Runner | undefined;
  if (runner) return [{ runner, script, args: words.slice(at + 1), isElsewhere: false }];
  const isNodeTest = words.includes("--test") && words.some((word) => word === "node" || word === "tsx");
  return isNodeTest ? [{ runner: "node:test", script, args: [], isElsewhere: false }] : [];
}

/** The value of the last of these flags, as `--flag value` or `--flag=value`. Empty for a flag that has none. */
export function flagValue(args: string[], ...flags: string[]): string | undefined {
  const at = args.findLastIndex((word) => flags.includes(word.split("=")[0] as string));
  const word = args[at];
  if (word === undefined) return undefined;
  return word.includes("=") ? word.slice(word.indexOf("=") + 1) : (args[at + 1] ?? "");
}
