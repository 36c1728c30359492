import { readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { decodeText } from "../../core/fs/typed-file.ts";
import type { CallerFrame } from "../../fingerprint/code/source-files.ts";
import { isNode, parseProgram, type SyntaxNode } from "../../fingerprint/code/syntax.ts";
import type { Definition } from "../../flow/declare/definition.ts";
import { declaredBy } from "../../flow/declare/inspection.ts";

const ENDINGS = [".ts", ".mts", ".cts", ".tsx", ".js", ".mjs", ".cjs", ".jsx"];

/**
 * The kinds of these files and of what they import by relative path, which may have been loaded before the check. Of
 * those declared inside a function, such as a test, only the ones in `within` count: the others are another flow's.
 */
export function declaredInModules(roots: Iterable<string>, within: (CallerFrame | undefined)[]): Definition[] {
  const counts = (frame: CallerFrame | undefined) =>
    frame?.within === 1 || within.some((own) => own?.path === frame?.path && own?.within === frame?.within);
  return [...modulesFrom(roots).keys()].flatMap(declaredBy).filter(({ site }) => counts(site.frames.at(-1)));
}

export interface ParsedModule {
  text: string;
  statements: SyntaxNode[];
}

/** These files and what they import by relative path, in that order. */
export function modulesFrom(roots: Iterable<string>): Map<string, ParsedModule> {
  const modules = new Map<string, ParsedModule>();
  const files = new Set([...roots].flatMap((path) => moduleAt(path) ?? []));
  for (const file of files) {
    const text = decodeText(readFileSync(file));
    const statements = (parseProgram(basename(file), text)?.body ?? []) as SyntaxNode[];
    modules.set(file, { text, statements });
    for (const imported of statements.flatMap((statement) => importedBy(statement, file) ?? [])) files.add(imported);
  }
  return modules;
}

/** The file that a statement of `file` imports by a relative path, if any. */
export function importedBy({ source, importKind, exportKind }: SyntaxNode, file: string): string | undefined {
  const name = isNode(source) && importKind !== "type" && exportKind !== "type" ? String(source.value) : "";
  return /^\.\.?(\/|$)/.test(name) ? moduleAt(resolve(dirname(file), name)) : undefined;
}

function moduleAt(path: string): string | undefined {
  const stems = [path, join(path, "index")];
  const candidates = [
    path,
    path.replace(/\.([cm]?)js(x?)$/, ".$1ts$2"),
    ...stems.flatMap((stem) => ENDINGS.map((end) => stem + end)),
  ];
  const isModule = (name: string) => {
    try {
      return ENDINGS.some((end) => name.endsWith(end)) && statSync(name).isFile();
    } catch {
      return false;
    }
  };
  const found = candidates.find(isModule);
  return found && realpathSync(found);
}
