import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const require = createRequire(import.meta.url);

/** Loads a package at its first use, without making the caller async. */
export function onDemand<Module>(name: string, load: (name: string) => unknown = require): () => Module {
  let loaded: Module | undefined;
  return () => {
    if (loaded === undefined) {
      if (!name.startsWith("node:")) ensurePlugAndPlay();
      loaded = load(name) as Module;
    }
    return loaded;
  };
}

/**
 * Under Yarn's Plug'n'Play, a thread or a process that starts without NODE_OPTIONS finds no package until it has loaded
 * Yarn's runtime.
 */
function ensurePlugAndPlay(): void {
  const [project, unplugged] = import.meta.url.split("/.yarn/unplugged/");
  if (unplugged !== undefined && !process.versions.pnp) require(fileURLToPath(`${project}/.pnp.cjs`)).setup();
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
