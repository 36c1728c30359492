import { relative, resolve } from "node:path";
import type { Plugin } from "vitest/config";
import type { TestProject } from "vitest/node";
import { badOptions } from "../../core/errors.ts";
import { toPosix } from "../../core/fs/paths.ts";
import { packageFile } from "../../core/load/own-files.ts";
import { escapeRegExp } from "../../core/text.ts";
import { decksOf } from "../../run/owners/test/file/test-file.ts";
import { checkRunnerOptions } from "../../run/owners/test/library.ts";
import { flagsIn, launcher, nodeFlags, oneValue, without } from "../started-with.ts";
import { type PluginOptions, SETTINGS, type Settings } from "./settings.ts";

export { type TestCasesOptions, testCases } from "./cases.ts";
export type { PluginOptions };

const beside = (name: string) => toPosix(packageFile(`dist/src/runners/vitest/${name}`));
const SETUP_FILE = beside("setup.js");
const CHECK_PROJECTS = beside("check-projects.js");
/** The flags that choose tests, or say how one run is spread, watched or reported, and those that `settingsOf` works out. */
const OF_ONE_RUN =
  /^([crtuw]|api.*|bail|changed|color|config|coverage.*|inspect.*|(max|min)-?workers|open|output.*|project|reporter|root|run|shard|silent|standalone|tags.*|test-?name-?pattern|ui|update|watch)$/i;
/** Vitest cannot give a project's provided values back while it is still configuring the others. */
const SETTINGS_OF = new WeakMap<TestProject, Settings>();

/**
 * Tapes every HTTP call, task and flow of every test. `FLOWTAPE_MODE` chooses `replay` (the default), `record`,
 * `record-missing` or `live`.
 */
export function flowtape(options: PluginOptions = {}): Plugin {
  checkRunnerOptions(options, "the flowtape plugin");
  return {
    name: "flowtape",
    config: ({ test }) => ({
      test: {
        setupFiles: [SETUP_FILE],
        globalSetup: test?.projects ? [CHECK_PROJECTS] : [],
        // Marks flowtape as external even when it is a linked package, so that Node loads it once and `vi.mock` cannot
        // affect it.
        server: { deps: { external: [new RegExp(`^${escapeRegExp(beside("../.."))}(?!runners/vitest/setup\\.js)`)] } },
      },
    }),
    configureVitest({ project, vitest }) {
      const { config } = project;
      if (config.browser.enabled) {
        throw badOptions("flowtape cannot tape a browser's calls", "use the plugin in a Node project");
      }
      // Our setup file goes first, so that a client made in the user's setup file is intercepted.
      config.setupFiles = [SETUP_FILE, ...config.setupFiles.filter((file) => file !== SETUP_FILE)];
      for (const { sequence } of [config, vitest.config]) sequence.setupFiles = "list";
      for (const one of new Set([config, vitest.config])) sealGlobalSetup(one);
      const settings = settingsOf(project, options);
      SETTINGS_OF.set(project, settings);
      for (const other of vitest.projects.filter((one) => one !== project)) {
        const theirs = SETTINGS_OF.get(other);
        if (theirs?.project && settings.project && decksOf(theirs) === decksOf(settings))
          theirs.project.sharesDecks = settings.project.sharesDecks = true;
      }
      project.provide(SETTINGS as never, settings as never);
    },
  };
}

/** Puts the user's global setups, if there are any, between one that seals a replay and one that lifts the seal. */
function sealGlobalSetup(config: TestProject["config"]): void {
  const [first, last] = [beside("global-seal.js"), beside("unseal-global-setup.js")];
  const files = [config.globalSetup].flat();
  if (files.includes(first) || files.every((file) => file === CHECK_PROJECTS)) return;
  config.globalSetup = [first, ...files, last];
}

function settingsOf(project: TestProject, options: PluginOptions): Settings {
  const { vitest, name, config } = project;
  const root = resolve(config.root);
  const configFile =
    vitest.vite.config.configFile && toPosix(relative(vitest.config.root, vitest.vite.config.configFile));
  // Since Vitest 5, a project may use the root's Vite server.
  const isOneOfMany = project.vite !== vitest.vite || (project as { sharedViteServer?: boolean }).sharedViteServer;
  // Under `--project` the other projects are not listed, so one at Vitest's own root is taken to share it.
  const sharesDecks = options.tapes === undefined && root === resolve(vitest.config.root);
  const flags = [
    ...(configFile && !/^vite(st)?\.config\.\w+$/.test(configFile) ? ["--config", configFile] : []),
    ...(isOneOfMany ? ["--project", name] : []),
  ];
  const [, program = "", ...words] = process.argv;
  // An editor may have started Vitest from code, and its flags are not Vitest's.
  const isByCommand = /[\\/]vitest(\.mjs)?$/.test(program);
  const isValue = oneValue((flag) => typeof Reflect.get(vitest.config, camelCase(flag)) === "boolean");
  if (isByCommand) flags.push(...without(OF_ONE_RUN, flagsIn(words, isValue)));
  const start = launcher("vitest", program, isByCommand ? nodeFlags() : []);
  return {
    options,
    root,
    cwd: process.cwd(),
    isInVm: config.pool.startsWith("vm") || Boolean(Reflect.get(config, "poolMatchGlobs")?.length),
    filter: vitest.config.testNamePattern && ["-t", vitest.config.testNamePattern.source],
    project: isOneOfMany ? { name, sharesDecks } : undefined,
    vitest: { root: resolve(vitest.config.root), start, flags },
  };
}

function camelCase(flag: string): string {
  return flag.replace(/-(\w)/g, (_, letter: string) => letter.toUpperCase());
}
