import { isAbsolute, relative, sep } from "node:path";

export function toPosix(path: string): string {
  return sep === "/" ? path : path.replaceAll(sep, "/");
}

/** The `/`-separated way from `root` down to `path`; undefined when `path` lies outside it. */
export function pathWithin(root: string, path: string): string | undefined {
  const way = toPosix(relative(root, path));
  return way === ".." || way.startsWith("../") || isAbsolute(way) ? undefined : way;
}

/** The directories above a `/`-separated relative path, from the root, which is `""`, down. */
export function ancestorsOf(path: string): string[] {
  const segments = path === "" ? [] : path.split("/");
  return segments.map((_, count) => segments.slice(0, count).join("/"));
}

let userDirectory: string | undefined;

/** For a process that runs in a scratch copy: its messages are for someone who stands in the original. */
export function showPathsFrom(directory: string): void {
  userDirectory = directory;
}

/** A path as a person standing in `cwd` would type it. */
export function shownPath(path: string, cwd = userDirectory ?? process.cwd()): string {
  const way = pathWithin(cwd, path) ?? path;
  return way.startsWith("-") ? `./${way}` : way || ".";
}

/** Orders strings the same way in every locale. */
export function byCodeUnit(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}
