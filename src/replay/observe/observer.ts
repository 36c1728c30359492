import type { RunContext } from "../../context/run-context.ts";
import type { TaskCall } from "../../context/task-backend.ts";
import { type FileAccess, isWrite } from "../../core/fs/file-calls.ts";
import { escapeGlob, pathWithin } from "../../core/fs/paths.ts";
import { getOrInsert } from "../../core/memo.ts";
import type { ActivityListener } from "../../core/process/activity.ts";
import type { Caller } from "../../core/process/node-call.ts";
import { processWide } from "../../core/scope.ts";
import { plural } from "../../core/text.ts";
import { ModuleGraph } from "../../fingerprint/observed/module-graph.ts";
import { fileSignature, lookAt } from "../../workspace/disk.ts";
import { Pattern, Patterns } from "../../workspace/patterns.ts";
import { RunEffects } from "../effects/run-effects.ts";
import { EarlierWork } from "./earlier-work.ts";
import { ProjectCode } from "./project-code.ts";
import { ForkFiles, ProjectFiles } from "./project-files.ts";

/** The `RunContext`, with the parts that recording and replaying add to it. */
export interface ReplayContext extends RunContext {
  readonly observer: Observer;
  readonly fork?: { name: string; caller: ReplayContext };
}

/** What `observe` leaves out for one task. */
export interface Ignored {
  path(path: string): boolean;
  variable(name: string): boolean;
  package(name: string): boolean;
}

/** A read that some module made, whose result that module may still hold. */
export interface ModuleRead {
  access: FileAccess;
  path: string;
  /** The file's size and times when it was read. */
  signature: string;
  /** The flow's own code made it, and no task. */
  isFlows: boolean;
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
  /** The files that the run was started from. */
  entries: readonly string[];
  /** The run loads the flow's modules itself, in a process that has not loaded them before. */
  loadsModules?: boolean;
  /** The name under which the first of them exports the flow, where that is known. */
  flowName?: string;
  /** In a test: its file. */
  testFile?: string;
  writesNothing?: boolean;
}

/** What all the observed tasks of one run share: the project's modules, its files' hashes, and what could not be checked. */
export class Observer implements ActivityListener {
  readonly files: ProjectFiles;
  readonly code: ProjectCode;
  readonly effects: RunEffects;
  readonly options: ObserverOptions;
  /** The variables and files that tapes depend on, and that cannot be compared here. */
  readonly unchecked: Set<string>;
  readonly earlier: EarlierWork;
  /** What the run's flow was given. */
  kwargs: unknown;
  readonly #outer: Observer | undefined;
  readonly #run: ReplayContext;
  readonly #ignored = new Map<unknown, Ignored>();

  /** A fork's observer has its `outer` workspace's. */
  constructor(run: ReplayContext, options: ObserverOptions, outer?: Observer) {
    this.#run = run;
    this.#outer = outer;
    this.options = options;
    this.files = outer ? new ForkFiles(run, outer.files) : new ProjectFiles(run);
    this.code = outer?.code ?? new ProjectCode(run);
    this.kwargs = outer?.kwargs;
    this.effects = new RunEffects(run, outer?.effects);
    this.unchecked = outer?.unchecked ?? new Set();
    this.earlier = new EarlierWork(outer?.earlier);
  }

  /** The git-ignored modules that a file of the project imports, directly or not. */
  ignoredImportsOf(file: string): string[] {
    const graph = new ModuleGraph();
    const paths = graph.loadedBy(graph.loadAll([file])).map((module) => this.files.locate(module.file.path));
    return paths.filter((path): path is string => typeof path === "string" && this.files.isIgnored(path));
  }

  /** False under `observe: false`, of the task or else of the config. */
  observes(call: TaskCall): boolean {
    return (call.declared.observe ?? this.#run.config.observe) !== false;
  }

  ignoredFor(call: TaskCall): Ignored {
    return getOrInsert(this.#ignored, call.declared.observe, () => {
      const settings = this.observes(call) ? [this.#run.config.observe, call.declared.observe] : [];
      const entries = settings.flatMap((one) => (typeof one === "object" ? (one.ignore ?? []) : []));
      return ignoredBy(entries, this.files);
    });
  }

  /** Hears of the accesses that no observed task makes. */
  file(access: FileAccess, path: string, caller: Caller): void {
    this.effects.checkRead(access, path);
    this.noteRead(access, path, caller, { isFlows: true });
  }

  /** Remembers which modules were behind an access, by a task or by the flow. */
  noteRead(access: FileAccess, path: string, caller: Caller, { isFlows = false } = {}): void {
    if (access === "append" || !isWrite(access)) this.#bringIntoCopy(access, path);
    const located = access === "read" || access === "append" ? this.files.locate(path) : undefined;
    if (typeof located === "string") this.files.consulted.add(located);
    if (isWrite(access)) return;
    const read = { access, path, signature: fileSignature(path), isFlows };
    const [byModule, modules] = caller.loading
      ? [moduleActivity.loading, [caller.loading]]
      : [moduleActivity.later, caller.modules];
    const key = `${access} ${isFlows} ${path}`;
    for (const module of modules) getOrInsert(byModule, module, () => new Map()).set(key, read);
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
      `unchecked: ${names.slice(0, 12).join(", ")}${more}; ${names.length === 1 ? "it is" : "they are"} absent here, or the tapes hold no hash to compare`,
      "unchecked",
    );
  }
}

/** Reads the entries of `observe.ignore`: `$NAME` for variables, `npm:name` for packages, and otherwise paths. */
function ignoredBy(entries: readonly string[], files: ProjectFiles): Ignored {
  const globs = entries.filter((entry) => !/^(\$|npm:)/.test(entry));
  const paths = new Patterns(globs.map((glob) => glob.trim().replace(/^\.\/|\/$/g, "")));
  const matcherOf = (prefix: string) => {
    const names = entries.filter((entry) => entry.startsWith(prefix)).map((entry) => entry.slice(prefix.length));
    const patterns = names.map((name) => new Pattern(name.trim()));
    return (name: string) => patterns.some((pattern) => pattern.glob === "*" || pattern.matches(name));
  };
  return {
    path: (path) => !paths.isEmpty && paths.matches(files.nameOf(path)),
    variable: matcherOf("$"),
    package: matcherOf("npm:"),
  };
}

/** The glob for what a listing of this directory shows. */
export function listingGlob(directory: string, access: FileAccess): string {
  const start = directory.replace(
    /^(\{\{flowtape:project\}\}\/?)?(.*)$/s,
    (_, prefix = "", rest) => prefix + escapeGlob(rest),
  );
  return `${start}${start === "" || start.endsWith("/") ? "" : "/"}${access === "listAll" ? "**/*" : "*"}`;
}
