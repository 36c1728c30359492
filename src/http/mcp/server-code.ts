/** What the stand-in can tell of a stdio server without starting it. */

import { existsSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { isScript, toPosix } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { isObject } from "../../core/json.ts";
import { NodeFacts } from "../../fingerprint/code/node-facts.ts";
import { readSource, type SourceFile } from "../../fingerprint/code/source-files.ts";
import { CODE_FILE, moduleOf } from "../../fingerprint/observed/module.ts";
import { DiskLookups } from "../../fingerprint/observed/module-graph.ts";
import { jsonOf } from "../body/body.ts";
import { fieldsOf } from "../models/parts.ts";

export interface ServerCode {
  /** By name, a hash of each script in the command with all that it imports. A script that is absent has none. */
  scripts: Record<string, string>;
  /** By name, the version of each installed package that those import. */
  packages: Record<string, string>;
  /** The variables that those read by name. */
  reads: string[];
}

/** What one file says. */
interface Reading {
  hash: string;
  /** The files that it loads. */
  imports: string[];
  reads: Iterable<string>;
}

/** These carry the protocol, so an upgrade of them is no change to the server. */
const PROTOCOL_PACKAGE = /^(@modelcontextprotocol\/.*|zod|flowtape)$/;
const IN_PACKAGE = /^(.*\/node_modules\/((?:@[^/]+\/)?[^/]+))\//;

export function serverCode(command: readonly string[]): ServerCode {
  const disk = new DiskLookups();
  const code: ServerCode = { scripts: {}, packages: {}, reads: [] };
  const entries = entriesOf(command, disk);
  const own = entries.filter((path) => !IN_PACKAGE.test(toPosix(path)));
  // Beside a script of the project's, a package's script is only its launcher.
  for (const entry of own.length > 0 ? own : entries) {
    const hashes: string[] = [];
    const paths = new Set([entry]);
    for (const path of paths) {
      const [, directory, name = ""] = IN_PACKAGE.exec(toPosix(path)) ?? [];
      if (directory && !PROTOCOL_PACKAGE.test(name)) code.packages[name] = String(manifestIn(directory).version);
      const file = directory ? undefined : readSource(path);
      if (!file) continue;
      const { hash, imports, reads } = path.endsWith(".py") ? readPython(file, entry) : readModule(file, disk);
      hashes.push(hash);
      code.reads.push(...reads);
      for (const imported of imports) paths.add(imported);
    }
    const name = basename(entry);
    if (hashes.length > 0) code.scripts[name] = sha256([code.scripts[name], ...hashes].join());
  }
  return code;
}

/** The files that a command runs: those that it names, also inside `sh -c` or a script of package.json, or after `-m`. */
function entriesOf(command: readonly string[], disk: DiskLookups): string[] {
  const isPackageManager = /^(npm|pnpm|yarn|bun)(\.\w+)?$/.test(basename(command[0] ?? ""));
  const { scripts } = isPackageManager ? manifestIn(".") : {};
  const lines = command.map((word) => (isObject(scripts) && typeof scripts[word] === "string" ? scripts[word] : word));
  const words = lines.flatMap((line) => (existsSync(line) ? line : line.split(/[\s"';&|=]+/)));
  const entries = words.flatMap((word, at) => {
    const before = basename(words[at - 1] ?? "", ".exe");
    if (before === "-m") return [word, `${word}.__main__`].flatMap((name) => pythonFiles(name, [".", "src"]));
    if (isScript(word) || (at === 0 && isProjectProgram(word))) return isFile(word) ? resolve(word) : [];
    // As in `node .` or `tsx src/server`.
    if (/^(node|tsx|bun)$/.test(before)) return disk.imported(resolve(word), resolve("package.json")) ?? [];
    return [];
  });
  return [...new Set(entries)];
}

function isProjectProgram(word: string): boolean {
  return (
    /[\\/]/.test(word) && !isAbsolute(word) && !/venv/.test(word) && readSource(word)?.text.startsWith("#!") === true
  );
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}

function manifestIn(directory: string): Record<string, unknown> {
  return fieldsOf(jsonOf(readSource(resolve(directory, "package.json"))?.text ?? ""));
}

/** JavaScript and TypeScript count by their syntax, so comments and layout do not. Any other file counts whole. */
function readModule(file: SourceFile, disk: DiskLookups): Reading {
  const module = CODE_FILE.test(file.path) ? moduleOf(file) : undefined;
  if (!module?.program) return { hash: sha256(file.text), imports: [], reads: [] };
  const facts = new NodeFacts({ node: module.program, scopes: [] }, (name) => name === "env");
  const named = (specifier: string) => disk.imported(specifier, file.path) ?? [];
  const loaded = facts.loads.flatMap(({ from, isComputed }) => {
    if (!isComputed) return named(from);
    return from.startsWith(".") ? disk.startingWith(from, file.path) : [];
  });
  return { hash: facts.hash(), imports: [...module.imports.flatMap(named), ...loaded], reads: facts.variables };
}

const PYTHON_IMPORT = /^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|.*)/gm;
const PYTHON_VARIABLE = /\b(?:environ(?:\.get\(|\[)|getenv\()\s*["'](\w+)["']/g;

function readPython({ path, text }: SourceFile, entry: string): Reading {
  const imports = [...text.matchAll(PYTHON_IMPORT)].flatMap(([, dots = "", from = "", names = ""]) => {
    const roots = dots ? [join(path, ...Array.from(dots, () => ".."))] : [dirname(entry), ".", "src"];
    const imported = names.replace(/#.*/g, "").match(/[\w.]+/g) ?? [];
    return [from, ...imported.map((name) => `${from}.${name}`)].flatMap((name) => pythonFiles(name, roots));
  });
  return { hash: sha256(text), imports, reads: Array.from(text.matchAll(PYTHON_VARIABLE), ([, name = ""]) => name) };
}

/** The files that Python runs to import a dotted name: those of each package on the way, and the module's. */
function pythonFiles(name: string, roots: string[]): string[] {
  const steps = name.split(".").filter(Boolean);
  const paths = roots.flatMap((root) => steps.map((_, at) => resolve(root, ...steps.slice(0, at + 1))));
  return paths.flatMap((path) => [`${path}.py`, join(path, "__init__.py")]).filter(isFile);
}
