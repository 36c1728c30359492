import { isAbsolute, relative, sep } from "node:path";

export function toPosix(path: string): string {
  return sep === "/" ? path : path.replaceAll(sep, "/");
}

/** `path` relative to `root`, `/`-separated; undefined when it lies outside `root`. */
export function pathWithin(root: string, path: string): string | undefined {
  const way = toPosix(relative(root, path));
  return way === ".." || way.startsWith("../") || isAbsolute(way) ? undefined : way;
}

/** The ancestors of a `/`-separated relative path, outermost first: `a/b/c` gives `""`, `a` and `a/b`. */
export function ancestorsOf(path: string): string[] {
  const segments = path === "" ? [] : path.split("/");
  return segments.map((_, count) => segments.slice(0, count).join("/"));
}

let shownFrom: string | undefined;

/**
 * Makes `shownPath` relative to `directory`. A process in a scratch copy calls it, because its user is in the original
 * project.
 */
export function showPathsFrom(directory: string): void {
  shownFrom = directory;
}

/** Where the user's shell is. */
export function userDirectory(): string {
  return shownFrom ?? process.cwd();
}

/** A path as a person whose shell is in `cwd` would type it. */
export function shownPath(path: string, cwd = userDirectory()): string {
  const way = pathWithin(cwd, path) ?? path;
  return way.startsWith("-") ? `./${way}` : way || ".";
}

/** Whether a word of a command names a script. */
export function isScript(word: string): boolean {
  return /\.(\w*[jt]sx?|py|rb|sh)$/.test(word);
}

/** Orders strings the same way in every locale. */
export function byCodeUnit(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

/** Whether a `/`-separated path is, or lies in, one of these directories. */
export function isInAny(directories: readonly string[], path: string): boolean {
  return directories.some((directory) => path.startsWith(directory) && (path[directory.length] ?? "/") === "/");
}

export function sortedByKey<T>(entries: Iterable<[string, T]>): [string, T][] {
  return [...entries].sort(([a], [b]) => byCodeUnit(a, b));
}

const LITTER = /(^|\/)(\.DS_Store|\._[^/]+|Thumbs\.db|desktop\.ini|~\$[^/]*|\.~lock\.[^/]*#)$/;

/** Whether a file manager or an office program left this file, merely because someone looked at its folder or its document. */
export function isLitter(path: string): boolean {
  return LITTER.test(path);
}

/** Escapes a path, a unit or a param so that it matches literally inside a glob. */
export function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]{}()!+@|]/g, "\\$&");
}
