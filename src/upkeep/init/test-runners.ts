/** Gives each runner that a project's test script starts the line that tapes its tests. */

import { chmodSync, existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { isWritable } from "../../core/fs/access.ts";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { decodeText } from "../../core/fs/typed-file.ts";
import { escapeRegExp } from "../../core/text.ts";
import { lookAt } from "../../workspace/disk.ts";
import { ConfigObject, withFirstInYaml, withImport } from "./config-edits.ts";
import { PACKAGE, type Project } from "./project.ts";
import { flagValue, type Runner, type RunnerCall } from "./test-script.ts";

export interface RunnerSetup {
  runner: Runner;
  /** The file that holds the line, or should. */
  file: string;
  /** `manual`: the file is left as it is, because flowtape could not be sure of an edit. */
  status: "added" | "present" | "manual";
  line: string;
  /** With `manual`: what stands in the way, if that is more than the shape of the file. */
  reason?: string;
}

interface Change extends Pick<RunnerSetup, "file" | "line"> {
  /** Matches a file that has the line already. */
  present: RegExp;
  /** The whole file, if there is none. */
  created?: string;
  edit(text: string): string | undefined;
}

const SCRIPTS = ["ts", "mts", "cts", "js", "mjs", "cjs"];
const PLUGIN_IMPORT = 'import { flowtape } from "flowtape/vitest";';
/** The `--test` flag of a command that starts with `node` or `tsx`. */
const NODE_TEST = /(?<=\b(?:node|tsx) (?:[^&|;]* )?)--test(?= |$)/g;

const OLDEST: Partial<Record<Runner, string>> = { vitest: "3.1", jest: "29", mocha: "10" };
/** With one of these flags, a runner may not use the setting that its config file holds. */
const OVERRIDING: Partial<Record<Runner, string[]>> = {
  vitest: ["--root", "-r", "--workspace", "--browser"],
  jest: ["--projects", "--preset", "--rootDir"],
  mocha: ["--no-config", "--package", "--no-package"],
};

/** The runners that package.json depends on. */
export function listedRunners(project: Project): Runner[] {
  return (["vitest", "jest", "mocha"] as const).filter((name) => project.rangeOf(name) !== undefined);
}

export function setUpRunners(calls: RunnerCall[], project: Project): RunnerSetup[] {
  const setups = new Map<string, RunnerSetup>();
  for (const call of calls) {
    const change = changeFor(call, project);
    const path = resolve(project.root, change.file);
    const reason = obstacle(call, project);
    const status = reason ? "manual" : apply(change, path);
    const setup = { runner: call.runner, file: shownPath(path, project.cwd), status, line: change.line, reason };
    // Of two calls with one config, the one that was not taped is reported, or else the one that edited it.
    const key = `${call.runner} ${path}`;
    if (status !== "present" || !setups.has(key)) setups.set(key, setup);
  }
  return [...setups.values()];
}

/** What to add where, unless the config of this call has the line. */
export function unmetLine(call: RunnerCall, project: Project): string | undefined {
  const { file, line, present } = changeFor(call, project);
  const text = orNothing(() => readFileSync(resolve(project.root, file), "utf8")) ?? "";
  return present.test(text) ? undefined : `add to ${file}: ${line}`;
}

function firstFile({ root }: Project, stem: string, endings: string[]): string | undefined {
  return endings.map((ending) => `${stem}.${ending}`).find((name) => existsSync(join(root, name)));
}

function changeFor({ runner, args, script }: RunnerCall, project: Project): Change {
  if (runner === "node:test") return nodeTest(script);
  if (runner === "mocha") {
    const endings = ["cjs", "js", "mjs", "yaml", "yml", "jsonc", "json"];
    return mocha(flagValue(args, "--config") ?? firstFile(project, ".mocharc", endings));
  }
  const named = flagValue(args, "--config", "-c");
  if (runner === "jest") return jest(named ?? firstFile(project, "jest.config", [...SCRIPTS, "json"]));
  if (named !== undefined) return { ...vitest(named), created: undefined };
  const own = firstFile(project, "vitest.config", SCRIPTS) ?? firstFile(project, "vite.config", SCRIPTS);
  // Vitest looks upward for its config, and a new one here would hide the one that it uses now.
  const above = project.nearest(...["vitest", "vite"].flatMap((tool) => SCRIPTS.map((end) => `${tool}.config.${end}`)));
  if (own === undefined && above !== undefined) return { ...vitest(above), edit: () => undefined };
  return vitest(own);
}

/** Why the line might not tape this call's tests, or might break them. */
function obstacle({ runner, args, isElsewhere }: RunnerCall, project: Project): string | undefined {
  const oldest = OLDEST[runner];
  if (oldest === undefined) return undefined;
  // Of a package that is not installed, only the least version that its range allows is known.
  const version = project.installedVersion(runner) ?? /^[\^~>=v ]*(\d[\d.]*)/.exec(project.rangeOf(runner) ?? "")?.[1];
  if (version === undefined || version.localeCompare(oldest, "en", { numeric: true }) < 0)
    return `flowtape needs ${runner} ${oldest} or later, and found ${version ?? "none"}; install that, and run init again`;
  if (isElsewhere) return `flowtape cannot tell which config the test script gives ${runner}`;
  const flag = OVERRIDING[runner]?.find((one) => flagValue(args, one) !== undefined);
  if (flag) return `the test script gives ${runner} ${flag}, so it may not use this config`;
  const workspace = runner === "vitest" && firstFile(project, "vitest.workspace", [...SCRIPTS, "json"]);
  return workspace ? `each project of ${workspace} needs the line in its own config` : undefined;
}

function vitest(file = "vitest.config.mjs"): Change {
  return {
    file,
    line: "plugins: [flowtape()], with flowtape from flowtape/vitest",
    present: /flowtape\/vitest/,
    created: `${PLUGIN_IMPORT}\n\nexport default { plugins: [flowtape()] };\n`,
    edit(text) {
      const config = ConfigObject.of(file, text);
      // The root's plugins do not reach its projects, and a browser cannot be taped.
      const isUnreached = ["projects", "workspace", "browser"].some((key) => config?.object("test")?.has(key));
      if (isUnreached || /\bflowtape\b/.test(text)) return undefined;
      const edited = config?.withFirst("plugins", "flowtape()");
      return edited && withImport(file, edited, PLUGIN_IMPORT);
    },
  };
}

function jest(file = PACKAGE): Change {
  const add: Edit = (config) => {
    // The root's settings do not reach its projects.
    if (config.has("projects") || config.has("runtime")) return undefined;
    return config.has("preset")
      ? config.with("runtime", '"flowtape/jest-runtime"')
      : config.with("preset", '"flowtape"');
  };
  return {
    file,
    line: 'preset: "flowtape", or beside another preset runtime: "flowtape/jest-runtime"',
    present: /preset["']?\s*:\s*["']flowtape["']|flowtape\/jest/,
    edit: (text) => editSettings(file, text, "jest", '{ "preset": "flowtape" }', add),
  };
}

function mocha(file = PACKAGE): Change {
  return {
    file,
    line: 'require: ["flowtape/mocha"], before any other module',
    present: /flowtape\/mocha/,
    edit(text) {
      if (/\.ya?ml$/.test(file)) return withFirstInYaml(text, "require", "flowtape/mocha");
      const add: Edit = (config) => config.withFirst("require", '"flowtape/mocha"');
      return editSettings(file, text, "mocha", '{ "require": ["flowtape/mocha"] }', add);
    },
  };
}

type Edit = (config: ConfigObject) => string | undefined;

/** A runner's settings are its config file's object, or lie under `key` in package.json. */
function editSettings(file: string, text: string, key: string, whole: string, add: Edit): string | undefined {
  const top = ConfigObject.of(file, text);
  if (file === PACKAGE && !top?.has(key)) return top?.with(key, whole);
  const config = file === PACKAGE ? top?.object(key) : top;
  return config && add(config);
}

function nodeTest(script: string): Change {
  const name = escapeRegExp(JSON.stringify(script));
  return {
    file: PACKAGE,
    line: "node --import flowtape/node-test --test",
    present: new RegExp(String.raw`${name}\s*:\s*"(?:[^"\\]|\\.)*flowtape/node-test`),
    edit(text) {
      const line = String(JSON.parse(text).scripts[script]);
      const taped = line.replace(NODE_TEST, "--import flowtape/node-test --test");
      if (taped === line) return undefined;
      return ConfigObject.of(PACKAGE, text)?.object("scripts")?.with(script, JSON.stringify(taped));
    },
  };
}

/** Only a writable file in UTF-8 is edited. It keeps its byte-order mark, its permissions and a link that leads to it. */
function apply({ present, created, edit }: Change, given: string): RunnerSetup["status"] {
  if (created !== undefined && lookAt(given) === undefined) {
    writeAtomically(given, created);
    return "added";
  }
  const bytes = orNothing(() => readFileSync(given));
  const text = bytes && orNothing(() => decodeText(bytes));
  if (!bytes || text === undefined) return "manual";
  if (present.test(text)) return "present";
  const mark = ["", "\uFEFF"].find((start) => bytes.equals(Buffer.from(start + text)));

  const edited = mark !== undefined && isWritable(given) ? edit(text) : undefined;
  if (edited === undefined) return "manual";
  const path = realpathSync(given);
  const { mode } = statSync(path);
  writeAtomically(path, mark + edited);
  chmodSync(path, mode);
  return "added";
}
