import { readFileSync } from "node:fs";
import { basename, isAbsolute, join, posix, relative } from "node:path";
import { performance } from "node:perf_hooks";
import { orNothing } from "../../core/fallible.ts";
import { ancestorsOf, byCodeUnit, pathWithin, toPosix } from "../../core/fs/paths.ts";
import { withinTemporary } from "../../core/fs/temporary-directory.ts";
import { lazy } from "../../core/memo.ts";
import { ABSENT, PRESENT } from "../../tape/observed.ts";
import { ignoredPaths } from "../../workspace/capture/ignore-rules.ts";
import { lookAt, lookThrough } from "../../workspace/disk.ts";
import { isText } from "../../workspace/file-state.ts";
import type { ForkWorkspace } from "../../workspace/fork/fork-workspace.ts";
import { gitFiles } from "../../workspace/git.ts";
import { Repository } from "../../workspace/history/repository.ts";
import { Patterns } from "../../workspace/patterns.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { ReplayContext } from "./observer.ts";

/** Starts the path of a file that is in the project, when the workspace is a fixture and so does not hold it. */
const IN_PROJECT = "{{flowtape:project}}/";
const NEVER_COUNTS = /(^|\/)(\.git|node_modules)(\/|$)/;
const SYSTEM_PATH = /^\/(proc|dev|sys|etc|usr|lib\w*|bin|sbin|var|run)(\/|$)/;
const ENV_FILE = /^\.env(\.(?!example|sample|template).*)?$/;
const LONGEST_KEPT_TEXT = 16 * 1024;

/** The paths of a listing that a clone has too, and the git-ignored ones. */
export type Listed = { shared: string[]; unshared: string[] };

export function isEnvFile(path: string): boolean {
  return ENV_FILE.test(basename(path));
}

/** The text of a short text file, with line ends as LF. */
export function shortTextOf(absolute: string, longest: number): string | undefined {
  const stats = lookThrough(absolute);
  const content = stats?.isFile() && stats.size <= longest && orNothing(() => readFileSync(absolute));
  return content && isText(content) ? content.toString().replaceAll("\r\n", "\n") : undefined;
}

/** The files that tasks can depend on, by the paths under which tapes name them: relative to the workspace. */
export class ProjectFiles {
  readonly #run: ReplayContext;
  /** The paths that this run's tasks have written or played, each with the time at which the last one ended. */
  readonly #written = new Map<string, number>();
  /** The paths whose content a task or the flow has read in this run, or that a tape was compared with. */
  readonly consulted = new Set<string>();
  /** The top of the project's repository, if it has one. */
  readonly repositoryTop = lazy(() => Repository.around(this.#run.projectRoot)?.top);
  readonly #ignored = lazy(() => {
    const top = this.repositoryTop();
    return new Set(ignoredPaths(top ?? this.#run.projectRoot, { isRepository: top !== undefined }));
  });
  readonly #tracked = lazy(() => {
    const paths = gitFiles(this.#run.projectRoot, "--recurse-submodules");
    return paths.length > 0 ? new Set(paths.map((one) => one.normalize("NFC"))) : undefined;
  });

  constructor(run: ReplayContext) {
    this.#run = run;
  }

  /**
   * The path as a tape names it. Undefined for one that never counts, such as a deck's or a temporary file, and
   * `{ outside }` for one that lies outside the project's repository.
   */
  locate(absolute: string): string | { outside: string } | undefined {
    const [forks] = this.#run.codec.places.paths.forks ?? [];
    if (forks !== undefined && pathWithin(forks, absolute) !== undefined) return { outside: absolute };
    const path = this.#pathOf(absolute);
    if (path !== undefined) return NEVER_COUNTS.test(path) || this.#isOwn(path) ? undefined : path;
    return withinTemporary(absolute) !== undefined || SYSTEM_PATH.test(absolute) ? undefined : { outside: absolute };
  }

  /** Undefined for a path outside the workspace, the repository and the copy of the repository. */
  #pathOf(absolute: string): string | undefined {
    const { workspace, sources, projectRoot } = this.#run;
    const isFixture = sources !== workspace;
    const near = pathWithin(workspace.root, absolute) ?? (isFixture ? undefined : pathWithin(projectRoot, absolute));
    if (near !== undefined) return near;
    const top = this.repositoryTop() ?? projectRoot;
    // A scratch copy holds the whole repository, so the same way up from the workspace leads to its copy of a file.
    const topOfCopy = join(workspace.root, relative(projectRoot, top));
    if (!isFixture && pathWithin(topOfCopy, absolute) !== undefined) return toPosix(relative(workspace.root, absolute));
    if (pathWithin(top, absolute) === undefined) return undefined;
    return (isFixture ? IN_PROJECT : "") + toPosix(relative(projectRoot, absolute));
  }

  absolute(path: string): string {
    const [workspace, inner] = this.#holderOf(path);
    return workspace.absolute(inner);
  }

  #holderOf(path: string): [Workspace, string] {
    const { workspace, sources } = this.#run;
    return path.startsWith(IN_PROJECT) ? [sources, path.slice(IN_PROJECT.length)] : [workspace, path];
  }

  /** The deck and the runs directory. */
  #isOwn(path: string): boolean {
    const [workspace, inner] = this.#holderOf(path);
    if (!workspace.isReserved(inner) && !this.#run.workspace.isReserved(inner)) return false;
    // A project may have files of its own in a folder that is also called `runs`.
    const { deck, projectRoot } = this.#run;
    const isInDeck = deck && pathWithin(deck.directory, join(projectRoot, inner)) !== undefined;
    return isInDeck || !this.#tracked()?.has(inner);
  }

  /** The hash of the file's content, `ABSENT`, or `PRESENT` for what is not a file. Each version is hashed once. */
  stateOf(path: string): string {
    this.consulted.add(path);
    const absolute = this.absolute(path);
    const stats = lookThrough(absolute) ?? (this.fetch(path) ? lookThrough(absolute) : undefined);
    if (!stats?.isFile()) return stats ? PRESENT : ABSENT;
    return orNothing(() => this.#run.workspace.hashes.hashOf(absolute, stats)) ?? PRESENT;
  }

  shortText(path: string, longest = LONGEST_KEPT_TEXT): string | undefined {
    return shortTextOf(this.absolute(path), longest);
  }

  #isCopyOfProject(workspace: Workspace): boolean {
    return workspace === this.#run.sources && workspace.root !== this.#run.projectRoot;
  }

  /** A scratch copy lacks the files that git ignores. This brings one, or a directory of them, from the original. */
  fetch(path: string): boolean {
    const { workspace, projectRoot } = this.#run;
    if (!this.#isCopyOfProject(workspace) || path.startsWith("../")) return false;
    return (
      lookAt(join(projectRoot, path)) !== undefined && this.isUnshared(path) && workspace.bringIgnored?.(path) === true
    );
  }

  /** The paths that globs match, sorted. Empty directories are left out, since git keeps none. */
  list(globs: readonly string[]): Listed {
    const prefix = globs[0]?.startsWith(IN_PROJECT) ? IN_PROJECT : "";
    const [workspace] = this.#holderOf(prefix);
    const listIn = (root: string) => this.listIn(workspace, root, globs, prefix);
    const here = listIn(workspace.root);
    const inProject = this.#isCopyOfProject(workspace) ? listIn(this.#run.projectRoot) : here;
    const unshared = inProject.filter((path) => this.isUnshared(path));
    return { shared: here.filter((path) => !this.isUnshared(path)), unshared };
  }

  protected listIn(workspace: Workspace, root: string, globs: readonly string[], prefix = ""): string[] {
    const patterns = new Patterns(globs.map((glob) => glob.slice(prefix.length)));
    const decks = this.#run.deck && pathWithin(this.#run.projectRoot, this.#run.deck.directory)?.split("/")[0];
    return [...workspace.list(patterns, { follow: true, root })]
      .filter(([path, stats]) => !stats.isDirectory() || (path !== decks && workspace.namesIn(path, root).length > 0))
      .map(([path]) => prefix + path.normalize("NFC"))
      .filter((path) => !/^(tapes|runs)$/.test(path))
      .sort(byCodeUnit);
  }

  /** Whether a clone lacks the path: git ignores it, and no task of the run has written it. */
  isUnshared(path: string): boolean {
    return this.writtenAt(path) === undefined && this.isIgnored(path);
  }

  isIgnored(path: string): boolean {
    const [workspace, inner] = this.#holderOf(path);
    if (workspace !== this.#run.sources) return false;
    const top = this.repositoryTop();
    if (top === undefined && isEnvFile(inner)) return true;
    const fromTop = posix.join((top && pathWithin(top, this.#run.projectRoot)) ?? "", inner);
    const ignored = this.#ignored();
    return ignored.has(fromTop) || [...ancestorsOf(fromTop), fromTop].some((folder) => ignored.has(`${folder}/`));
  }

  /** Whether a clone has the path. Where there is no repository, and in a fixture, every file counts as tracked. */
  isTracked(path: string): boolean {
    return this.#run.workspace !== this.#run.sources || (this.#tracked()?.has(path) ?? true);
  }

  noteWritten(paths: readonly string[]): void {
    const at = performance.now();
    for (const path of paths) {
      this.#written.set(path, at);
      for (const directory of ancestorsOf(path))
        if (directory && !this.#written.has(directory)) this.#written.set(directory, at);
    }
  }

  /** When the task ended that last wrote a path in this run. Undefined if none has. */
  writtenAt(path: string): number | undefined {
    return this.#written.get(path);
  }

  /** The name of a module in a list of code. Unlike `locate`, it has one for every file. */
  nameOf(absolute: string): string {
    const located = isAbsolute(absolute) ? this.locate(absolute) : absolute;
    return typeof located === "string" ? located.replace(IN_PROJECT, "") : basename(absolute);
  }
}

/** The files that a fork's tasks can depend on. A path names the same file in the fork as in the workspace around it. */
export class ForkFiles extends ProjectFiles {
  readonly #workspace: ForkWorkspace;
  readonly #outer: ProjectFiles;

  constructor(run: ReplayContext, outer: ProjectFiles) {
    super(run);
    this.#workspace = run.workspace as ForkWorkspace;
    this.#outer = outer;
  }

  override locate(absolute: string): ReturnType<ProjectFiles["locate"]> {
    const { top, root, place } = this.#workspace;
    const isInside = pathWithin(top, absolute) !== undefined;
    return this.#outer.locate(isInside ? join(place.caller.root, relative(root, absolute)) : absolute);
  }

  override absolute(path: string): string {
    return path.startsWith(IN_PROJECT) ? this.#outer.absolute(path) : this.#workspace.absolute(path);
  }

  override isIgnored(path: string): boolean {
    return this.#outer.isIgnored(path);
  }

  override isTracked(path: string): boolean {
    return this.#outer.isTracked(path);
  }

  override writtenAt(path: string): number | undefined {
    return super.writtenAt(path) ?? this.#outer.writtenAt(path);
  }

  override fetch(path: string): boolean {
    if (path.startsWith(IN_PROJECT) || !this.isIgnored(path) || this.#outer.stateOf(path) === ABSENT) return false;
    return this.#workspace.bringIgnored(path);
  }

  override list(globs: readonly string[]): Listed {
    const { shared, unshared } = this.#outer.list(globs);
    if (globs[0]?.startsWith(IN_PROJECT)) return { shared, unshared };
    const here = this.listIn(this.#workspace, this.#workspace.root, globs);
    return { shared: here.filter((path) => !this.isUnshared(path)), unshared };
  }
}
