import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { refusedWrite } from "./fs/access.ts";
import { writeAtomically } from "./fs/atomic-write.ts";

export const RUNS_DIRECTORY = "runs";
export const STATE_DIRECTORY = ".flowtape";

/** `chosen` is the user's `--runs-dir`. */
export function runsDirectoryOf(project: string, chosen = RUNS_DIRECTORY): string {
  return resolve(project, chosen);
}

type Store =
  | "answers" // paid answers whose tape is not stored yet
  | "code-hashes.json"
  | "faults.json" // what `faults` last found
  | "hashes.msgpack" // of input files
  | "ignore" // git's ignore rules, with the decks added
  | "leftovers" // what a flow's own code wrote over its tasks' files
  | "locks"
  | "parked" // tapes that an unfinished recording overwrote
  | "refreshed" // what `refresh` last found
  | "refused" // the tapes that `accept` could not take
  | "rerecord" // notes of unfinished `rerecord` commands
  | "undo" // how to take back what a killed replay wrote
  | "used"; // the tapes that the last run of a test file or a command used

/** What flowtape keeps from one run to the next in one checkout. It lies in the runs directory, and git ignores it. */
export class State {
  readonly directory: string;

  constructor(runsDirectory: string) {
    this.directory = join(runsDirectory, STATE_DIRECTORY);
  }

  path(store: Store, name = ""): string {
    return join(this.directory, store, name);
  }

  /** Must come before the first write to a `path`. */
  create(): void {
    makeIgnoredDirectory(this.directory);
  }

  /** What `parse` makes of a JSON file. Undefined if the file is absent or damaged, or `parse` refuses it. */
  read<T>(path: string, parse: (json: unknown) => T): T | undefined {
    try {
      return parse(JSON.parse(readFileSync(path, "utf8")));
    } catch {
      return undefined;
    }
  }

  write(path: string, value: unknown, { durable = false } = {}): void {
    this.create();
    writeAtomically(path, JSON.stringify(value), { durable });
  }
}

/** Makes a directory that git ignores, along with its parent where that is new too. */
export function makeIgnoredDirectory(directory: string, { withParent = true } = {}): void {
  try {
    const created = mkdirSync(directory, { recursive: true });
    const isParentNew = created !== undefined && created !== directory;
    for (const path of withParent && isParentNew ? [dirname(directory), directory] : [directory]) {
      if (!existsSync(join(path, ".gitignore"))) writeFileSync(join(path, ".gitignore"), "*\n");
    }
  } catch (error) {
    throw refusedWrite(directory, error);
  }
}
