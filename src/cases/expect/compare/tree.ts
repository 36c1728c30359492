import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { byCodeUnit } from "../../../core/fs/paths.ts";
import type { UndeclaredChanges } from "../../../tape/format.ts";
import { digestFile, lookAt } from "../../../workspace/file-state.ts";

/** Every file and symlink under a directory, by `/`-separated path, less git's, Node's and flowtape's own. */
export function listFiles(root: string, directory = ""): string[] {
  if (!lookAt(`${join(root, directory)}/`)?.isDirectory()) return [];
  const names = readdirSync(join(root, directory)).sort(byCodeUnit);
  return names.flatMap((name) => {
    const path = directory === "" ? name : `${directory}/${name}`;
    if ([".git", "node_modules", "runs/.flowtape"].some((own) => own === name || own === path)) return [];
    if (path === "runs/.gitignore") return [];
    const stats = lookAt(join(root, path));
    return stats?.isDirectory() ? listFiles(root, path) : stats?.isFile() || stats?.isSymbolicLink() ? [path] : [];
  });
}

/** A symlink's content is where it points. */
export function contentOf(path: string): Buffer {
  return lookAt(path)?.isSymbolicLink() ? Buffer.from(`symlink to ${readlinkSync(path)}\n`) : readFileSync(path);
}

export type Snapshot = Map<string, string>;

export function snapshotOf(root: string): Snapshot {
  return new Map(
    listFiles(root).map((path) => {
      const file = join(root, path);
      const stats = lookAt(file);
      return [path, stats?.isFile() ? digestFile(file, stats.size).hash : `symlink ${readlinkSync(file)}`];
    }),
  );
}

export type Changes = UndeclaredChanges;

export function changesBetween<State>(before: Map<string, State>, after: Map<string, State>): Changes {
  return {
    created: [...after.keys()].filter((path) => !before.has(path)),
    modified: [...after.keys()].filter((path) => before.has(path) && before.get(path) !== after.get(path)),
    deleted: [...before.keys()].filter((path) => !after.has(path)),
  };
}
