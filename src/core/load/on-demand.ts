import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

/** Loads a package at its first use, without making the caller async. */
export function onDemand<Module>(name: string, load: (name: string) => unknown = require): () => Module {
  let loaded: Module | undefined;
  return () => {
    loaded ??= load(name) as Module;
    return loaded;
  };
}

/** For a package that is only an ES module. The `require` that Vitest 3 gives to its vm pools cannot load one. */
export function esModuleOnDemand<Module>(name: string): () => Module {
  return onDemand(name, process.getBuiltinModule("node:module").createRequire(import.meta.url));
}
