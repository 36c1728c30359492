import fs from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf } from "../errors.ts";

const require = createRequire(import.meta.url);
const readingFunctions = () => ({ readFileSync: fs.readFileSync, realpathSync: fs.realpathSync });
let realFs = readingFunctions();

/** Loads a package at its first use, without making the caller async. */
export function onDemand<Module>(name: string, load: (name: string) => unknown = require): () => Module {
  let loaded: Module | undefined;
  return () => {
    if (loaded === undefined) {
      if (!name.startsWith("node:")) ensurePlugAndPlay();
      loaded = withRealFs(() => load(name) as Module);
    }
    return loaded;
  };
}

/** `require` reads through these two functions, and a test may have stubs in their place just now. */
function withRealFs<T>(load: () => T): T {
  const current = readingFunctions();
  Object.assign(fs, realFs);
  try {
    return load();
  } finally {
    Object.assign(fs, current);
  }
}

/** Says that a part of flowtape could not be loaded at its first use. */
export function loadProblem(error: unknown): string {
  return `flowtape cannot load its own code: ${messageOf(error)}\n  if a test has replaced the file system, as with mock-fs, restore it before the call`;
}

/**
 * Under Yarn's Plug'n'Play, a thread or a process that starts without NODE_OPTIONS finds no package until it has loaded
 * Yarn's runtime.
 */
function ensurePlugAndPlay(): void {
  const [project, unplugged] = import.meta.url.split("/.yarn/unplugged/");
  if (unplugged === undefined || process.versions.pnp) return;
  require(fileURLToPath(`${project}/.pnp.cjs`)).setup();
  // Only Yarn's own functions can read its zip files.
  realFs = readingFunctions();
}

/**
 * For a package that is only an ES module, which the build has turned into CommonJS. `require` cannot load the package
 * itself from one of Yarn's zip files, nor in Vitest 3's vm pools.
 */
export function esModuleOnDemand<Module>(name: string): () => Module {
  return onDemand(name, () => {
    const root = dirname(require.resolve("flowtape/package.json"));
    return require(join(root, "dist/src/vendor", `${name}.cjs`));
  });
}

/** A function whose code is loaded when it is called. */
export function lazy<Args extends unknown[], Result>(load: () => Promise<(...args: Args) => Result>) {
  return async (...args: Args): Promise<Awaited<Result>> => await (await load())(...args);
}
