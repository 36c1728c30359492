/** What `init` learns of a project: its repository, its package manager, its packages and its scripts. */

import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, UsageError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { fromRepositoryRoot } from "../../core/fs/repository-root.ts";
import { parseJson, readTypedFile } from "../../core/fs/typed-file.ts";
import { isObject } from "../../core/json.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { fieldsOf } from "../../http/models/parts.ts";
import { lookAt } from "../../workspace/disk.ts";

export const PACKAGE = "package.json";

type ManagerName = (typeof LOCKFILES)[number][0];

/** How to use a package manager, in a terminal and on GitHub's runners. */
export interface PackageManager {
  name: ManagerName;
  /** Where packages are installed from: the project, or the root of its monorepo. */
  directory: string;
  /** The workflow's step that provides its program, if a runner lacks it. */
  setup?: string;
  install: string;
  add: string;
  /** What goes before the name of a package's program. */
  exec: string;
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

  /** Those of package.json, without the one that `npm init` writes in place of tests. */
  readonly scripts: Map<string, string>;
  readonly cwd: string;
  readonly #manifest: Record<string, unknown>;
  /** The project's directory, and each above it in its repository. */
  readonly #directories: string[];

  constructor(root: string, cwd: string) {
    this.root = root;
    this.cwd = cwd;
    this.#directories = fromRepositoryRoot(root).reverse();
    this.top = this.#directories.at(-1) as string;
    this.#manifest = readManifest(root, cwd);

    const scripts = Object.entries(fieldsOf(this.#manifest.scripts)).map(
      ([name, line]) => [name, String(line)] as const,
    );
    this.scripts = new Map(scripts.filter(([, line]) => !line.includes("no test specified")));
  }

  /** The nearest file of one of these names. */
  nearest(...names: string[]): string | undefined {
    return this.#directories.flatMap((directory) => names.map((name) => join(directory, name))).find(existsSync);
  }

  /** The versions of a package that package.json asks for. */
  rangeOf(name: string): string | undefined {
    const lists = [this.#manifest.devDependencies, this.#manifest.dependencies].filter(isObject);
    return lists.map((list) => list[name]).find((range) => typeof range === "string");
  }

  installedVersion(name: string): string | undefined {
    const path = this.nearest(join("node_modules", name, PACKAGE));
    return path && String(readManifest(dirname(path), this.cwd).version);
  }

  get manager(): PackageManager {
    let unlocked: PackageManager | undefined;
    for (const directory of this.#directories) {
      const [pinned] = String(readManifest(directory, this.cwd).packageManager).split("@");
      const named = LOCKFILES.filter(([name]) => name === pinned);
      const isPinned = named.length > 0;
      const found = (isPinned ? named : LOCKFILES).find(([, file]) => existsSync(join(directory, file)));
      if (found) return managerOf(found[0], directory, isPinned, readFileSync(join(directory, found[1]), "utf8"));
      if (named[0]) unlocked ??= managerOf(named[0][0], directory, isPinned);
    }
    return unlocked ?? managerOf("npm", this.root, false);
  }
}

/** `isPinned` says that a `packageManager` field gives its version. `lock` is the text of its lockfile. */
function managerOf(name: ManagerName, directory: string, isPinned: boolean, lock?: string): PackageManager {
  const ifLocked = (flag: string) => (lock === undefined ? `${name} install` : `${name} install ${flag}`);
  const usual = { name, directory, install: ifLocked("--frozen-lockfile"), add: `${name} add --dev`, exec: "npx" };
  const corepack = "run: corepack enable";
  if (name === "npm")
    return { ...usual, install: lock === undefined ? "npm install" : "npm ci", add: "npm install -D" };
  if (name === "bun") return { ...usual, setup: "uses: oven-sh/setup-bun@v2", exec: "bunx" };
  if (name === "pnpm") {
    const setup = isPinned ? corepack : `run: npm install --global pnpm@${pnpmFor(lock)}`;
    return { ...usual, setup, add: "pnpm add -D", exec: "pnpm exec" };
  }
  // Yarn 1 would drop the `--` before a test command, so it gets `npx`.
  if (lock?.includes("yarn lockfile v1")) return usual;
  return { ...usual, setup: corepack, install: ifLocked("--immutable"), exec: "yarn" };
}

function readManifest(directory: string, cwd: string): Record<string, unknown> {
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

/** A version of pnpm that reads this lockfile. */
function pnpmFor(lock = ""): number {
  const format = /^lockfileVersion: ['"]?(\d+)/m.exec(lock)?.[1];
  if (format === "5") return 7;
  return format === "6" ? 8 : 10;
}
