/** Finds a project's test runners, and gives each the line that tapes its tests. */
import { accessSync, chmodSync, constants, existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf, UsageError } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { decodeText, parseJson, readTypedFile } from "../../core/fs/typed-file.ts";
import { isObject } from "../../core/json.ts";
import { lookAt } from "../../workspace/file-state.ts";
import { ConfigObject, withFirstInYaml, withImport } from "./config-edits.ts";

export interface RunnerSetup {
  runner: "vitest" | "jest" | "mocha" | "node:test";
  /** The file that holds the line, or should. */
  file: string;
  /** `manual`: the file is left as it is, because flowtape could not be sure of an edit. */
  status: "added" | "present" | "manual";
  line: string;
}

type Manifest = Record<string, unknown>;

interface Change extends Omit<RunnerSetup, "status"> {
  /** Matches a file that has the line already. */
  present: RegExp;
  /** The whole file, if there is none. */
  created?: string;
  edit(text: string): string | undefined;
}

const PACKAGE = "package.json";
const SCRIPTS = ["ts", "mts", "cts", "js", "mjs", "cjs"];
const PLUGIN_IMPORT = 'import { flowtape } from "flowtape/vitest";';
/** The `--test` flag of a command that starts with `node` or `tsx`. */
const NODE_TEST = /(?<=\b(?:node|tsx) (?:[^&|;]* )?)--test(?= |$)/g;

/** The project's package.json, which is empty if there is none. */
export function readManifest(root: string, cwd: string): Manifest {
  const path = join(root, PACKAGE);
  if (lookAt(path) === undefined) return {};
  const text = readTypedFile(path, "the package's manifest", shownPath(path, cwd));
  try {
    const manifest = parseJson(text);
    if (!isObject(manifest)) throw new Error("it holds no JSON object");
    return manifest;
  } catch (error) {
    throw new UsageError(
      "unreadable_file",
      `cannot find the test runners in ${shownPath(path, cwd)}: ${messageOf(error)}\n  mend the file, then run: flowtape init`,
    );
  }
}

export function setUpRunners(manifest: Manifest, root: string, cwd: string): RunnerSetup[] {
  const existing = (stem: string, endings: string[]) =>
    endings.map((ending) => `${stem}.${ending}`).find((name) => existsSync(join(root, name)));
  const uses = (name: string) =>
    [manifest.devDependencies, manifest.dependencies].some((all) => isObject(all) && name in all);
  const changes = [
    uses("vitest") && vitest(existing("vitest.config", SCRIPTS) ?? existing("vite.config", SCRIPTS)),
    uses("jest") && jest(existing("jest.config", [...SCRIPTS, "json"])),
    uses("mocha") && mocha(existing(".mocharc", ["cjs", "js", "mjs", "yaml", "yml", "jsonc", "json"])),
    nodeTest(manifest),
  ];
  return changes.flatMap((change) => {
    if (!change) return [];
    const path = join(root, change.file);
    return { runner: change.runner, file: shownPath(path, cwd), status: apply(change, path), line: change.line };
  });
}

function vitest(file = "vitest.config.mjs"): Change {
  return {
    runner: "vitest",
    file,
    line: "plugins: [flowtape()], with flowtape from flowtape/vitest",
    present: /flowtape\/vitest/,
    created: `${PLUGIN_IMPORT}\n\nexport default { plugins: [flowtape()] };\n`,
    edit(text) {
      const edited = /\bflowtape\b/.test(text)
        ? undefined
        : ConfigObject.of(file, text)?.withFirst("plugins", "flowtape()");
      return edited && withImport(file, edited, PLUGIN_IMPORT);
    },
  };
}

function jest(file = PACKAGE): Change {
  const add = (config: ConfigObject | undefined) => {
    // The root's settings do not reach its projects.
    if (!config || config.has("projects") || config.has("runtime")) return undefined;
    return config.has("preset")
      ? config.with("runtime", '"flowtape/jest-runtime"')
      : config.with("preset", '"flowtape"');
  };
  return {
    runner: "jest",
    file,
    line: 'preset: "flowtape", or beside another preset runtime: "flowtape/jest-runtime"',
    present: /preset["']?\s*:\s*["']flowtape["']|flowtape\/jest/,
    edit: (text) => editSettings(file, text, "jest", '{ "preset": "flowtape" }', add),
  };
}

function mocha(file = PACKAGE): Change {
  return {
    runner: "mocha",
    file,
    line: 'require: ["flowtape/mocha"], before any other module',
    present: /flowtape\/mocha/,
    edit: (text) =>
      /\.ya?ml$/.test(file)
        ? withFirstInYaml(text, "require", "flowtape/mocha")
        : editSettings(file, text, "mocha", '{ "require": ["flowtape/mocha"] }', (config) =>
            config?.withFirst("require", '"flowtape/mocha"'),
          ),
  };
}

/** A runner's settings are its config file's object, or lie under `key` in package.json. */
function editSettings(
  file: string,
  text: string,
  key: string,
  whole: string,
  add: (config: ConfigObject | undefined) => string | undefined,
): string | undefined {
  const top = ConfigObject.of(file, text);
  if (file !== PACKAGE) return add(top);
  // A script that names a config makes the runner pass over package.json.
  if (new RegExp(`\\b${key} [^"]*(--config|-c)[ =]`).test(text)) return undefined;
  return top?.has(key) ? add(top.object(key)) : top?.with(key, whole);
}

function nodeTest({ scripts }: Manifest): Change | undefined {
  const found = Object.entries(isObject(scripts) ? scripts : {}).filter(([, line]) => String(line).match(NODE_TEST));
  if (found.length === 0) return undefined;
  const edit = (text: string | undefined, [name, line]: [string, unknown]) => {
    const taped = String(line).replace(NODE_TEST, "--import flowtape/node-test --test");
    return text && ConfigObject.of(PACKAGE, text)?.object("scripts")?.with(name, JSON.stringify(taped));
  };
  return {
    runner: "node:test",
    file: PACKAGE,
    line: "node --import flowtape/node-test --test",
    present: /flowtape\/node-test/,
    edit: (text) => found.reduce(edit, text),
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
  const isWritable = orNothing(() => accessSync(given, constants.W_OK) ?? true);
  const edited = mark !== undefined && isWritable ? edit(text) : undefined;
  if (edited === undefined) return "manual";
  const path = realpathSync(given);
  const { mode } = statSync(path);
  writeAtomically(path, mark + edited);
  chmodSync(path, mode);
  return "added";
}
