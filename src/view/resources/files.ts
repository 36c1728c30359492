/** A changed file as the page shows it, from a tape or from a diff that git wrote. */

import { parsePatch } from "diff";
import type { FileDiff } from "../../upkeep/read/file-diff.ts";
import type { Field } from "../protocol.ts";
import { field } from "./text.ts";

export interface FileView extends Pick<FileDiff, "path" | "note"> {
  change: FileDiff["change"] | "renamed";
  patch?: Field;
}

export function fileView({ path, change, patch, note, remark }: FileDiff & { remark?: string }): FileView {
  return { path, change, patch: patch && field(patch), note: [remark, note].filter(Boolean).join("; ") };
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
