/**
 * Loading a config takes the library, which a test file with no call does not otherwise need. So a config that is plain
 * data is checked once, and kept by the hash of its text. `library-parts.ts` decides that, and writes the file.
 */
import { readFileSync } from "node:fs";
import { extname, join } from "node:path";
import type * as V8 from "node:v8";
import type { Config } from "../../../core/config/config.ts";
import { orNothing } from "../../../core/fallible.ts";
import { sha256 } from "../../../core/hash.ts";
import { cacheDirectory, readCached } from "../../../core/load/cache-directory.ts";
import { onDemand } from "../../../core/load/on-demand.ts";

const v8 = onDemand<typeof V8>("node:v8");

/** Where the config at `path` is kept, as it reads now. Undefined if it cannot be read. */
export function knownConfigFile(path: string): string | undefined {
  return orNothing(() => join(cacheDirectory(path), `${sha256(readFileSync(path))}${extname(path)}.config`));
}

/** Empty where there is no config. Undefined for one that must be loaded. */
export function knownConfig(path: string | undefined): Config | undefined {
  if (path === undefined) return {};
  const file = knownConfigFile(path);
  const kept = file === undefined ? undefined : readCached(file);
  return kept && orNothing(() => v8().deserialize(kept));
}
