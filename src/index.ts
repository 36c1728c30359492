import * as api from "./api.ts";
import { provideModule } from "./core/load/load-module.ts";
import { outsideRuns } from "./flow/call/call.ts";
import { loadedLibrary } from "./run/owners/test/library.ts";
import * as runnerParts from "./run/owners/test/library-parts.ts";

export * from "./api.ts";

// A flow that this process loads gets this copy of flowtape, whichever one lies nearest to its file.
provideModule("flowtape", api);
outsideRuns.lend ??= async (work) => (await import("./run/outside-runs.ts")).lendGroup(work);
loadedLibrary.parts ??= runnerParts;
