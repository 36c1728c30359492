/** Where flowtape's own code lies, as against the user's. */
import { fileURLToPath } from "node:url";

const OWN_SOURCE = fileURLToPath(new URL("../..", import.meta.url));

/** Whether a file belongs to flowtape or to an installed package. */
export function isLibraryFile(path: string): boolean {
  return /[\\/]node_modules[\\/]/.test(path) || path.startsWith(OWN_SOURCE);
}

/** A module to start as a process, by its path under `src`. From the sources, as in tests, it is still the built one. */
export function builtProgram(path: `${string}.js`): string {
  const source = import.meta.url.endsWith(".ts") ? "../../../dist/src/" : "../../";
  return fileURLToPath(new URL(`${source}${path}`, import.meta.url));
}
