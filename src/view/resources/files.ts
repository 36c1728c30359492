import type { BlobSource } from "../../tape/blobs.ts";
import { blobOf } from "../../tape/contents.ts";
import type { FileChange, FileState } from "../../tape/format.ts";
import { changeVerb, unifiedDiff } from "../../upkeep/read/file-diff.ts";
import { type FileView, isProblem } from "../model.ts";
import { type Fields, orProblem } from "./fields.ts";

const isExecutable = (state: FileState | null) => state?.type === "file" && state.executable === true;

export function fileView(change: FileChange, blobs: BlobSource, fields: Fields): FileView {
  const { path, before, after } = change;
  const file = { path, change: changeVerb(change) };
  const diff = unifiedDiff(change, blobs);
  if (diff.startsWith("@@")) {
    const isModeChanged = after !== null && isExecutable(before) !== isExecutable(after);
    const note = isModeChanged ? (isExecutable(after) ? "executable" : "no longer executable") : undefined;
    return { ...file, patch: fields.text(diff), note };
  }
  const read = (state: FileState | null) => {
    const hash = blobOf(state);
    return hash && orProblem(() => blobs.get(hash));
  };
  const damage = [before, after].map(read).find(isProblem);
  return { ...file, note: damage?.problem ?? diff };
}
