/** A changed file as the page shows it, from a tape or from a diff that git wrote. */

import { parsePatch } from "diff";
import type { BlobSource } from "../../tape/blobs.ts";
import { blobOf } from "../../tape/contents.ts";
import type { FileChange, FileState } from "../../tape/format.ts";
import { changeVerb, fileHunks, stateChange } from "../../upkeep/read/file-diff.ts";
import type { Field } from "../protocol.ts";
import { isProblem } from "../protocol.ts";
import { field, orProblem } from "./text.ts";

export interface FileView {
  path: string;
  change: ReturnType<typeof changeVerb> | "renamed";
  /** Hunks in the unified format. */
  patch?: Field;
  /** What a patch does not show: a mode, a link, binary or missing content. */
  note?: string;
}

const isExecutable = (state: FileState | null) => state?.type === "file" && state.executable === true;

export function fileView(change: FileChange, blobs: BlobSource): FileView {
  const { path, before, after } = change;
  const file = { path, change: changeVerb(change) };
  const hunks = fileHunks(change, blobs);
  if (hunks === undefined) {
    const read = [before, after].map(blobOf).map((hash) => hash && orProblem(() => blobs.get(hash)));
    return { ...file, note: read.find(isProblem)?.problem ?? stateChange(change) };
  }
  const isModeChanged = after !== null && isExecutable(before) !== isExecutable(after);
  const mode = isExecutable(after) ? "executable" : "no longer executable";
  return { ...file, patch: field(hunks), note: isModeChanged ? mode : undefined };
}

export function gitFileView(diff: string): FileView {
  const [header = ""] = diff.split(/^(?:@@ |GIT binary patch$)/m, 1);
  const { oldFileName, newFileName, oldMode, newMode, isCreate, isDelete, isRename, isBinary } =
    parsePatch(header)[0] ?? {};
  const [before = "", after = ""] = [oldFileName, newFileName].map((name) => name?.replace(/^[ab]\//, ""));
  const rest = diff.slice(header.length);
  const notes = [
    isRename && `from ${before}`,
    (isBinary || rest.startsWith("GIT")) && "binary",
    oldMode && newMode && oldMode !== newMode && `mode ${oldMode} → ${newMode}`,
  ];
  const content = { patch: rest.startsWith("@@") ? field(rest) : undefined, note: notes.filter(Boolean).join("; ") };
  if (isDelete) return { path: before, change: "deleted", ...content };
  if (isCreate) return { path: after, change: "created", ...content };
  return { path: after, change: isRename ? "renamed" : "modified", ...content };
}
