/** What `init` learns of a project: its repository, its package manager and its packages. */

import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, UsageError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { fromRepositoryRoot } from "../../core/fs/repository-root.ts";
import { parseJson, readTypedFile } from "../../core/fs/typed-file.ts";
import { isObject } from "../../core/json.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { lookAt } from "../../workspace/disk.ts";

export const PACKAGE = "package.json";

export type Manifest = Record<string, unknown>;

export interface PackageManager {
  name: "npm" | "pnpm" | "yarn" | "bun";
  /** Where packages are installed from: the project, or the root of its monorepo. */
  directory: string;
  /** The text of its lockfile, if there is one. */
  lock: string | undefined;
  /** Whether a `packageManager` field pins its version. */
  isPinned: boolean;
}

const LOCKFILES = [
  ["pnpm", "pnpm-lock.yaml"],
  ["yarn", "yarn.lock"],
  ["bun", "bun.lock"],
  ["bun", "bun.lockb"],
  ["npm", "package-lock.json"],
  ["npm", "npm-shrinkwrap.json"],
] as const;

export class Project {
  readonly root: string;
  /** The top of its git repository, or the project itself if it is in none. */
  readonly top: string;
  /** Its package.json, which is empty if there is none. */
  readonly manifest: Manifest;
  readonly #cwd: string;

  constructor(root: string, cwd: string) {
    this.root = root;
    this.top = fromRepositoryRoot(root)[0] as string;
    this.manifest = readManifest(root, cwd);
    this.#cwd = cwd;
  }

  /** The project's directory, and each above it in its repository. */
  get #directories(): string[] {
    return fromRepositoryRoot(this.root).reverse();
  }

  /** The nearest file of one of these names. */
  nearest(...names: string[]): string | undefined {
    return this.#directories.flatMap((directory) => names.map((name) => join(directory, name))).find(existsSync);
  }

  /** The versions of a package that package.json asks for. */
  rangeOf(name: string): string | undefined {
    const lists = [this.manifest.devDependencies, this.manifest.dependencies].filter(isObject);
    return lists.map((list) => list[name]).find((range) => typeof range === "string");
  }

  installedVersion(name: string): string | undefined {
    const path = this.nearest(join("node_modules", name, PACKAGE));
    return path && String(readManifest(dirname(path), this.#cwd).version);
  }

  packageManager(): PackageManager {
    let unlocked: PackageManager | undefined;
    for (const directory of this.#directories) {
      const [pinned] = String(readManifest(directory, this.#cwd).packageManager).split("@");
      const named = LOCKFILES.filter(([name]) => name === pinned);
      const isPinned = named.length > 0;
      const found = (isPinned ? named : LOCKFILES).find(([, file]) => existsSync(join(directory, file)));
      if (found) return { name: found[0], directory, isPinned, lock: readFileSync(join(directory, found[1]), "utf8") };
      if (named[0]) unlocked ??= { name: named[0][0], directory, isPinned, lock: undefined };
    }
    return unlocked ?? { name: "npm", directory: this.root, isPinned: false, lock: undefined };
  }
}

function readManifest(directory: string, cwd: string): Manifest {
  const path = join(directory, PACKAGE);
  if (lookAt(path) === undefined) return {};
  const text = readTypedFile(path, "the package's manifest", shownPath(path, cwd));
  try {
    const manifest = parseJson(text);
    if (!isObject(manifest)) throw new Error("it holds no JSON object");
    return manifest;
  } catch (error) {
    throw new UsageError(
      "unreadable_file",
      `cannot find the test runners in ${shownPath(path, cwd)}: ${messageOf(error)}`,
      `mend the file, then run: ${FLOWTAPE} init`,
    );
  }
}
