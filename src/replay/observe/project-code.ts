import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { TaskCall } from "../../context/task-backend.ts";
import { orNothing } from "../../core/fallible.ts";
import { parseJson } from "../../core/fs/typed-file.ts";
import { sha256 } from "../../core/hash.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { getOrInsert, memoized } from "../../core/memo.ts";
import { type Lookup, ModuleGraph } from "../../fingerprint/observed/module-graph.ts";
import { ReachedCode } from "../../fingerprint/observed/reached-code.ts";
import { sharedWithFlow } from "../../fingerprint/observed/shared-state.ts";
import { FORMAT } from "../../tape/format.ts";
import { ABSENT } from "../../tape/observed.ts";
import type { ReplayContext } from "./observer.ts";

const manifest = onDemand<{ version: string }>("flowtape/package.json");
const MOST_KEPT = 2000;

/** All that is needed of a task's code to tell that its tape is fresh. */
type CodeHash = Pick<ReachedCode, "hash" | "goesBeyondFingerprint">;

interface KeptHashes {
  version: string;
  disk: Lookup[];
  hashes: [key: string, CodeHash][];
}

/** The code that a run's tasks reach. Forks share it with their run, from whose workspace all modules are loaded. */
export class ProjectCode {
  readonly graph = new ModuleGraph();
  readonly #run: ReplayContext;
  readonly #reached = new Map<unknown, Map<string, ReachedCode>>();
  readonly #declarationKeys = new Map<unknown, string>();
  readonly #versions = new Map<string, string>();
  #hashes: Map<string, CodeHash> | undefined;
  #hasNewHashes = false;

  constructor(run: ReplayContext) {
    this.#run = run;
  }

  /**
   * The code that a task reaches, together with all of the `whole` files. Worked out once for each kind. Before `format` 3,
   * the calling test's file was not searched for mocks and assignments, so an older tape is compared without that.
   */
  of(call: TaskCall, whole: readonly string[] = [], format: number = FORMAT): ReachedCode {
    const { observer } = this.#run;
    const { site, observe } = call.declared;
    const testFile = format < 3 ? undefined : observer.options.testFile;
    const ofKind = getOrInsert(this.#reached, site ?? observe, () => new Map());
    return getOrInsert(ofKind, [testFile, ...whole].join("\0"), () => {
      return new ReachedCode(this.graph, {
        declaration: site && { kind: call.kind, site },
        files: whole.map((path) => observer.files.absolute(path)),
        entries: observer.options.entries,
        testFile,
        isIgnored: observer.ignoredFor(call).path,
      });
    });
  }

  /** The same without the task's own code. */
  ofScripts(call: TaskCall, scripts: readonly string[], format?: number): ReachedCode {
    return this.of({ ...call, declared: { ...call.declared, site: undefined } }, scripts, format);
  }

  /** The version of a package that code in the folder `from` gets, or `ABSENT`. */
  versionOf(name: string, from = "."): string {
    return getOrInsert(this.#versions, `${name} ${from}`, () => {
      const path = this.graph.disk.manifestOf(name, join(this.#run.projectRoot, from));
      return path ? String((parseJson(readFileSync(path, "utf8")) as { version?: unknown }).version) : ABSENT;
    });
  }

  /** The variables that a task's code changes, and that the flow reads. */
  readonly sharedWithFlow = memoized((code: ReachedCode): string[] => {
    const { entries, flowName } = this.#run.observer.options;
    const module = flowName === undefined ? undefined : this.graph.load(entries[0] as string);
    return module ? sharedWithFlow(code, module, flowName as string) : [];
  });

  /** As `of`, but it takes the hash that an earlier run has kept, so that a replay of unchanged code parses no import. */
  hashOf(call: TaskCall, whole: readonly string[] = [], format?: number): CodeHash {
    const { observer, config, sources, projectRoot } = this.#run;
    const { loadsModules, entries } = observer.options;
    // The hashes of a scratch copy, or of a process that runs many tests, would serve no other run.
    if (!loadsModules || sources.root !== projectRoot) return this.of(call, whole, format);
    const { site, observe } = call.declared;
    const key = getOrInsert(this.#declarationKeys, site ?? observe, () =>
      sha256(JSON.stringify([site && [call.kind, site.files], entries, config.observe, observe])),
    );
    this.#hashes ??= new Map(this.#readHashes());
    return getOrInsert(this.#hashes, [key, ...whole.map((path) => observer.files.absolute(path))].join("\0"), () => {
      const { hash, goesBeyondFingerprint } = this.of(call, whole);
      this.#hasNewHashes = true;
      return { hash, goesBeyondFingerprint };
    });
  }

  /** The hashes that an earlier run kept. All are dropped as soon as one file has another text, or one import leads elsewhere. */
  #readHashes(): KeptHashes["hashes"] | undefined {
    const { state } = this.#run;
    return state.read(state.path("code-hashes.json"), (json) => {
      const { version, disk, hashes } = json as KeptHashes;
      return version === manifest().version && this.graph.disk.agreesWith(disk) ? hashes : [];
    });
  }

  /** A failure only costs the next run some time. */
  saveHashes(): void {
    const { state, observer } = this.#run;
    if (!this.#hasNewHashes || observer.options.writesNothing) return;
    const hashes = [...(this.#hashes ?? [])].slice(-MOST_KEPT);
    const kept: KeptHashes = { version: manifest().version, disk: this.graph.disk.results, hashes };
    orNothing(() => state.write(state.path("code-hashes.json"), kept));
  }
}
