import { readdirSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { ResolverFactory } from "oxc-resolver";
import { orNothing } from "../../core/fallible.ts";
import { sha256 } from "../../core/hash.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { readSource, type SourceFile } from "../code/source-files.ts";
import { CODE_FILE } from "./module.ts";

const oxc = onDemand<typeof import("oxc-resolver")>("oxc-resolver");

/** What the look-ups of one run found. While each still gives the same, a walk of the code gives the same too. */
export interface LookupResults {
  /** The hash of each file's text. */
  sources: [path: string, hash: string | null][];
  imports: [specifier: string, importer: string, path: string | null][];
  listings: [prefix: string, importer: string, paths: string[]][];
}

/** All that a walk of the code asks of the disk. It remembers its answers, so each run makes a new one. */
export class DiskLookups {
  readonly #sources = new Map<string, SourceFile | undefined>();
  readonly #imports = new Map<string, LookupResults["imports"][0]>();
  readonly #listings = new Map<string, LookupResults["listings"][0]>();
  #resolver: ResolverFactory | undefined;

  source(path: string): SourceFile | undefined {
    if (!this.#sources.has(path)) this.#sources.set(path, readSource(path));
    return this.#sources.get(path);
  }

  /** The file that an import in the file `importer` leads to. */
  imported(specifier: string, importer: string): string | null {
    const key = `${dirname(importer)}\0${specifier}`;
    const known = this.#imports.get(key);
    if (known) return known[2];
    this.#resolver ??= new (oxc().ResolverFactory)({
      tsconfig: "auto",
      conditionNames: ["node", "import", "require"],
      extensions: [".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".json"],
      extensionAlias: { ".js": [".js", ".ts", ".tsx"], ".mjs": [".mjs", ".mts"], ".cjs": [".cjs", ".cts"] },
    });
    const { path = null } = this.#resolver.resolveFileSync(importer, specifier);
    this.#imports.set(key, [specifier, importer, path]);
    return path;
  }

  /** The code and JSON files that a relative path with this start could name, sorted. */
  startingWith(prefix: string, importer: string): string[] {
    const key = `${dirname(importer)}\0${prefix}`;
    const known = this.#listings.get(key);
    if (known) return known[2];
    const cut = prefix.lastIndexOf("/") + 1;
    const under = (at: string, start: string): string[] =>
      (orNothing(() => readdirSync(at, { withFileTypes: true })) ?? [])
        .filter(({ name }) => name.startsWith(start) && !/^(\.|node_modules$|tapes$|runs$)/.test(name))
        .flatMap((entry) => (entry.isDirectory() ? under(join(at, entry.name), "") : [join(at, entry.name)]));
    const paths = under(resolve(dirname(importer), prefix.slice(0, cut)), prefix.slice(cut))
      .filter((path) => CODE_FILE.test(path) || path.endsWith(".json"))
      .sort();
    this.#listings.set(key, [prefix, importer, paths]);
    return paths;
  }

  get results(): LookupResults {
    return {
      sources: [...this.#sources.keys()].map((path) => [path, this.#hashOf(path)]),
      imports: [...this.#imports.values()],
      listings: [...this.#listings.values()],
    };
  }

  /** Repeats the look-ups of an earlier run. If all agree, they are now among this run's `results`. */
  agreesWith({ sources, imports, listings }: LookupResults): boolean {
    return (
      sources.every(([path, hash]) => this.#hashOf(path) === hash) &&
      imports.every(([specifier, importer, path]) => this.imported(specifier, importer) === path) &&
      listings.every(([prefix, importer, paths]) => this.startingWith(prefix, importer).join("\0") === paths.join("\0"))
    );
  }

  #hashOf(path: string): string | null {
    const file = this.source(path);
    return file ? sha256(file.text) : null;
  }
}
