import { extname } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { sha256 } from "../../core/hash.ts";
import { memoized } from "../../core/memo.ts";
import { type Binding, declaredIn, NAMESPACE, patternNames, type ScopedNode } from "../code/bindings.ts";
import { parseFile } from "../code/parsed-file.ts";
import type { SourceFile } from "../code/source-files.ts";
import { children, isNode, nameOf, propertyName, type SyntaxNode, sourceOf, unwrap } from "../code/syntax.ts";

export const CODE_FILE = /\.[cm]?[jt]sx?$/;

/** What an exported name stands for: a variable of the module, an expression, or an export of another module. */
export type Export = { local: string } | { node: SyntaxNode } | { from: string; name: string };

export const moduleOf = memoized((file: SourceFile) => new Module(file));

/** One file of the project, as other files import it. */
export class Module {
  readonly file: SourceFile;
  /** Undefined for JSON, for other data, and for code that does not parse. Such a file counts whole. */
  readonly program: SyntaxNode | undefined;
  readonly exports = new Map<string, Export>();
  /** The modules in its `export * from` statements. */
  readonly reexported: string[] = [];
  /** Every module that its `import` and `export` statements name. */
  readonly imports: string[] = [];
  /** The modules that it imports only for what they do as they load, as in `import "../../runners/vitest/setup.ts"`. */
  readonly importedForEffect: string[] = [];
  /** The top-level statements that declare and export nothing. */
  readonly effects: SyntaxNode[] = [];

  constructor(file: SourceFile) {
    this.file = file;
    this.program = CODE_FILE.test(file.path) ? parseFile(file).program : undefined;
    for (const [, statement] of this.program ? children(this.program) : []) this.#read(statement);
  }

  /** For a file with no `program`. Spacing does not count in JSON. The order of keys does, since a prompt may show it. */
  get wholeHash(): string {
    const { path, text } = this.file;
    return sha256((extname(path) === ".json" && orNothing(() => JSON.stringify(JSON.parse(text)))) || text);
  }

  /** What it declares at its top level. */
  get bindings(): ReadonlyMap<string, Binding> {
    return (this.program && declaredIn(this.program)) ?? new Map();
  }

  atTopLevel(node: SyntaxNode): ScopedNode {
    return { node, scopes: [this.program as SyntaxNode] };
  }

  #read(statement: SyntaxNode): void {
    const from = sourceOf(statement);
    if (from !== undefined) this.imports.push(from);
    switch (statement.type) {
      case "ImportDeclaration":
        if ((statement.specifiers as unknown[]).length === 0) this.importedForEffect.push(from as string);
        break;
      case "ExportAllDeclaration":
        if (!isNode(statement.exported)) this.reexported.push(from as string);
        else this.exports.set(nameOf(statement.exported), { from: from as string, name: NAMESPACE });
        break;
      case "ExportDefaultDeclaration": {
        const node = statement.declaration as SyntaxNode;
        const isNamed = node.type.endsWith("Declaration") && isNode(node.id);
        this.exports.set("default", isNamed ? { local: nameOf(node.id) } : { node });
        break;
      }
      case "ExportNamedDeclaration":
        for (const local of isNode(statement.declaration) ? patternNames(statement.declaration) : [])
          this.exports.set(local, { local });
        for (const { local, exported } of statement.specifiers as SyntaxNode[])
          this.exports.set(nameOf(exported), from ? { from, name: nameOf(local) } : { local: nameOf(local) });
        break;
      default:
        if (!statement.type.endsWith("Declaration") && !statement.directive && !this.#readCommonJsExport(statement))
          this.effects.push(statement);
    }
  }

  /** Understands `exports.name = …` and `module.exports = { name, … }`. Any other form counts as an effect, and so whole. */
  #readCommonJsExport({ expression }: SyntaxNode): boolean {
    if (!isNode(expression) || expression.type !== "AssignmentExpression") return false;
    const { start, end } = expression.left as SyntaxNode;
    const [isExport, name] = /^(?:module\.)?exports(?:\.(\w+))?$/.exec(this.file.text.slice(start, end)) ?? [];
    const value = unwrap(expression.right as SyntaxNode);
    const entries = name
      ? [[name, value] as const]
      : (value.properties as SyntaxNode[] | undefined)?.map((one) => [propertyName(one), one.value] as const);
    if (!isExport || !entries?.every(([key]) => key !== undefined && !this.exports.has(key))) return false;
    for (const [key, node] of entries) this.exports.set(key as string, { node: node as SyntaxNode });
    return true;
  }
}
