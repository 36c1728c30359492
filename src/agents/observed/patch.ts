import type { UseLog } from "./use-log.ts";
import { absolutePath } from "./workspace-paths.ts";

/** Notes the files of a patch in the format of `apply_patch`. `write` takes those that it replaces whole. */
export function readPatch(patch: string, directory: string, log: UseLog, write: (path: string) => void): void {
  for (const [, verb, name = ""] of patch.matchAll(/^\*\*\* (Add File|Update File|Delete File|Move to): (.+)$/gm)) {
    const path = absolutePath(directory, name.trim());
    if (verb === "Update File") log.read(path);
    else write(path);
  }
}
