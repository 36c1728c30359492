import { statSync } from "node:fs";
import type { RunContext } from "../../context/run-context.ts";
import type { TaskCall } from "../../context/task-backend.ts";
import { pathWithin } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import type { ActivityListener, Caller, FileAccess } from "../../core/process/activity.ts";
import { processWide } from "../../core/scope.ts";
import { plural } from "../../core/text.ts";
import { DiskLookups } from "../../fingerprint/observed/disk-lookups.ts";
import { ModuleGraph } from "../../fingerprint/observed/module-graph.ts";
import { ReachedCode } from "../../fingerprint/observed/reached-code.ts";
import { lookAt, signatureOf } from "../../workspace/file-state.ts";
import { escapeGlob, Pattern, Patterns } from "../../workspace/patterns.ts";
import { type CodeHash, CodeHashes } from "./code-hashes.ts";
import { EarlierWork } from "./earlier-work.ts";
import { ForkFiles } from "./fork-files.ts";
import { isEnvFile, ProjectFiles } from "./project-files.ts";
import { UnsharedHashes } from "./unshared-hashes.ts";

declare module "../../context/run-context.ts" {
  interface RunContext {
    readonly observer: Observer;
  }
}

/** What `observe` leaves out for one task. */
export interface Ignored {
  path(path: string): boolean;
  variable(name: string): boolean;
}

/** A read that some module made, whose result that module may still hold. */
export interface ModuleRead {
  access: FileAccess;
  path: string;
  /** The file's size and times when it was read. */
  signature: string | undefined;
}

/**
 * By module: what it read as it loaded, and what was read through it later.
 * A module loads once in a process, so these outlast a run.
 */
const moduleActivity = processWide("moduleActivity", () => ({
  loading: new Map<string, Map<string, ModuleRead>>(),
  later: new Map<string, Map<string, ModuleRead>>(),
}));

export interface ObserverOptions {
  /** The runs directory's state in the user's own checkout, also for a run in a scratch copy. */
  stateDirectory: string;
  /** The files that the run was started from. */
  entries: readonly string[];
  /** The run loads the flow's modules itself, in a process that has not loaded them before. */
  loadsModules?: boolean;
  /** The run has an environment of its own, as a case has, so it is not comparable with the recording's. */
  hasOwnEnvironment?: boolean;
  writesNothing?: boolean;
}

/** What all the observed tasks of one run share: the project's modules, its files' hashes, and what could not be checked. */
export class Observer implements ActivityListener {
  readonly files: ProjectFiles;
  readonly unshared: UnsharedHashes;
  readonly options: ObserverOptions;
  /** The variables and files that tapes depend on, and that cannot be compared in this checkout. */
  readonly unchecked: Set<string>;
  readonly earlier: EarlierWork;
  readonly #outer: Observer | undefined;
  readonly #run: RunContext;
  readonly #disk = new DiskLookups();
  readonly #graph = new ModuleGraph(this.#disk);
  /** Absent where they would not serve another run: in a scratch copy, and in a process that runs many tests. */
  readonly #keptHashes: CodeHashes | undefined;
  readonly #siteKeys = new Map<unknown, string>();
  readonly #codes = new Map<unknown, Map<string, ReachedCode>>();
  readonly #ignored = new Map<unknown, Ignored | undefined>();

  /** A fork's observer has its `outer` workspace's. Modules are loaded from there, so it shares what is known of code. */
  constructor(run: RunContext, options: ObserverOptions, outer?: Observer) {
    this.#run = run;
    this.#outer = outer;
    this.options = options;
    this.files = outer ? new ForkFiles(run, outer.files) : new ProjectFiles(run);
    this.unshared = outer?.unshared ?? new UnsharedHashes(options.stateDirectory, options);
    this.unchecked = outer?.unchecked ?? new Set();
    this.earlier = new EarlierWork(outer?.earlier);
    if (!outer && options.loadsModules && run.sources.root === run.projectRoot)
      this.#keptHashes = new CodeHashes(options.stateDirectory, this.#disk);
  }

  /** The code that these scripts reach, as it is now. */
  codeOfScripts(scripts: readonly string[]): ReachedCode {
    const files = scripts.map((path) => this.files.absolute(path));
    return new ReachedCode(new ModuleGraph(new DiskLookups()), {
      declaration: undefined,
      files,
      entries: [],
      isIgnored: () => false,
    });
  }

  /** Undefined for a task that is not observed at all. */
  ignoredFor({ declared: { observe } }: TaskCall): Ignored | undefined {
    if (!this.#ignored.has(observe)) {
      const shared = this.#run.config.observe;
      const entries = [shared, observe].flatMap((one) => (typeof one === "object" ? (one.ignore ?? []) : []));
      const globs = entries.filter((entry) => !entry.startsWith("$"));
      const paths = new Patterns(globs.map((glob) => glob.trim().replace(/^\.\/|\/$/g, "")));
      const names = entries.filter((entry) => entry.startsWith("$")).map((entry) => new Pattern(entry.slice(1).trim()));
      const ignored: Ignored = {
        path: (path) => !paths.isEmpty && paths.matches(this.files.nameOf(path)),
        variable: (name) => names.some((pattern) => pattern.matches(name)),
      };
      this.#ignored.set(observe, (observe ?? shared) === false ? undefined : ignored);
    }
    return this.#ignored.get(observe);
  }

  /** The code that a task reaches, together with all of the `whole` files. Worked out once for each kind. */
  codeOf(call: TaskCall, whole: readonly string[] = []): ReachedCode {
    if (this.#outer) return this.#outer.codeOf(call, whole);
    const { site, observe } = call.declared;
    const known = this.#codes.get(site ?? observe) ?? new Map<string, ReachedCode>();
    this.#codes.set(site ?? observe, known);
    let code = known.get(whole.join("\0"));
    if (!code) {
      const ignored = this.ignoredFor(call);
      code = new ReachedCode(this.#graph, {
        declaration: site && { kind: call.kind, site },
        files: whole.map((path) => this.files.absolute(path)),
        entries: this.options.entries,
        isIgnored: (path) => ignored?.path(path) === true,
      });
      known.set(whole.join("\0"), code);
    }
    return code;
  }

  /** As `codeOf`, but an earlier run's result is taken if the code is unchanged. */
  codeHashOf(call: TaskCall, whole: readonly string[] = []): CodeHash {
    if (!this.#keptHashes) return this.codeOf(call, whole);
    const { site, observe } = call.declared;
    let key = this.#siteKeys.get(site ?? observe);
    if (key === undefined) {
      const settings = [this.options.entries, this.#run.config.observe, observe];
      key = sha256(JSON.stringify([site && [call.kind, site.files], settings]));
      this.#siteKeys.set(site ?? observe, key);
    }
    const files = whole.map((path) => this.files.absolute(path));
    return this.#keptHashes.get([key, ...files].join("\0"), () => this.codeOf(call, whole));
  }

  saveCodeHashes(): void {
    if (!this.options.writesNothing) this.#keptHashes?.save();
  }

  /** Hears of every access, by a task or by the flow, and remembers which modules were behind it. */
  file(access: FileAccess, path: string, caller: Caller): void {
    if (access === "write" || access === "makeDirectory") return;
    this.#bringIntoCopy(access, path);
    // The variables that dotenv loads are observed by themselves.
    if (caller.isPackage && isEnvFile(path)) return;
    const stats = lookAt(path, statSync);
    const read = { access, path, signature: stats && signatureOf(stats) };
    const [byModule, modules] = caller.loading
      ? [moduleActivity.loading, [caller.loading]]
      : [moduleActivity.later, caller.modules];
    for (const module of modules)
      byModule.set(module, (byModule.get(module) ?? new Map()).set(`${access} ${path}`, read));
  }

  #bringIntoCopy(access: FileAccess, absolute: string): void {
    if (this.#outer) this.#outer.#bringIntoCopy(access, absolute);
    const { workspace, projectRoot } = this.#run;
    const path = workspace.root === projectRoot ? undefined : pathWithin(workspace.root, absolute);
    if (path === undefined) return;
    if (!lookAt(absolute)) this.files.fetch(path);
    if (access !== "list" && access !== "listAll") return;
    for (const entry of this.files.list([listingGlob(path, access)]).unshared) {
      if (lookAt(`${projectRoot}/${entry}`)?.isFile()) this.files.fetch(entry);
    }
  }

  readsOf(module: string, when: "loading" | "later"): ModuleRead[] {
    return [...(moduleActivity[when].get(module)?.values() ?? [])];
  }

  /** One line, at the end of a run, for all that its tapes depend on and that it could not compare. */
  reportUnchecked(): void {
    const names = [...this.unchecked].sort();
    if (names.length === 0) return;
    const more = names.length > 12 ? `, and ${plural(names.length - 12, "other")}` : "";
    this.#run.warn(
      `unchecked: ${names.slice(0, 12).join(", ")}${more}; only the checkout that recorded the tapes can compare ${names.length === 1 ? "it" : "these"}`,
      "unchecked",
    );
  }
}

/** The glob for what a listing of this directory shows. */
export function listingGlob(directory: string, access: FileAccess): string {
  const start = directory.replace(
    /^(\{\{flowtape:project\}\}\/?)?(.*)$/s,
    (_, prefix = "", rest) => prefix + escapeGlob(rest),
  );
  return `${start}${start === "" || start.endsWith("/") ? "" : "/"}${access === "listAll" ? "**/*" : "*"}`;
}
