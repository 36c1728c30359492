/** Under `--stress`, runs a case's flow again and again in one process, so that what it leaks adds up. */

import { cpSync, existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { now, sleep } from "../../core/clock.ts";
import { removeTree } from "../../core/fs/remove.ts";
import { ProcessTree } from "../../core/process/process-tree.ts";
import type { StressSample } from "../report/report.ts";
import type { Job } from "./case-child.ts";

/** Fewer samples show no trend. */
export const FEWEST_SAMPLES = 6;

/** Samples this process after each run but the first, which loads the modules. Every run starts from the same files. */
export async function soak(job: Job, runOnce: () => Promise<unknown>, signal: AbortSignal): Promise<StressSample[]> {
  const startedAt = now();
  const root = job.plan.copy as string;
  const start = join(dirname(job.readyFile), "start");
  const copying = { recursive: true, verbatimSymlinks: true };
  cpSync(root, start, copying);
  setFlagsFromString("--expose-gc");
  const collectGarbage: () => void = runInNewContext("gc");
  const samples: StressSample[] = [];
  await runOnce();
  while (!signal.aborted && (samples.length < FEWEST_SAMPLES || now() - startedAt < (job.soakMs ?? 0))) {
    for (const name of readdirSync(root)) removeTree(join(root, name));
    cpSync(start, root, copying);
    await runOnce();
    // What the run has closed takes a moment to go.
    await sleep(10);
    // Files are counted first, since the collector closes a `FileHandle` that was left open.
    const list = ["/proc/self/fd", "/dev/fd"].find((directory) => existsSync(directory));
    const fileDescriptors = list ? readdirSync(list).length : null;
    // The first collection frees buffers in the background. The second waits for that.
    collectGarbage();
    collectGarbage();
    const { heapUsed, external } = process.memoryUsage();
    const [atMs, children] = [now() - startedAt, childrenOf(job)?.length ?? null];
    samples.push({ case: job.subject.name, atMs, memoryBytes: heapUsed + external, fileDescriptors, children });
  }
  return samples;
}

/** The processes that this case has started, and that still run. Undefined where the system does not tell. */
export function childrenOf({ mark }: Job): number[] | undefined {
  if (process.platform === "win32") return undefined;
  return new ProcessTree(process.pid, mark).members().filter((pid) => pid !== process.pid);
}
