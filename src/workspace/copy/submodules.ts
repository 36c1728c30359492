import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { lookAt } from "../disk.ts";
import { badWorkspace, commitOf, git, gitFiles, mustGit } from "../git.ts";
import { configure, createGitDirectory } from "../history/git-directory.ts";
import { parseEntries, SUBMODULE } from "../history/git-objects.ts";
import { Repository } from "../history/repository.ts";

/**
 * Gives each submodule whose files were copied a repository that stands where the original's does, and gives those. Without
 * one, git would act on the outer repository there. One that is not checked out gets its empty directory, or git would take
 * it for deleted.
 */
export function mirrorSubmodules(original: Repository, copy: Repository): Repository[] {
  if (original.marks().submodules.length === 0) return [];
  const { submodules, skipped } = copy.marks();
  return submodules.flatMap((path) => {
    const [from, top] = [join(original.top, path), join(copy.top, path)];
    const isReplaced = !lookAt(from)?.isDirectory() || lookAt(top)?.isDirectory() === false;
    if (isReplaced || skipped.includes(path)) return [];
    mkdirSync(top, { recursive: true });
    const like = existsSync(join(from, ".git")) ? Repository.around(from) : undefined;
    if (!like) return [];
    const [inner, state] = [new Repository(top), like.state()];
    createGitDirectory(inner.directory, { like, borrows: [join(like.common, "objects")], state });
    inner.hide([]);
    inner.keepMarksOf(like);
    inner.fillIndex(state);
    return [inner, ...mirrorSubmodules(like, inner)];
  });
}

const REFUSING_HOOK = `#!/bin/sh
echo "flowtape: a fork cannot commit inside a submodule, because its merge could not bring that commit along" >&2
echo "  leave the edits uncommitted, which are merged, and commit them after the merge" >&2
exit 1
`;

/** Makes each commit in a fork's submodule fail. Unlike `pre-commit`, this hook also runs under `--no-verify`. */
export function refuseCommits({ directory }: Repository): void {
  const hooks = join(directory, "hooks");
  mkdirSync(hooks, { recursive: true });
  writeFileSync(join(hooks, "prepare-commit-msg"), REFUSING_HOOK, { mode: 0o755 });
  configure(directory, { "core.hookspath": hooks });
}

/** With no remote, nothing can push to the original. */
export function cloneWithoutRemote(original: string, copy: string): void {
  const flags = ["--quiet", "--shared", "--no-checkout", "--template=", "--origin=origin"];
  mustGit(dirname(copy), "clone", ...flags, "--", original, copy);
  mustGit(copy, "config", "--remove-section", "remote.origin");
}

/** Checks out a commit in `copy`, and fills its submodules from the repositories that `original` has of them. */
export function checkOut(original: string, copy: string, revision: string): void {
  mustGit(copy, "-c", "core.autocrlf=false", "checkout", "--quiet", "--detach", revision);
  if (!existsSync(join(copy, ".gitmodules"))) return;
  for (const [path, { mode, id: commit }] of parseEntries(gitFiles(copy, "--stage"))) {
    if (mode !== SUBMODULE) continue;
    // A submodule that has since been removed leaves its repository under `.git/modules`.
    const kept = git(original, "rev-parse", "--path-format=absolute", "--git-path", `modules/${path}`);
    const source = [join(original, path), kept].find((place) => place && commitOf(place, commit));
    if (!source) {
      throw badWorkspace(
        `cannot copy the submodule ${path}: this checkout lacks its commit ${commit.slice(0, 12)}`,
        "fetch it: git submodule update --init --recursive",
      );
    }
    cloneWithoutRemote(source, join(copy, path));
    checkOut(source, join(copy, path), commit);
  }
}
