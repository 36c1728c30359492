/** The code that a task reaches, with what a walk of its source cannot tell: the files that its modules loaded and read. */

import { readFileSync } from "node:fs";
import { dirname, isAbsolute, join, posix, resolve } from "node:path";
import type { TaskCall } from "../../context/task-backend.ts";
import { byCodeUnit, escapeGlob } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { isLibraryFile } from "../../core/load/own-files.ts";
import type { Piece } from "../../fingerprint/observed/code-walk.ts";
import { CODE_FILE, type Module } from "../../fingerprint/observed/module.ts";
import { type ReachedCode, reachedFrom, reachesExport } from "../../fingerprint/observed/reached-code.ts";
import { ABSENT } from "../../tape/observed.ts";
import { fileSignature, isDirectory, isFile, lookAt } from "../../workspace/disk.ts";
import type { Observation } from "./observation.ts";
import type { ModuleRead, ReplayContext } from "./observer.ts";

/** Stands for content that is no longer there to be hashed. No file has it, so the tape is stale. */
const EDITED_SINCE = sha256("edited since it was read");

/** Notes the files that the task's modules read as they loaded, or into a cache that they keep. */
export function observeCodeReads(observation: Observation, code: ReachedCode, run: ReplayContext): void {
  const { observer } = run;
  const take = ({ access, path, signature }: ModuleRead) => {
    const located = observer.files.locate(path);
    const isEdited = access === "read" && signature !== fileSignature(path);
    if (!isEdited || typeof located !== "string") observation.use(access, path, { onlyInProject: access === "probe" });
    else if (observer.files.writtenAt(located) === undefined) observation.found(located, EDITED_SINCE);
  };
  for (const module of code.modules) {
    for (const read of observer.readsOf(module.file.path, "loading")) {
      if (read.access !== "read" || !code.isForOtherCode(module, read.path)) take(read);
    }
  }
  for (const piece of code.loadTimeReaders()) {
    const wasSeen = observer.readsOf(piece.module.file.path, "loading").length > 0;
    if (reachesExport(piece, /^node:child_process/)) {
      observation.blindSpot(`${nameOf(piece, run)} may run a program as it loads`);
      observation.dependOnWorkspace("program");
    } else if (!wasSeen && !observeNamedFiles(observation, piece, run) && !observer.options.loadsModules) {
      observation.blindSpot(`${nameOf(piece, run)} may read files as it loads, which was before flowtape could see it`);
      observation.dependOnWorkspace("import");
    }
  }
  for (const module of observation.setters)
    for (const read of observer.readsOf(module, "later")) if (read.isFlows) take(read);
  for (const piece of code.caches()) {
    const modules = new Set(reachedFrom(piece).map(({ module }) => module.file.path));
    const reads = [...modules].flatMap((module) => observer.readsOf(module, "later"));
    for (const read of reads) take(read);
    if (reads.length === 0) observeNamedFiles(observation, piece, run);
  }
}

/** Assumes that a piece of code reads each file that its strings name. False if they name none. */
function observeNamedFiles(observation: Observation, start: Piece, { sources }: ReplayContext): boolean {
  const pieces = reachedFrom(start);
  const texts = [...new Set(pieces.flatMap(({ facts }) => [...(facts?.texts ?? [])]))].filter((text) =>
    /^[^\0\n]+$/.test(text),
  );
  const roots = [...new Set([...pieces.map(({ module }) => dirname(module.file.path)), sources.root])];
  // `join(import.meta.dirname, "prompts", "review.md")` spells a path in two strings.
  const directories = [...roots, ...roots.flatMap((root) => texts.map((text) => resolve(root, text)))].filter(
    isDirectory,
  );
  const named = directories.flatMap((directory) => texts.map((text) => resolve(directory, text))).filter(isFile);
  for (const path of named) observation.use("read", path, { onlyInProject: true });
  return named.length > 0;
}

function nameOf({ module }: Piece, { observer }: ReplayContext): string {
  return observer.files.nameOf(module.file.path);
}

interface LoadedModule {
  imports?: Set<string>;
}

/** https://github.com/vitest-dev/vitest/blob/main/packages/vitest/src/types/worker.ts has `moduleCache` before version 4. */
interface VitestWorker {
  evaluatedModules?: { getModulesByFile(path: string): Set<LoadedModule> | undefined };
  moduleCache?: Map<string, LoadedModule>;
}

/** The code behind aliases, globs and computed paths: what those imports loaded, or failing that all that they could load. */
function observeLoadedCode(observation: Observation, code: ReachedCode, run: ReplayContext): void {
  const { files } = run.observer;
  const take = (absolute: string) => {
    const path = files.locate(absolute);
    if (typeof path !== "string" || !lookAt(absolute)?.isFile()) return;
    if (CODE_FILE.test(path) && !files.isUnshared(path)) observation.scripts.add(path);
    else observation.read(path);
  };
  const unresolved = new Set(code.walk.unresolved);
  for (const { module, facts } of code.pieces) {
    const patterns = (facts?.globs ?? []).filter((pattern) => !pattern.startsWith("!"));
    const globs = patterns.map((pattern) => globFrom(module, pattern, run));
    for (const glob of globs) {
      if (glob === undefined) observation.dependOnWorkspace("import");
      else for (const path of observation.listed([glob])) take(files.absolute(path));
    }
  }
  for (const { name, importer } of code.packages()) if (isAlias(name, importer, run)) unresolved.add(importer);

  for (const module of unresolved) {
    const loaded = loadedBy(module);
    if (!loaded) {
      observation.dependOnWorkspace("import");
      continue;
    }
    const followed = run.observer.code.graph.importsOf(module).map(({ file }) => file.path);
    for (const path of loaded) if (!followed.includes(path) && !isLibraryFile(path)) take(path);
    // An edit there can point an alias at another file.
    observation.readAll(["{vite,vitest}.config.*"]);
  }
}

/** A pattern of `import.meta.glob` as a glob in the workspace. Undefined for one that starts with an alias. */
function globFrom({ file }: Module, pattern: string, { observer }: ReplayContext): string | undefined {
  if (pattern.startsWith("/")) return pattern.slice(1);
  if (pattern.startsWith("**")) return pattern;
  if (!pattern.startsWith(".")) return undefined;
  return posix.join(escapeGlob(posix.dirname(observer.files.nameOf(file.path))), pattern);
}

/** Whether what looks like a package's name stands for something else. */
function isAlias(name: string, importer: Module, { observer, projectRoot }: ReplayContext): boolean {
  const loaded = loadedBy(importer);
  if (loaded)
    return !loaded.some((path) => `/${path}/`.includes(`/${name}/`) && (isLibraryFile(path) || !isAbsolute(path)));
  if (observer.code.versionOf(name, dirname(observer.files.nameOf(importer.file.path))) !== ABSENT) return false;
  // An optional package is listed there, though it is not installed.
  const manifest = join(projectRoot, "package.json");
  return !lookAt(manifest) || !readFileSync(manifest, "utf8").includes(`"${name}"`);
}

/** The files that a module has really imported. Only Vitest tells. */
function loadedBy({ file }: Module): string[] | undefined {
  const worker = (globalThis as { __vitest_worker__?: VitestWorker }).__vitest_worker__;
  const [loaded] = worker?.evaluatedModules?.getModulesByFile(file.path) ?? [worker?.moduleCache?.get(file.path)];
  if (!loaded?.imports?.size) return undefined;
  return [...loaded.imports].map((id) => id.replace(/^(file:\/\/|\/@fs)|\?.*/g, ""));
}

/** The code that a task reaches. What its imports turn out to have loaded counts whole, and may lead to more. */
export function allCode(
  observation: Observation,
  call: TaskCall,
  run: ReplayContext,
): { code: ReachedCode; whole: string[] } {
  for (;;) {
    const known = observation.scripts.size;
    const whole = wholeFiles(observation, call, run);
    const code = run.observer.code.of(call, whole);
    observeLoadedCode(observation, code, run);
    if (observation.scripts.size === known) return { code, whole };
  }
}

/** The task's scripts, the files that set its values, and those of nested tasks that its own code does not lead to. */
function wholeFiles({ scripts, nested, setters }: Observation, call: TaskCall, { observer }: ReplayContext): string[] {
  const isReached = ({ kind }: TaskCall) => !call.declared.site || observer.code.of(call).mentions(kind);
  const others = nested.filter((inner) => !isReached(inner)).flatMap(({ declared }) => declared.file ?? []);
  const located = [...others, ...setters]
    .map((path) => observer.files.locate(path))
    .filter((path) => typeof path === "string");
  return [...new Set([...scripts, ...located])].sort(byCodeUnit);
}
