/** Tells whose code a file or a stack frame is: flowtape's, a package's or the user's. */

import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { shownPath } from "../fs/paths.ts";

const OWN_SOURCE = packageFile(import.meta.url.endsWith(".ts") ? "src/" : "dist/src/");

/** A file of flowtape's package. This module lies three folders deep, in the source and in `dist/src/chunks` alike. */
export function packageFile(path: string): string {
  return join(dirname(fileURLToPath(import.meta.url)), "../../..", path);
}

/** Whether a file belongs to flowtape or to an installed package. */
export function isLibraryFile(path: string): boolean {
  return isInstalled(path) || isOwnFile(path) || isPnpFile(path);
}

/** Whether a path is, or lies in, a `node_modules`. */
export function isInstalled(path: string): boolean {
  return /(^|[\\/])node_modules([\\/]|$)/.test(path);
}

/** Whether a file is Yarn's Plug'n'Play runtime. It replaces the functions of `fs`, so it is on the stack of every call. */
export function isPnpFile(path: string): boolean {
  return /(^|[\\/])\.pnp\.[\w.]+$/.test(path);
}

export function isOwnFile(path: string): boolean {
  return path.startsWith(OWN_SOURCE);
}

/**
 * The file of a module to start as a process, given its path under `src`. It is the built file even when flowtape runs
 * from source, as in tests.
 */
export function builtProgram(path: `${string}.${"js" | "cjs" | "py"}`): string {
  return packageFile(`dist/src/${path}`);
}

/** V8 names a script by its path or by its URL. */
export function scriptPath(name: string): string {
  return name.startsWith("file:") ? fileURLToPath(name) : name;
}

/** The `file:line` in the user's code that is nearest to a throw. */
export function userFrame(thrown: unknown, from?: string): string | undefined {
  const stack = thrown instanceof Object && "stack" in thrown ? String(thrown.stack) : "";
  for (const [, place = "", line] of stack.matchAll(/^\s+at (?:.*? \()?(?:async )?(.+?):(\d+):\d+\)?$/gm)) {
    const path = scriptPath(place);
    if (!path.startsWith("node:") && !isLibraryFile(path)) return `${shownPath(path, from)}:${line}`;
  }
  return undefined;
}

/**
 * The stack below the call of `callee`, nearest first. It is empty inside a `prepareStackTrace` hook, such as one that
 * reads a source map: V8 runs no second hook then, and gives a text.
 */
export function callSites(callee: (...args: never[]) => unknown, most: number): NodeJS.CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: NodeJS.CallSite[] | string } = {};
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.stackTraceLimit = most;
    Error.captureStackTrace(holder, callee);
    return Array.isArray(holder.stack) ? holder.stack : [];
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}
