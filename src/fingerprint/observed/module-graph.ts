import { isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { isLibraryFile } from "../../core/load/own-files.ts";
import { getOrInsert, memoized } from "../../core/memo.ts";
import { DiskLookups } from "./disk-lookups.ts";
import { type Module, moduleOf } from "./module.ts";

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
