import { isAbsolute, posix, relative } from "node:path";
import { FlowtapeError } from "../../core/errors.ts";
import { escapeGlob, toPosix } from "../../core/fs/paths.ts";
import { isPlainPath } from "../../workspace/apply/confine.ts";
import type { CallContext, Globs } from "../declare/options.ts";

export const FIELD = /\{(unit|key|kind|params(?:\.[\w$-]+)+)\}/g;

/** The value of a field such as `params.file.name`. */
export function fieldAt(path: string, context: CallContext): unknown {
  return path.split(".").reduce<unknown>((at, step) => Object(at)[step], context);
}

/** Fills in `{unit}`, `{key}`, `{kind}` and `{params.x}`. */
export function fillIn(template: string, context: CallContext, quote = (text: string) => text): string {
  return template.replace(FIELD, (field, path: string) => {
    const value = fieldAt(path, context);
    if (["string", "number", "boolean", "bigint"].includes(typeof value)) return quote(String(value));
    const what = value === undefined || value === null ? "has no value" : "is not a string or a number";
    throw new FlowtapeError(
      "bad_template",
      `${field} in "${template}" ${what}`,
      "pass it in the params, or use a function",
    );
  });
}

/** A call's globs, filled in and relative to the workspace. Only `changes` must stay inside it. */
export function resolveGlobs(option: string, globs: Globs<unknown> | undefined, context: CallContext): string[] {
  if (!globs) return [];
  const listed: unknown =
    typeof globs === "function" ? globs(context) : globs.map((glob) => fillIn(glob, context, escapeGlob));
  if (!Array.isArray(listed) || listed.some((glob) => typeof glob !== "string" || glob === "")) {
    throw new FlowtapeError(
      "bad_globs",
      `${option} gave ${JSON.stringify(listed)}`,
      "it must give a list of paths or globs",
    );
  }
  return listed.map((written: string) => {
    const sign = written.startsWith("!") ? "!" : "";
    let glob = written.slice(sign.length);
    if (isAbsolute(glob)) glob = toPosix(relative(context.cwd, glob));
    else if (typeof globs === "function") glob = toPosix(glob);
    glob = posix.normalize(glob).replace(/(^\.)?\/$|^\.$/, "");
    if (option === "changes" && glob !== "" && !isPlainPath(glob)) {
      throw new FlowtapeError(
        "bad_globs",
        `changes names ${written}, which lies outside the workspace or in .git`,
        "a task may declare only paths inside the workspace",
      );
    }
    // `./!notes.md` names a file, and must not turn into an exclusion.
    return sign + glob.replace(/^!/, "\\!");
  });
}
