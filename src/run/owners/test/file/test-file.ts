import { existsSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { findConfig } from "../../../../core/config/find-config.ts";
import { toPosix } from "../../../../core/fs/paths.ts";
import { runsDirectoryOf } from "../../../../core/state.ts";
import { MANIFEST_FILE, portableName } from "../../../../tape/names.ts";
import { unrecordedNotePath } from "../../../deck/unrecorded-note.ts";
import type { RUNNER_OPTIONS, TapeOptions } from "../with-tape.ts";

/** The options of a test runner's integration. Paths are relative to the project's root. */
export interface RunnerOptions extends Pick<TapeOptions, (typeof RUNNER_OPTIONS)[number]> {
  /** The directory under which each test file has its deck. Default: `tapes`. */
  tapes?: string;
  /** Default: `flowtape.config.ts`, `.js`, `.json` or `.toml`. */
  config?: string;
}

/** What a runner tells of a test file. Its paths are absolute. */
export interface TestFile {
  path: string;
  /** The project's directory. */
  root: string;
  /** Where the user started the runner. */
  cwd: string;
  options: RunnerOptions;
  /** Set for one of several projects. `sharesDecks` says that another may keep its decks in the same directory. */
  project?: { name: string; sharesDecks: boolean };
  /** The words that run this file alone with these `flags`, when they are typed in the directory `from`. */
  command(from: string, flags: string[]): string[];
  /** The flags by which this run leaves tests out. A proposed command keeps them, so that it pays for no others. */
  filter?: string[];
  /** flowtape itself runs in a `vm` context, whose `require` cannot load the library. */
  isInVm?: boolean;
}

export type ProjectSettings = Pick<TestFile, "root" | "options">;
export type FilePlace = Omit<TestFile, "command" | "cwd">;

export function decksOf({ root, options }: ProjectSettings): string {
  return resolve(root, options.tapes ?? "tapes");
}

/** Where a file's deck may lie: among those of all projects, or in the directory of its `own` project. */
export function deckPlacesOf(file: FilePlace): { common: string; own?: string } {
  const path = toPosix(relative(file.root, file.path)).replace(/(?<=^|\/)\.\.(?=\/)/g, "_up");
  return {
    common: join(decksOf(file), path),
    own: file.project && join(decksOf(file), portableName(file.project.name), path),
  };
}

/** The directory that a replay of the file would play. Undefined if there is none. */
export function storedDeckOf(file: FilePlace): string | undefined {
  const { own, common } = deckPlacesOf(file);
  const places = own === undefined ? [common] : [own, common];
  return places.find((place) => existsSync(join(place, MANIFEST_FILE))) ?? places.find(existsSync);
}

/** Whether the file had a miss while it had no deck. */
export function hasUnrecordedNote(file: FilePlace): boolean {
  const runs = runsDirectoryOf(file.root, file.options.runsDir);
  return Object.values(deckPlacesOf(file)).some((place) => place && existsSync(unrecordedNotePath(place, runs)));
}

export function configPathOf({ root, options }: ProjectSettings): string | undefined {
  return options.config === undefined ? findConfig(root) : resolve(root, options.config);
}
