/**
 * Most test files make no call, so a runner loads only the patches and the seal. The rest of flowtape is loaded here, when
 * it is first needed. That may be inside `execSync`, where nothing can be awaited.
 */

import fs from "node:fs";
import { FlowtapeError, messageOf } from "../../../core/errors.ts";
import { isObject } from "../../../core/json.ts";
import { onDemand } from "../../../core/load/on-demand.ts";
import { builtProgram } from "../../../core/load/own-files.ts";
import { patch } from "../../../http/patch.ts";
import type * as Parts from "./library-parts.ts";

const { readFileSync, realpathSync } = fs;
const required = onDemand<typeof Parts>(builtProgram("run/owners/test/library-parts.js"));
let loaded: typeof Parts | undefined;

/** Whether `library` works without `importLibrary`. Yarn's Plug'n'Play has a `require` of its own. */
export const canRequireLibrary = process.features.require_module && !process.versions.pnp;

export async function importLibrary(): Promise<void> {
  loaded ??= await import("./library-parts.ts");
}

export function library(): typeof Parts {
  if (loaded) return loaded;
  // `require` reads through these two, and a test may have mocks in their place just now.
  const undos = [patch(fs, "readFileSync", () => readFileSync), patch(fs, "realpathSync", () => realpathSync)];
  try {
    loaded = required();
    return loaded;
  } catch (cause) {
    // Node 20 cannot `require` a module while an `import()` of it is under way.
    const problem = `cannot load flowtape in the middle of this test: ${messageOf(cause)}`;
    throw new FlowtapeError("unloadable_module", problem, 'add at the top of the test file: import "flowtape"', {
      cause,
    });
  } finally {
    for (const undo of undos) undo();
  }
}

/** Refuses a mistyped option of a runner's integration. `of` names that in the error. */
export function checkRunnerOptions(options: object, of: string): void {
  if (!isObject(options) || Object.keys(options).length > 0) library().checkOptionsOfRunner(options, of);
}
