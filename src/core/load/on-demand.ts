import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

/** Loads a package at its first use, without making the caller async. */
export function onDemand<Module>(name: string): () => Module {
  let loaded: Module | undefined;
  return () => {
    loaded ??= require(name) as Module;
    return loaded;
  };
}
