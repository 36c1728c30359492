import { readdirSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, resolve } from "node:path";
import type { ResolverFactory } from "oxc-resolver";
import { orNothing } from "../../core/fallible.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { isLibraryFile } from "../../core/load/own-files.ts";
import { readSource } from "../code/source-files.ts";
import { CODE_FILE, type Module, moduleOf } from "./module.ts";

const oxc = onDemand<typeof import("oxc-resolver")>("oxc-resolver");

/** A project file, or the name of an installed package or of one of Node's modules. */
export type Imported = Module | string;

/** Finds the files behind a project's imports. It remembers its answers, so each run makes a new one. */
export class ModuleGraph {
  readonly #loaded = new Map<string, Module | undefined>();
  readonly #resolved = new Map<string, Imported | undefined>();
  #resolver: ResolverFactory | undefined;

  load(path: string): Module | undefined {
    if (!this.#loaded.has(path)) {
      const file = readSource(path);
      this.#loaded.set(path, file && moduleOf(file));
    }
    return this.#loaded.get(path);
  }

  /** Undefined when nothing is found. A linked package that lies outside `node_modules` is the project's own code. */
  resolve(specifier: string, importer: Module): Imported | undefined {
    if (isBuiltin(specifier)) return specifier.replace(/^(node:)?/, "node:");
    if (/^flowtape(\/|$)/.test(specifier)) return specifier;
    const key = `${dirname(importer.file.path)}\0${specifier}`;
    if (!this.#resolved.has(key)) this.#resolved.set(key, this.#find(specifier.replace(/\?.*/, ""), importer));
    return this.#resolved.get(key);
  }

  #find(specifier: string, importer: Module): Imported | undefined {
    this.#resolver ??= new (oxc().ResolverFactory)({
      tsconfig: "auto",
      conditionNames: ["node", "import", "require"],
      extensions: [".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".json"],
      extensionAlias: { ".js": [".js", ".ts", ".tsx"], ".mjs": [".mjs", ".mts"], ".cjs": [".cjs", ".cts"] },
    });
    const { path } = this.#resolver.resolveFileSync(importer.file.path, specifier);
    if (path !== undefined) return isLibraryFile(path) ? specifier : this.load(path);
    // A package that is not installed here, such as an optional one, is still no part of the project.
    return /^(@[\w.-]+\/)?\w/.test(specifier) ? specifier : undefined;
  }

  /** Every module that a path with this start could name, for an import such as `import("./prompts/" + name)`. */
  startingWith(prefix: string, importer: Module): Module[] {
    const cut = prefix.lastIndexOf("/") + 1;
    const directory = resolve(dirname(importer.file.path), prefix.slice(0, cut));
    const under = (at: string, start: string): string[] =>
      (orNothing(() => readdirSync(at, { withFileTypes: true })) ?? [])
        .filter(({ name }) => name.startsWith(start) && !/^(\.|node_modules$|tapes$|runs$)/.test(name))
        .flatMap((entry) => (entry.isDirectory() ? under(join(at, entry.name), "") : [join(at, entry.name)]));
    const paths = under(directory, prefix.slice(cut)).filter((path) => CODE_FILE.test(path) || path.endsWith(".json"));
    return paths.sort().flatMap((path) => this.load(path) ?? []);
  }

  /** These modules, and all that they load with `import` and `export` statements. */
  loadedBy(starts: readonly Module[]): Set<Module> {
    const found = new Set(starts);
    for (const module of found) {
      for (const specifier of module.imports) {
        const imported = this.resolve(specifier, module);
        if (typeof imported === "object") found.add(imported);
      }
    }
    return found;
  }
}
