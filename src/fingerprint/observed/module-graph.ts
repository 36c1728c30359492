import { readdirSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, resolve } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { sha256 } from "../../core/hash.ts";
import { agree } from "../../core/json.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { isLibraryFile } from "../../core/load/own-files.ts";
import { getOrInsert, lazy, memoized } from "../../core/memo.ts";
import { readSource, type SourceFile } from "../code/source-files.ts";
import { CODE_FILE, type Module, moduleOf } from "./module.ts";

/** A project file, or the name of an installed package or of one of Node's modules. */
export type Imported = Module | string;

/** Finds the modules behind a project's imports. It reaches the disk only through its `DiskLookups`. */
export class ModuleGraph {
  readonly disk = new DiskLookups();
  readonly #importsIn = memoized((_importer: Module) => new Map<string, Imported | undefined>());

  load(path: string): Module | undefined {
    const file = this.disk.source(path);
    return file && moduleOf(file);
  }

  loadAll(paths: readonly string[]): Module[] {
    return paths.flatMap((path) => this.load(path) ?? []);
  }

  /** Undefined when nothing is found. A linked package that lies outside `node_modules` is the project's own code. */
  resolve(written: string, importer: Module): Imported | undefined {
    return getOrInsert(this.#importsIn(importer), written, () => this.#find(written, importer));
  }

  #find(written: string, importer: Module): Imported | undefined {
    if (isBuiltin(written)) return written.replace(/^(node:)?/, "node:");
    if (/^flowtape(\/|$)/.test(written)) return written;
    const specifier = written.replace(/\?.*/, "");
    const path = this.disk.imported(specifier, importer.file.path);
    if (path !== null) return isLibraryFile(path) ? specifier : this.load(path);
    // A package that is not installed here, such as an optional one, is still no part of the project.
    return /^(@[\w.-]+\/)?\w/.test(specifier) ? specifier : undefined;
  }

  /** The module at this relative path, from the folder of `start` or the nearest one above it that has it. */
  nearest(path: string, start: Module): Imported | undefined {
    for (let folder = dirname(start.file.path); folder !== dirname(folder); folder = dirname(folder)) {
      const found = this.resolve(join(folder, path), start);
      if (typeof found === "object") return found;
    }
    return undefined;
  }

  /** Every module that a path with this start could name, for an import such as `import("./prompts/" + name)`. */
  startingWith(prefix: string, importer: Module): Module[] {
    return this.loadAll(this.disk.startingWith(prefix, importer.file.path));
  }

  /** The project's modules that the `import` and `export` statements of `module` name. */
  importsOf(module: Module): Module[] {
    return module.imports.map((specifier) => this.resolve(specifier, module)).filter((one) => typeof one === "object");
  }

  /** These modules, and all that they import, directly or not. */
  loadedBy(starts: readonly Module[]): Module[] {
    const found = new Set(starts);
    for (const module of found) for (const imported of this.importsOf(module)) found.add(imported);
    return [...found];
  }
}

const oxc = onDemand<typeof import("oxc-resolver")>("oxc-resolver");

/** One look-up, with its result. While each still gives the same, a walk of the code gives the same too. */
export type Lookup = [method: "hashOf" | "imported" | "startingWith", name: string, importer: string, result: unknown];

/** All that a walk of the code asks of the disk. It remembers its answers, so each run makes a new one. */
export class DiskLookups {
  readonly #sources = new Map<string, SourceFile | undefined>();
  readonly #paths = new Map<string, Lookup>();
  readonly #resolver = lazy(
    () =>
      new (oxc().ResolverFactory)({
        tsconfig: "auto",
        conditionNames: ["node", "import", "require"],
        extensions: [".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".json"],
        extensionAlias: { ".js": [".js", ".ts", ".tsx"], ".mjs": [".mjs", ".mts"], ".cjs": [".cjs", ".cts"] },
      }),
  );

  /** Most packages do not export their manifest. */
  readonly #manifestResolver = lazy(() => new (oxc().ResolverFactory)({ exportsFields: [] }));

  source(path: string): SourceFile | undefined {
    return getOrInsert(this.#sources, path, () => readSource(path));
  }

  hashOf(path: string): string | null {
    const file = this.source(path);
    return file ? sha256(file.text) : null;
  }

  /** The file that an import in the file `importer` leads to. */
  imported(specifier: string, importer: string): string | null {
    const find = () => this.#resolver().resolveFileSync(importer, specifier).path ?? null;
    return this.#once("imported", specifier, importer, find);
  }

  /** The code and JSON files that a relative path with this start could name, sorted. */
  startingWith(prefix: string, importer: string): string[] {
    const cut = prefix.lastIndexOf("/") + 1;
    const find = () => modulesUnder(resolve(dirname(importer), prefix.slice(0, cut)), prefix.slice(cut)).sort();
    return this.#once("startingWith", prefix, importer, find);
  }

  /** The manifest of the package that code in `folder` gets under this name. It is not among the `results`. */
  manifestOf(name: string, folder: string): string | undefined {
    return this.#manifestResolver().sync(folder, `${name}/package.json`).path;
  }

  #once<Result>(method: Lookup[0], name: string, importer: string, find: () => Result): Result {
    const key = `${method} ${dirname(importer)}\0${name}`;
    return getOrInsert(this.#paths, key, (): Lookup => [method, name, importer, find()])[3] as Result;
  }

  get results(): Lookup[] {
    const sources = [...this.#sources.keys()].map((path): Lookup => ["hashOf", path, "", this.hashOf(path)]);
    return [...sources, ...this.#paths.values()];
  }

  /** Repeats the look-ups of an earlier run. If all agree, they are now among this run's `results`. */
  agreesWith(earlier: Lookup[]): boolean {
    return earlier.every(([method, name, importer, result]) => agree(result, this[method](name, importer)));
  }
}

function modulesUnder(directory: string, nameStart = ""): string[] {
  return (orNothing(() => readdirSync(directory, { withFileTypes: true })) ?? []).flatMap((entry) => {
    const path = join(directory, entry.name);
    if (!entry.name.startsWith(nameStart) || /^(\.|node_modules$|tapes$|runs$)/.test(entry.name)) return [];
    if (entry.isDirectory()) return modulesUnder(path);
    return CODE_FILE.test(path) || path.endsWith(".json") ? path : [];
  });
}
