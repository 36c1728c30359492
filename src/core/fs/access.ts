import { accessSync, constants, existsSync, lstatSync, mkdirSync, readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { codeOf, FlowtapeError, writeFailure } from "../errors.ts";
import { sha256 } from "../hash.ts";
import { shellQuote } from "../process/shell.ts";
import { clip } from "../text.ts";
import { ancestorsOf, pathWithin, shownPath, userDirectory } from "./paths.ts";

/** False only where this user lacks the right. */
export function isReadable(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return true;
  } catch (error) {
    return codeOf(error) !== "EACCES";
  }
}

/** Whether this user may write in a directory, or make it if it is not there. */
export function isWritable(directory: string): boolean {
  try {
    accessSync(directory, constants.W_OK);
    return true;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return isWritable(dirname(resolve(directory)));
    return !["EACCES", "EPERM", "EROFS"].includes(codeOf(error) ?? "");
  }
}

/**
 * `directory`, or if this user may not write there, a private one in the temporary directory that stands in for it. The
 * same one is given each time, so that a run finds what a killed one left.
 */
export function writableOrPrivate(directory: string): string {
  if (isWritable(directory)) return directory;
  const uid = process.getuid?.();
  const own = join(tmpdir(), `flowtape-runs-${uid ?? "user"}`);
  if (!existsSync(own)) mkdirSync(own, { recursive: true, mode: 0o700 });
  // Anyone could have made a directory of that name.
  const isOwn = uid === undefined || lstatSync(own).uid === uid;
  return isOwn ? join(own, sha256(directory).slice(0, 12)) : directory;
}

/** Turns a failed read of a task's file into an error that names the path, the cause and the next step. */
export function readFailure(path: string, error: unknown): unknown {
  if (codeOf(error) !== "EACCES") return error;
  const problem = `cannot read ${clip(shownPath(path), 500)}: permission denied`;
  const remedy = "make it readable, or leave it out of the task's inputs and changes with a glob that starts with !";
  return new FlowtapeError("unreadable_file", problem, remedy, { cause: error });
}

/** Runs `work`, and reports its failure as one to write `what`. */
export function writing<T>(what: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw writeFailure(what, error);
  }
}

/**
 * As `writeFailure`, and it names the owner as the cause where that is another user, as after a run under `sudo` or in
 * Docker.
 */
export function refusedWrite(path: string, error: unknown): FlowtapeError {
  const theirs = codeOf(error) === "EACCES" ? othersDirectory(path) : undefined;
  if (theirs === undefined) return writeFailure(shownPath(path), error);
  const problem = `cannot write ${clip(shownPath(path), 500)}: permission denied, as ${theirs} belongs to another user`;
  const remedy = `take it over: sudo chown -R ${process.getuid?.()} ${shellQuote(theirs)}`;
  return new FlowtapeError("write_failed", problem, remedy, { cause: error });
}

/** The outermost directory on the way to `path`, below the user's own, that belongs to another user. */
function othersDirectory(path: string): string | undefined {
  const way = pathWithin(userDirectory(), path);
  const uid = process.getuid?.();
  if (way === undefined || uid === undefined) return undefined;
  return [...ancestorsOf(way).slice(1), way].find((directory) => {
    const absolute = join(userDirectory(), directory);
    return existsSync(absolute) && lstatSync(absolute).uid !== uid;
  });
}

/** The names in a directory. Empty for one that is absent, or that this user may not read. */
export function entriesOf(directory: string): string[] {
  try {
    return readdirSync(directory);
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "EACCES"].includes(codeOf(error) ?? "")) return [];
    throw error;
  }
}
