import { join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Plugin } from "vitest/config";
import type { TestProject } from "vitest/node";
import { z } from "zod";
import { UsageError } from "../../core/errors.ts";
import { toPosix } from "../../core/fs/paths.ts";
import { escapeRegExp } from "../../core/text.ts";
import { checkOptions, runOptionsSchema } from "../../run/plan/options.ts";
import { portableName } from "../../tape/names.ts";
import { type PluginOptions, SETTINGS, type Settings } from "./settings.ts";

export { type TestCasesOptions, testCases } from "./cases.ts";
export type { PluginOptions };

const optionsSchema = runOptionsSchema
  .pick({
    execute: true,
    keepFailures: true,
    maxCost: true,
    maxLaunches: true,
    pace: true,
    runsDir: true,
    strict: true,
  })
  .extend({ tapes: z.string().min(1).optional(), config: z.string().min(1).optional() });

const beside = (name: string) => toPosix(fileURLToPath(new URL(name, import.meta.url)));
const SETUP_FILE = beside("setup.js");

/**
 * Tapes every HTTP call, task and flow of every test. `FLOWTAPE_MODE` chooses `replay` (the default), `record`,
 * `record-missing` or `live`.
 */
export function flowtape(options: PluginOptions = {}): Plugin {
  checkOptions(optionsSchema, options, "the flowtape plugin");
  return {
    name: "flowtape",
    config: ({ test }) => ({
      test: {
        setupFiles: [SETUP_FILE],
        globalSetup: test?.projects ? [beside("check-projects.js")] : [],
        // Marks flowtape as external even when it is a linked package, so that Node loads it once and `vi.mock` cannot
        // affect it.
        server: { deps: { external: [new RegExp(`^${escapeRegExp(beside("../.."))}(?!runners/vitest/setup\\.js)`)] } },
      },
    }),
    configureVitest({ project, vitest }) {
      const { config } = project;
      if (config.browser.enabled) {
        throw new UsageError(
          "bad_options",
          "flowtape cannot tape a browser's calls\n  use the plugin in a Node project",
        );
      }
      // Our setup file goes first, so that a client made in the user's setup file is intercepted.
      config.setupFiles = [SETUP_FILE, ...config.setupFiles.filter((file) => file !== SETUP_FILE)];
      for (const { sequence } of [config, vitest.config]) sequence.setupFiles = "list";
      project.provide(SETTINGS as never, settingsOf(project, options) as never);
    },
  };
}

function settingsOf(project: TestProject, { tapes, ...options }: PluginOptions): Settings {
  const { vitest, name, config } = project;
  const root = resolve(config.root);
  const configFile =
    vitest.vite.config.configFile && toPosix(relative(vitest.config.root, vitest.vite.config.configFile));
  const isOneOfMany = project.vite !== vitest.vite;
  // Projects that share a root may run the same file differently, so each gets its own directory of decks.
  const own = isOneOfMany && tapes === undefined && root === resolve(vitest.config.root) ? portableName(name) : "";
  const flags = [
    ...(configFile && !/^vite(st)?\.config\.\w+$/.test(configFile) ? ["--config", configFile] : []),
    ...(isOneOfMany ? ["--project", name] : []),
  ];
  return {
    options,
    root,
    decks: join(resolve(root, tapes ?? "tapes"), own),
    vitest: { root: resolve(vitest.config.root), flags, cwd: process.cwd() },
  };
}
