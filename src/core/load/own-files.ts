/** The directory of flowtape's own code. */
import { fileURLToPath } from "node:url";

const OWN_SOURCE = fileURLToPath(new URL("../..", import.meta.url));

/** Whether a file belongs to flowtape or to an installed package. */
export function isLibraryFile(path: string): boolean {
  return /[\\/]node_modules[\\/]/.test(path) || isOwnFile(path);
}

export function isOwnFile(path: string): boolean {
  return path.startsWith(OWN_SOURCE);
}

/**
 * The file of a module to start as a process, given its path under `src`. It is the built file even when flowtape runs
 * from source, as in tests.
 */
export function builtProgram(path: `${string}.js`): string {
  const source = import.meta.url.endsWith(".ts") ? "../../../dist/src/" : "../../";
  return fileURLToPath(new URL(`${source}${path}`, import.meta.url));
}
