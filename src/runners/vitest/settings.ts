import type { TapeOptions } from "../../run/owners/test/with-tape.ts";

/** The options of the plugin. Paths are relative to the Vitest project's root. */
export interface PluginOptions
  extends Pick<TapeOptions, "execute" | "keepFailures" | "maxCost" | "maxLaunches" | "pace" | "runsDir" | "strict"> {
  /** The directory under which each test file has its deck. Default: `tapes`. */
  tapes?: string;
  /** Default: `flowtape.config.ts`, `.js`, `.json` or `.toml`. */
  config?: string;
}

/** What the plugin tells each worker. Its paths are absolute. */
export interface Settings {
  options: Omit<PluginOptions, "tapes">;
  root: string;
  decks: string;
  /** Set for one of several projects. `sharesDecks` says that another may have the same `decks`. */
  project?: { name: string; sharesDecks: boolean };
  /**
   * For printing the command that runs this project's tests again: Vitest's root, its flags, and the user's directory.
   */
  vitest: { root: string; flags: string[]; cwd: string };
}

/** The key under which the settings are provided. */
export const SETTINGS = "flowtape";
