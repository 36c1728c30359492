import { basename, extname } from "node:path";
import { sha256 } from "../../core/hash.ts";
import { declaringFiles, rootsOf } from "../code/source.ts";
import type { DeclarationSite } from "../code/source-files.ts";
import { argumentsOf, declaredValue, isFunction, isNode, type SyntaxNode, unwrap } from "../code/syntax.ts";
import { CodeWalk, type Piece, textOf } from "./code-walk.ts";
import { type Module, moduleOf } from "./module.ts";
import type { ModuleGraph } from "./module-graph.ts";
import { moduleMocks } from "./module-mocks.ts";
import { addOutsideChanges, declaresTask, type RunState } from "./outside-changes.ts";

/** Node's file modules, and packages whose name suggests that they read files. */
const READS_FILES = /^node:(fs|child_process)\b|^(?!node:)[^#]*(\bfs\b|glob|file|nunjucks|handlebars|matter)/;
const PACKAGE_NAME = /^(?!node:|bun:)(@[^/#]+\/)?\w[^/#]*/;
const VARIABLE_NAME = /^[A-Z][A-Z0-9_]+$/;

export interface CodeRoots {
  /** A task's declaration. Absent for an agent task with no validator, and under a `version`. */
  declaration?: { kind: string; site: DeclarationSite };
  /** Files that count whole, such as a `command` agent's script. */
  files: readonly string[];
  /** The files that the run was started from. They are searched for statements that change what the task reads. */
  entries?: readonly string[];
  /** The file of the test that called the task. It is searched likewise, and for mocks of the task's modules. */
  testFile?: string;
  isIgnored?(path: string): boolean;
}

/** The project's code that a task reaches, and what that code says about the files and variables that it reads. */
export class ReachedCode {
  readonly pieces: readonly Piece[];
  /** The same wherever the pieces lie, so moving a file or a function does not change it. */
  readonly hash: string;
  /** False if it all lies in the declaring files, whose code the fingerprint holds already. */
  readonly goesBeyondFingerprint: boolean;
  readonly declaring: readonly Module[];
  readonly states: readonly RunState[];
  readonly walk: CodeWalk;
  readonly #assignments: Piece[];
  /** The pieces that the task itself runs. Empty where a whole file counts. */
  readonly own: Piece[];

  constructor(graph: ModuleGraph, { declaration, files, entries = [], testFile, isIgnored = () => false }: CodeRoots) {
    const parts = declaration ? declaringFiles(declaration.kind, declaration.site) : [];
    this.declaring = parts.map(({ file }) => moduleOf(file));
    const walk = new CodeWalk(graph, this.declaring, ({ file }) => isIgnored(file.path));
    for (const { file, declaration: call } of parts) {
      if (call) for (const [name, code] of rootsOf(call)) walk.add(moduleOf(file), name, code);
      else walk.addModule(moduleOf(file));
    }

    for (const module of graph.loadAll(files.filter((path) => !isIgnored(path)))) walk.addModule(module);
    walk.follow();
    // Where a whole file counts, the task's own pieces cannot be told from the flow's, so `own` stays empty.
    const roots = parts.every((part) => part.declaration) ? walk.pieces.filter(({ name }) => name === "run") : [];
    this.own = roots.flatMap(reachedFrom);
    const tests = graph.loadAll(testFile !== undefined && declaration ? [testFile] : []);
    const mocks = tests.flatMap((test) => moduleMocks(walk, graph, test)).filter(({ file }) => !isIgnored(file.path));
    for (const module of mocks) walk.addModule(module);
    walk.follow();
    const starts =
      walk.read.size > 0 ? [...walk.modules, ...(declaration ? graph.loadAll(entries) : []), ...tests] : [];
    const changes = addOutsideChanges(walk, graph.loadedBy(starts));

    this.walk = walk;
    this.#assignments = changes.assignments;
    this.pieces = walk.pieces;
    const wiring = ({ uses }: Piece) => uses.map((used) => (typeof used === "string" ? used : used.index));
    this.hash = sha256(JSON.stringify(walk.pieces.map((piece) => [hashOf(piece), wiring(piece)])));
    this.goesBeyondFingerprint =
      changes.hasIndirect || mocks.length > 0 || [...walk.modules].some((module) => !this.declaring.includes(module));
    this.states = changes.states;
  }

  /** The packages that the code imports, each with a module that does so. A replay runs the validators, so theirs are left out. */
  packages(): { name: string; importer: Module }[] {
    const checks = this.pieces.filter(({ name }) => name === "validators" || name === "retryOn");
    const forChecks = new Set(checks.flatMap(reachedFrom));
    const counted = new Set(this.pieces.filter((piece) => !forChecks.has(piece)).flatMap(reachedFrom));
    const found = [];
    for (const { uses, module } of this.pieces.filter((piece) => counted.has(piece))) {
      for (const used of uses) {
        const [name] = (typeof used === "string" && PACKAGE_NAME.exec(used)) || [];
        if (name && name !== "flowtape") found.push({ name, importer: module });
      }
    }
    return found;
  }

  get modules(): Module[] {
    return [...this.walk.modules];
  }

  /** Whether the code holds this string literal or property name. */
  mentions(text: string): boolean {
    return this.pieces.some(({ facts }) => facts?.texts.has(text));
  }

  /**
   * The environment variables that the code reads. Where it computes their names, as `env("MODEL")` and
   * `schema.parse(process.env)` do, every word in capitals that it holds is taken for one.
   */
  variables(existing: readonly string[]): string[] {
    const named = this.pieces.flatMap(({ facts }) => [...(facts?.variables ?? [])]);
    if (!this.computesVariableNames) return [...new Set(named)];
    const words = this.capitalWords();
    const isPart = (word: string) => word.endsWith("_");
    const completed = existing.filter((name) => words.some((word) => isPart(word) && name.startsWith(word)));
    return [...new Set([...named, ...words.filter((word) => !isPart(word)), ...completed])];
  }

  /** The literals and property names that are spelled as variables are. */
  capitalWords(): string[] {
    return this.pieces.flatMap(({ facts }) => [...(facts?.texts ?? [])]).filter((text) => VARIABLE_NAME.test(text));
  }

  get computesVariableNames(): boolean {
    return this.pieces.some(({ facts }) => facts?.passesEnvironment);
  }

  /** The top-level pieces that may read a file as their module loads. Declaring a task runs none of its code. */
  loadTimeReaders(): Piece[] {
    return this.pieces.filter(
      (piece) =>
        piece.code?.scopes.length === 1 &&
        piece.facts?.callsAtOnce &&
        !declaresTask(piece.code.node) &&
        readsFiles(piece),
    );
  }

  /** The pieces that may keep a file's content for later calls. A task that is given it then reads nothing itself. */
  caches(): Piece[] {
    const keepsState = ({ code }: Piece) => {
      const value = code?.scopes.length === 1 && isNode(code.node.init) ? declaredValue(code.node) : undefined;
      if (value?.type !== "CallExpression" && value?.type !== "NewExpression") return false;
      const inner = [value.callee as SyntaxNode, ...argumentsOf(value)].map(unwrap);
      return value.type === "NewExpression" || inner.some(isFunction) || inner[1]?.type === "Identifier";
    };
    return [...this.#assignments, ...this.pieces.filter(keepsState)].filter(readsFiles);
  }

  /** Whether a module that read this file as it loaded did so only for code that the task does not reach. */
  isForOtherCode(module: Module, path: string): boolean {
    const names = [basename(path), basename(path, extname(path))];
    const isName = (text: string) => names.some((name) => text === name || text.endsWith(`/${name}`));
    if (this.pieces.some(({ facts }) => [...(facts?.texts ?? [])].some(isName))) return false;
    const isQuoted = (name: string) => ['"', "'", "`"].some((quote) => module.file.text.includes(name + quote));
    return (
      names.some(isQuoted) && !this.loadTimeReaders().some((piece) => piece.module === module && !namesFile(piece))
    );
  }
}

export function hashOf({ facts, module }: Piece): string {
  return facts?.hash() ?? module.wholeHash;
}

/** A piece, and all the pieces that it leads to. */
export function reachedFrom(start: Piece): Piece[] {
  const found = new Set([start]);
  for (const { uses } of found) for (const used of uses) if (typeof used !== "string") found.add(used);
  return [...found];
}

/** Whether a piece leads to an export of a package, as `package#name`, that matches. */
export function reachesExport(start: Piece, pattern: RegExp): boolean {
  return reachedFrom(start).some(({ uses }) => uses.some((used) => typeof used === "string" && pattern.test(used)));
}

function readsFiles(piece: Piece): boolean {
  return reachesExport(piece, READS_FILES);
}

/** Whether a piece reads one file whose name it spells out, and not files whose names it gets from elsewhere. */
function namesFile(piece: Piece): boolean {
  const text = textOf(piece);
  return /["'][^"']+["']/.test(text.replace(/["']utf-?8["']/g, "")) && !/readdir|glob|\$\{|=>|\bfor\b/i.test(text);
}
