import { once } from "node:events";
import { cpSync, existsSync, symlinkSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import type { FaultPlan } from "../../context/faults.ts";
import { now, sleep } from "../../core/clock.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { pathWithin } from "../../core/fs/paths.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import { collectText, startProgram } from "../../core/process/child-process.ts";
import { formatDuration } from "../../core/text.ts";
import { makeScratch } from "../../run/isolate/launch.ts";
import { TICK_MS } from "../../workspace/disk.ts";
import { type Ran, type Swept, type ToTrialProcess, unfinished } from "./trial.ts";

const MOST_PROCESSES = 8;
/** Modules that were loaded anew are never freed. */
const MOST_RUNS = 2000;

/** A process and its copy of the project. */
type TrialProcess = Awaited<ReturnType<typeof startTrialProcess>>;

/** Starts a process in its own copy of the project. */
async function startTrialProcess(swept: Swept, signal: AbortSignal | undefined) {
  const from = now();
  const scratch = makeScratch(swept.plan);
  const { root } = scratch;
  if (swept.command) addForCommand(swept.plan, root);
  await sleep(TICK_MS + 1);
  // Nearly all that a trial allocates is garbage when it ends, which a larger young generation collects at less cost.
  const heap = ["--min-semi-space-size=16", "--max-semi-space-size=32"];
  const command = [process.execPath, ...heap, builtProgram("upkeep/faults/trial-program.js")];
  const child = await startProgram({ command, cwd: root, env: { ...process.env, PWD: root }, ipc: true, signal });
  child.stdout.resume();
  const printed = collectText(child.stderr, 4096);

  /** Undefined if the process ends first. */
  const ask = (message: ToTrialProcess): Promise<Ran | undefined> => {
    child.process.send(message, () => {});
    return Promise.race([once(child.process, "message").then(([answer]) => answer), child.ended.then(() => undefined)]);
  };
  const stop = () => child.stop(0).then(() => scratch.remove());
  const run = async (faults: FaultPlan, limitMs: number): Promise<Ran> => {
    const answered = new AbortController();
    const hung = () => unfinished("hung", `it had not ended after ${formatDuration(limitMs)}`);
    const ran = await Promise.race([ask({ faults }), sleep(limitMs, answered.signal).then(hung)]);
    answered.abort();
    return ran ?? unfinished("failed", "its process exited before the run ended");
  };

  const plan = { ...swept.plan, copy: root, copied: { from, until: now() } };
  if (await ask({ swept: { ...swept, plan } })) return { run, stop, runs: 0 };
  await stop();
  const code = signal?.aborted ? "interrupted" : "run_died";
  throw new FlowtapeError(code, `a process for the trials did not start\n${printed()}`);
}

/** A command finds its tests' tapes from where it runs, and its packages in an environment that git ignores. */
function addForCommand({ project, deck }: Swept["plan"], copy: string): void {
  const way = pathWithin(project, deck);
  if (way) cpSync(deck, join(copy, way), { recursive: true });
  for (const name of [".venv", "venv"]) {
    if (existsSync(join(project, name, "pyvenv.cfg")) && !existsSync(join(copy, name)))
      symlinkSync(join(project, name), join(copy, name), "junction");
  }
}

/** Runs trials side by side, in processes that serve one after another. */
export class TrialPool {
  /** How long a run may take. */
  limitMs: number;
  /** Each run gets a new process, since what is swept keeps state that loading its modules anew does not clear. */
  isolates = false;
  readonly #swept: Swept;
  readonly #signal: AbortSignal | undefined;
  readonly #idle: TrialProcess[] = [];
  readonly #waiting: (() => void)[] = [];
  readonly #mayGrow: boolean;
  #size: number;
  #busy = 0;

  constructor(
    swept: Swept,
    { concurrency, limitMs, signal }: { concurrency?: number; limitMs: number; signal?: AbortSignal },
  ) {
    this.#swept = swept;
    this.#signal = signal;
    this.limitMs = limitMs;
    this.#mayGrow = concurrency === undefined;
    this.#size = concurrency ?? Math.min(availableParallelism(), MOST_PROCESSES);
  }

  async run(faults: FaultPlan, isAlone: boolean): Promise<Ran> {
    if (this.#busy >= this.#size) await new Promise<void>((resolve) => this.#waiting.push(resolve));
    else this.#busy++;
    try {
      if (this.#signal?.aborted) throw new FlowtapeError("interrupted", "interrupted");
      const isNew = isAlone || this.isolates;
      const used = isNew ? undefined : this.#idle.pop();
      const ran = used && (await this.#runIn(used, faults, isNew));
      // A crash may come from work that an earlier run left behind, so it counts only in a new process.
      if (ran && !(ran.isSpent && ran.ending === "failed")) return ran;
      return await this.#runIn(await startTrialProcess(this.#swept, this.#signal), faults, isNew);
    } finally {
      this.#busy--;
      for (; this.#busy < this.#size && this.#waiting.length > 0; this.#busy++) this.#waiting.shift()?.();
    }
  }

  /** Afterwards the process waits for another run, unless this one `isLast` or has spent it. */
  async #runIn(own: TrialProcess, faults: FaultPlan, isLast: boolean): Promise<Ran> {
    const startedAt = performance.now();
    const ran = await own.run(faults, this.limitMs);
    own.runs++;
    // Trials that sleep in a client's own back-off leave the cores free for more.
    const waitedMs = performance.now() - startedAt - 4 * ran.cpuMs;
    if (this.#mayGrow && waitedMs > 200 && this.#size < MOST_PROCESSES) this.#size++;
    if (isLast || ran.isSpent || own.runs >= MOST_RUNS) await own.stop();
    else this.#idle.push(own);
    return ran;
  }

  /** Waits for the runs that are under way. */
  async close(): Promise<void> {
    while (this.#busy > 0) await sleep(10);
    await Promise.all(this.#idle.splice(0).map((one) => one.stop()));
  }
}
