import type { RunnerOptions, TestFile } from "../../run/owners/test/file/test-file.ts";

/** The options of the plugin. Paths are relative to the Vitest project's root. */
export interface PluginOptions extends RunnerOptions {}

/** What the plugin tells each worker. */
export interface Settings extends Pick<TestFile, "options" | "root" | "cwd" | "project" | "filter" | "isInVm"> {
  /** For printing the command that runs this project's tests again. */
  vitest: { root: string; start: string[]; flags: string[] };
}

/** The key under which the settings are provided. */
export const SETTINGS = "flowtape";
