/** Makes a project's installed packages resolve in a copy of it. */

import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, symlinkSync } from "node:fs";
import module from "node:module";
import { tmpdir } from "node:os";
import { dirname, join, posix } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { isWritable } from "../../core/fs/access.ts";
import { pathWithin } from "../../core/fs/paths.ts";
import { isObject } from "../../core/json.ts";
import { isInstalled } from "../../core/load/own-files.ts";
import { makeIgnoredDirectory } from "../../core/state.ts";
import { lookAt } from "../disk.ts";

const ENTRY_FIELDS = ["main", "module", "browser", "types", "exports", "imports", "bin"];

/** Node also resolves packages from directories above a project, so the nearest such `node_modules` is linked too. */
export function linkModulesAbove(original: string, holder: string): void {
  let above = dirname(original);
  while (above !== dirname(above) && !existsSync(join(above, "node_modules"))) above = dirname(above);
  const modules = join(above, "node_modules");
  if (existsSync(modules)) symlinkSync(modules, join(holder, "node_modules"), "junction");
}

/**
 * Links the `node_modules` of these directories from `original` into `copy`. A link there to one of the project's own
 * packages leads to the copy's. Gives the paths of those packages.
 */
export function linkPackages(original: string, copy: string, directories: Iterable<string>): string[] {
  const top = realpathSync(original);
  const own = new Set<string>();
  for (const directory of new Set(directories)) {
    const [from, to] = [join(top, directory, "node_modules"), join(copy, directory, "node_modules")];
    if (!existsSync(`${from}/`) || !existsSync(dirname(to)) || lookAt(to)) continue;
    const names = namesIn(from);
    const targets = new Map(names.map((name) => [name, ownTarget(top, copy, join(from, name))]));
    if (names.every((name) => targets.get(name) === undefined)) {
      symlinkSync(from, to, "junction");
      continue;
    }
    for (const [name, target] of targets) {
      const [source, link] = [join(from, name), join(to, name)];
      mkdirSync(dirname(link), { recursive: true });
      // A script in `.bin`, as pnpm writes it, finds its package from where the script itself lies.
      if (lookAt(source)?.isFile()) copyFileSync(source, link);
      else symlinkSync(target === undefined ? source : join(copy, target), link, "junction");
      if (target !== undefined) own.add(target);
    }
  }
  return [...own].map((path) => path || ".");
}

/** The entries of a `node_modules`, with those of each scope and of `.bin` in place of that directory. */
function namesIn(modules: string): string[] {
  return readdirSync(modules).flatMap((name) => {
    const isGroup = (name.startsWith("@") || name === ".bin") && existsSync(join(modules, name, "/"));
    return isGroup ? readdirSync(join(modules, name)).map((inner) => `${name}/${inner}`) : name;
  });
}

/** The path in the project to which an entry links, if it lies in a package that the copy has. */
function ownTarget(top: string, copy: string, entry: string): string | undefined {
  if (!lookAt(entry)?.isSymbolicLink() || !existsSync(entry)) return undefined;
  const target = pathWithin(top, realpathSync(entry));
  if (target === undefined || isInstalled(target)) return undefined;
  let home = target || ".";
  while (home !== "." && !existsSync(join(top, home, "package.json"))) home = posix.dirname(home);
  const isCopied = existsSync(join(copy, home === "." ? target : join(home, "package.json")));
  return isCopied ? target : undefined;
}

/** The files and top-level directories of a package that its manifest points into. */
function entryPlaces(top: string, directory: string): string[] {
  // It may be missing, or in the middle of an edit.
  const manifest = orNothing(() => JSON.parse(readFileSync(join(top, directory, "package.json"), "utf8")));
  if (!isObject(manifest)) return [];
  const entries = ["index.js", ...ENTRY_FIELDS.flatMap((field) => stringsIn(manifest[field]))];
  const names = new Set(entries.map((entry) => posix.normalize(entry).split("/")[0] as string));
  return [...names].filter((name) => !/^\.{0,2}$/.test(name)).map((name) => posix.join(directory, name));
}

function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}

/** Where the builds of these packages lie. Git ignores them, and a copy could not import the packages without them. */
export function buildPlaces(top: string, packages: readonly string[]): string[] {
  // With no path at all, git would list everything.
  return ["package.json", ...packages.flatMap((directory) => entryPlaces(top, directory))];
}

/**
 * Under Yarn's Plug'n'Play there is no `node_modules` to link into a copy. A file may import the packages of the workspace in
 * whose directory it lies, so a copy is made inside the project: https://yarnpkg.com/advanced/pnp-spec#find_locator
 */

export const PNP_COPIES = join(".yarn", "flowtape");

/** The directory in which to make a copy of `project`. */
export function parentOfCopies(project: string): string {
  const { findPnpApi } = module as { findPnpApi?: (path: string) => unknown };
  const parent = join(project, PNP_COPIES);
  if (!findPnpApi?.(`${project}/`) || !isWritable(parent)) return tmpdir();
  makeIgnoredDirectory(parent, { withParent: false });
  return parent;
}
