import { copyFileSync, existsSync, mkdirSync, readdirSync, realpathSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { codeOf, writeFailure } from "../../core/errors.ts";
import { isReadable } from "../../core/fs/access.ts";
import { isInAny, pathWithin, shownPath } from "../../core/fs/paths.ts";
import { removeTree } from "../../core/fs/remove.ts";
import { makeTemporaryDirectory } from "../../core/fs/temporary-directory.ts";
import { isInstalled, isPnpFile } from "../../core/load/own-files.ts";
import { shellQuote } from "../../core/process/shell.ts";
import { RUNS_DIRECTORY } from "../../core/state.ts";
import { isDeck } from "../../tape/deck.ts";
import { AS_NEW_FILE, copyEntry, lookAt } from "../disk.ts";
import { badWorkspace, commitOf, git, gitFiles, IGNORED, ownershipRefusal, UNTRACKED } from "../git.ts";
import { decksAmong } from "../history/before-run.ts";
import { configure, takeOverSetup } from "../history/git-directory.ts";
import { Repository } from "../history/repository.ts";
import { buildPlaces, linkModulesAbove, linkPackages, PNP_COPIES, parentOfCopies } from "./packages.ts";
import { checkOut, cloneWithoutRemote, mirrorSubmodules } from "./submodules.ts";

/** A throwaway workspace. */
export interface Scratch {
  readonly root: string;
  remove(): void;
}

/**
 * Copies the files that git does not ignore, and links `node_modules`. Decks and `runs` are not copied. A copy that only
 * stands in for a read-only project may lack the history of a repository that git refuses, as a run in place would.
 */
export function copyProject(project: string, { standsIn = false } = {}): Scratch {
  const real = realpathSync(project);
  const original = Repository.around(real);
  const fill = (copy: string) => {
    if (original) return copyRepository(original, copy, pathWithin(original.top, real) || ".");
    const refusal = standsIn ? undefined : ownershipRefusal(real);
    if (refusal) throw badWorkspace(`cannot copy the project: ${refusal}`);
    return copyDirectory(real, copy);
  };
  return inTemporaryDirectory(original?.top ?? real, fill, parentOfCopies(real));
}

function copyDirectory(original: string, copy: string): string {
  copyFiles(original, copy, listTree(original));
  return copy;
}

/** `inside` leads to the project. The tracked files beside it come along too, since a package may import from there. */
function copyRepository(original: Repository, copy: string, inside: string): string {
  const { top } = original;
  cloneWithoutFiles(original, copy);
  const untracked = gitFiles(top, ...UNTRACKED, "--", literalPath(inside));
  const listed = [...new Set([...gitFiles(top), ...untracked])];
  const decks = decksAmong(top, listed, undefined);
  const wanted = listed.filter((path) => !isInstalled(path) && !isInAny(decks, path));
  mkdirSync(join(copy, inside), { recursive: true });
  copyFiles(top, copy, wanted, inside);
  const repository = new Repository(copy);
  repository.keepMarksOf(original);
  repository.fillIndex(original.state());
  mirrorSubmodules(original, repository);
  return join(copy, inside);
}

/** Pins `git:REF` to its commit, so that later commits change nothing; a directory is made relative to the project. */
export function pinFixture(project: string, fixture: string): string {
  if (!fixture.startsWith("git:")) {
    const directory = resolve(project, fixture);
    if (existsSync(`${directory}/`)) return shownPath(directory, project);
    throw badWorkspace(`the workspace ${fixture} is not a directory`, "pass --workspace DIR or git:REF");
  }
  const commit = commitOf(project, fixture.slice(4));
  if (commit) return `git:${commit}`;
  const refusal = ownershipRefusal(project);
  if (refusal) throw badWorkspace(`cannot use the workspace ${fixture}: ${refusal}`);
  throw badWorkspace(
    `the workspace ${fixture} is not a commit of this repository`,
    `check the name; in a shallow clone: git fetch origin ${shellQuote(fixture.slice(4))}`,
  );
}

/** A copy of a pinned fixture. */
export function copyFixture(project: string, fixture: string): Scratch {
  if (!fixture.startsWith("git:")) {
    const directory = realpathSync(resolve(project, fixture));
    return inTemporaryDirectory(directory, (copy) => copyDirectory(directory, copy));
  }
  const real = realpathSync(project);
  const top = git(real, "rev-parse", "--show-toplevel") ?? real;
  return inTemporaryDirectory(top, (copy) => {
    cloneWithoutFiles(Repository.around(top) as Repository, copy);
    configure(join(copy, ".git"), { "core.sparsecheckout": "false" });
    checkOut(top, copy, fixture.slice(4));
    const inside = pathWithin(top, real) || ".";
    mkdirSync(join(copy, inside), { recursive: true });
    const manifests = gitFiles(copy, "--", "*/package.json");
    linkInstalled(top, copy, [".", inside, ...manifests.map(dirname)]);
    return join(copy, inside);
  });
}

/** The copy gets the history, so tasks can run git. */
function cloneWithoutFiles(original: Repository, copy: string): void {
  cloneWithoutRemote(original.top, copy);
  // Git shares no objects with a shallow original, and staged files are in no commit that it would fetch.
  writeFileSync(join(copy, ".git/objects/info/alternates"), `${join(original.common, "objects")}\n`);
  takeOverSetup(original, join(copy, ".git"));
}

function inTemporaryDirectory(original: string, fill: (copy: string) => string, parent = tmpdir()): Scratch {
  let holder: string | undefined;
  const remove = () => holder && removeTree(holder);
  try {
    holder = makeTemporaryDirectory("scratch", parent);
    const name = basename(original);
    const copy = join(holder, name === "" || name === "node_modules" ? "workspace" : name);
    mkdirSync(copy);
    linkModulesAbove(original, holder);
    return { root: fill(copy), remove };
  } catch (error) {
    remove();
    throw writeFailure(`a scratch copy in ${parent}`, error);
  }
}

function listTree(root: string, directory = ""): string[] {
  if (directory !== "" && isDeck(join(root, directory))) return [];
  if (directory !== "" && !isReadable(join(root, directory))) return [directory];
  const entries = readdirSync(join(root, directory), { withFileTypes: true }).flatMap((entry) => {
    const path = join(directory, entry.name);
    if (entry.name === ".git" || entry.name === "node_modules") return [];
    if (path === PNP_COPIES) return [];
    if (path === RUNS_DIRECTORY && existsSync(join(root, path, ".gitignore"))) return [];
    return entry.isDirectory() ? listTree(root, path) : [path];
  });
  return directory === "" ? entries : [directory, ...entries];
}

function copyFiles(from: string, to: string, paths: string[], project = "."): void {
  const packages = new Set([".", project]);
  const made = new Set<string>();
  // Yarn refuses to resolve an import in a file that two of its runtimes claim.
  const all = new Set(paths.filter((path) => !isPnpFile(path)));
  for (const path of all) {
    const stats = lookAt(`${from}/${path}`);
    // Git lists a submodule as one directory.
    if (stats?.isDirectory() && existsSync(join(from, path, ".git")))
      for (const inner of listTree(from, path)) all.add(inner);
    if (basename(path) === "package.json") packages.add(dirname(path));
    if (stats?.isFile()) {
      const directory = dirname(path);
      if (!made.has(directory)) mkdirSync(join(to, directory), { recursive: true });
      made.add(directory);
      copyNewFile(`${from}/${path}`, `${to}/${path}`);
      // Agents list files by their age, and build tools compare it.
      utimesSync(`${to}/${path}`, stats.atimeMs / 1000, stats.mtimeMs / 1000);
      continue;
    }
    copyEntry(join(from, path), join(to, path), (target) => {
      const pointsAt = resolve(from, dirname(path), target);
      const inside = pathWithin(from, pointsAt);
      if (inside === undefined) return pointsAt;
      return isAbsolute(target) ? join(to, inside) : target;
    });
  }
  // A package beside the project may have files that git does not track yet.
  const beside = linkInstalled(from, to, packages).filter(
    (path) => pathWithin(join(from, project), join(from, path)) === undefined,
  );
  if (beside.length > 0)
    copyListed(from, to, [...UNTRACKED, "--exclude=node_modules", "--", ...beside.map(literalPath)]);
}

/** Gives the project's own packages that are installed. */
function linkInstalled(from: string, to: string, directories: Iterable<string>): string[] {
  const own = linkPackages(from, to, directories);
  if (own.length > 0) copyListed(from, to, [...IGNORED, "--", ...buildPlaces(from, own).map(literalPath)]);
  return own;
}

/** Copies the files that git lists with these flags, where the copy lacks them. */
function copyListed(from: string, to: string, flags: string[]): void {
  for (const path of gitFiles(from, ...flags)) if (!lookAt(join(to, path))) copyEntry(join(from, path), join(to, path));
}

function literalPath(path: string): string {
  return `:(literal)${path}`;
}

function copyNewFile(from: string, to: string): void {
  try {
    copyFileSync(from, to, AS_NEW_FILE);
  } catch (error) {
    // A file that cannot be read in the project cannot be read in the copy either.
    if (!isReadable(from)) writeFileSync(to, "", { mode: 0 });
    // Git may list one file under two names that differ in case.
    else if (codeOf(error) !== "EEXIST") throw error;
  }
}
