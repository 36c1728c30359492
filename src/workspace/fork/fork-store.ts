import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { removeTree } from "../../core/fs/remove.ts";
import { temporaryPath } from "../../core/fs/temporary-directory.ts";
import { watchingShell } from "../../core/process/process-tree.ts";
import { linkModulesAbove } from "../copy/packages.ts";
import { createGitDirectory } from "../history/git-directory.ts";
import { GitObjects } from "../history/git-objects.ts";
import type { Repository } from "../history/repository.ts";

/** The store holds files byte for byte, whatever the project's attributes would convert. */
const AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding\n";
const SETTINGS = {
  "core.autocrlf": "false",
  "core.quotepath": "false",
  "core.splitindex": "false",
  "core.untrackedcache": "false",
  "core.sparsecheckout": "false",
  "index.sparse": "false",
  "core.ignorestat": "false",
  "checkout.workers": "0",
};

/**
 * The temporary directory that holds the forks of one run, and the git objects of their files. It only reads from the
 * user's repository.
 */
export class ForkStore {
  readonly directory: string;
  readonly git: GitObjects;
  readonly objects: string;
  /** The repository of the run's workspace, if it has one, and the top of that or else of the workspace. */
  readonly original: Repository | undefined;
  readonly top: string;
  readonly #stopGuard: () => void;

  constructor(original: Repository | undefined, top: string) {
    this.original = original;
    this.top = top;
    this.directory = temporaryPath("forks");
    // The guard comes first, so that no kill finds the directory without one.
    this.#stopGuard = removeOnDeath(this.directory);
    mkdirSync(this.directory, { mode: 0o700 });
    const own = join(this.directory, ".store");
    this.objects = join(own, "objects");
    createGitDirectory(own, {
      like: original,
      borrows: original ? [join(original.common, "objects")] : [],
      settings: SETTINGS,
    });
    writeFileSync(join(own, "info/attributes"), AS_THEY_ARE);
    linkModulesAbove(top, this.directory);
    this.git = new GitObjects(own, { GIT_DIR: own, GIT_LITERAL_PATHSPECS: "1" });
  }

  /** For commands on a working tree. Each `index` is a file of the store's. */
  gitIn(top: string, index: string): GitObjects {
    return this.git.with({ GIT_WORK_TREE: top, GIT_INDEX_FILE: this.indexPath(index) }, top);
  }

  indexPath(index: string): string {
    return join(this.directory, ".store", `${index}.index`);
  }

  remove(): void {
    // What a task has made read-only, or is still writing to, is left to the guard.
    orNothing(() => removeTree(this.directory));
    this.#stopGuard();
  }
}

/** Starts a shell that removes a directory once this process has ended, however it ends, or has called the result. */
function removeOnDeath(directory: string): () => void {
  const script = 'read line; [ ! -e "$1" ] || { sleep 1; chmod -R u+rwX "$1"; rm -rf "$1"; }';
  const shell = watchingShell(script, "flowtape-forks", directory);
  shell?.unref();
  (shell?.stdin as import("node:net").Socket | undefined)?.unref();
  return () => shell?.stdin.end();
}
