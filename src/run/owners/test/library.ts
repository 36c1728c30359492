/**
 * Most test files make no call, so a runner loads only the patches and the seal. The rest of flowtape is loaded here, when
 * it is first needed. That may be inside `execSync`, where nothing can be awaited.
 */

import { FlowtapeError, messageOf } from "../../../core/errors.ts";
import { isObject } from "../../../core/json.ts";
import { onDemand } from "../../../core/load/on-demand.ts";
import { builtProgram } from "../../../core/load/own-files.ts";
import { processWide } from "../../../core/scope.ts";
import type * as Parts from "./library-parts.ts";

/** The package's entry fills it in, whoever has loaded that. */
export const loadedLibrary = processWide<{ parts?: typeof Parts }>("test.library", () => ({}));
const requireEntry = onDemand(builtProgram("index.js"));

/** Whether `library` works without `importLibrary`. Yarn's Plug'n'Play has a `require` of its own. */
export const canRequireLibrary = process.features.require_module && !process.versions.pnp;

export async function importLibrary(): Promise<void> {
  await import("../../../index.ts");
}

export function library(): typeof Parts {
  try {
    if (!loadedLibrary.parts) requireEntry();
    return loadedLibrary.parts as typeof Parts;
  } catch (cause) {
    // mock-fs hides the files. And Node 20 cannot `require` a module while an `import()` of it is under way.
    const problem = `cannot load flowtape in the middle of this test: ${messageOf(cause)}`;
    throw new FlowtapeError("unloadable_module", problem, 'add at the top of the test file: import "flowtape"', {
      cause,
    });
  }
}

/** Refuses a mistyped option of a runner's integration. `of` names that in the error. */
export function checkRunnerOptions(options: object, of: string): void {
  if (!isObject(options) || Object.keys(options).length > 0) library().checkOptionsOfRunner(options, of);
}
