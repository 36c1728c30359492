/**
 * Insertions into a user's config. Nothing else in the text changes, and a shape that is not understood gives undefined.
 */
import { extname } from "node:path";
import type * as Yaml from "yaml";
import { onDemand } from "../../core/load/on-demand.ts";
import { parseProgram, propertyName, type SyntaxNode, stringValue, unwrap } from "../../fingerprint/code/syntax.ts";

const yaml = onDemand<typeof Yaml>("yaml");

/** An object literal in a file of JSON, JavaScript or TypeScript. */
export class ConfigObject {
  readonly #text: string;
  readonly #node: SyntaxNode;
  readonly #isJson: boolean;

  /** The object that a file holds or exports. */
  static of(name: string, text: string): ConfigObject | undefined {
    const isJson = extname(name).startsWith(".json");
    // JSON is parsed as an expression, behind a prefix that is taken off again after an edit.
    const source = isJson ? JSON_PREFIX + text : text;
    const statements = (parseProgram(isJson ? "config.js" : name, source)?.body ?? []) as SyntaxNode[];
    const [exported, ...others] = statements.flatMap((statement) => exportedBy(statement, source) ?? []);
    const node = exported && others.length === 0 ? objectBehind(exported, statements, source) : undefined;
    return node && ConfigObject.#at(source, node, isJson);
  }

  /** A spread or a computed key could replace what is added. */
  static #at(text: string, node: SyntaxNode, isJson: boolean): ConfigObject | undefined {
    const names = node.type === "ObjectExpression" && (node.properties as SyntaxNode[]).map(propertyName);
    const isPlain = names && !names.includes(undefined) && new Set(names).size === names.length;
    return isPlain ? new ConfigObject(text, node, isJson) : undefined;
  }

  private constructor(text: string, node: SyntaxNode, isJson: boolean) {
    this.#text = text;
    this.#node = node;
    this.#isJson = isJson;
  }

  has(name: string): boolean {
    return this.#value(name) !== undefined;
  }

  string(name: string): string | undefined {
    const value = this.#value(name);
    return value && stringValue(value);
  }

  object(name: string): ConfigObject | undefined {
    const value = this.#value(name);
    return value && ConfigObject.#at(this.#text, value, this.#isJson);
  }

  /** The file's text, with a first property added, or with the property's string replaced. `value` is source text. */
  with(name: string, value: string): string {
    const old = this.#value(name);
    if (old) return this.#spliced(old.start, old.end, value);
    return this.#prepended(this.#node, this.#node.properties, `${this.#isJson ? `"${name}"` : name}: ${value}`);
  }

  /** The file's text, with an item at the start of a list. A string becomes a list. */
  withFirst(name: string, item: string): string | undefined {
    const list = this.#value(name);
    if (!list) return this.with(name, `[${item}]`);
    if (list.type === "ArrayExpression") return this.#prepended(list, list.elements, item);
    if (stringValue(list) === undefined) return undefined;
    return this.with(name, `[${item}, ${this.#text.slice(list.start, list.end)}]`);
  }

  #value(name: string): SyntaxNode | undefined {
    const property = (this.#node.properties as SyntaxNode[]).find((one) => propertyName(one) === name);
    return property && unwrap(property.value as SyntaxNode);
  }

  #prepended({ start }: SyntaxNode, members: unknown, member: string): string {
    const spacing = /^\s*/.exec(this.#text.slice(start + 1))?.[0] ?? "";
    if ((members as unknown[]).length === 0) return this.#spliced(start + 1, start + 1, member);
    const indentation = /\r?\n[ \t]*$/.exec(spacing)?.[0];
    return this.#spliced(start + 1, start + 1, `${indentation ?? spacing}${member},${spacing ? "" : " "}`);
  }

  #spliced(start: number, end: number, text: string): string {
    return (this.#text.slice(0, start) + text + this.#text.slice(end)).slice(this.#isJson ? JSON_PREFIX.length : 0);
  }
}

const JSON_PREFIX = "export default ";

function exportedBy(statement: SyntaxNode, text: string): SyntaxNode | undefined {
  if (statement.type === "ExportDefaultDeclaration") return statement.declaration as SyntaxNode;
  const { left, right } = (statement.expression ?? {}) as Record<string, SyntaxNode | undefined>;
  return left && text.slice(left.start, left.end) === "module.exports" ? right : undefined;
}

/** Looks through `defineConfig(…)`, and through a variable that nothing else mentions. */
function objectBehind(wrapped: SyntaxNode, statements: SyntaxNode[], text: string): SyntaxNode | undefined {
  const node = unwrap(wrapped);
  if (node.type === "CallExpression") {
    const [argument] = node.arguments as SyntaxNode[];
    const isDefining = /^define(Config|Project)$/.test(String((node.callee as SyntaxNode).name));
    return isDefining && argument ? objectBehind(argument, statements, text) : undefined;
  }
  if (node.type !== "Identifier") return node;
  const declared = statements
    .flatMap(({ declarations = [] }) => declarations as SyntaxNode[])
    .find(({ id }) => (id as SyntaxNode).name === node.name);
  if (!declared?.init) return undefined;
  const isMentioned = statements.some(
    ({ start, end, type }) =>
      start > declared.end &&
      end < node.start &&
      type !== "ImportDeclaration" &&
      text.slice(start, end).includes(String(node.name)),
  );
  return isMentioned || text.slice(node.end).includes(String(node.name))
    ? undefined
    : objectBehind(declared.init as SyntaxNode, [], text);
}

/** The text with an import before its first statement. Undefined for a CommonJS file. */
export function withImport(name: string, text: string, line: string): string | undefined {
  const statements = (parseProgram(name, text)?.body ?? []) as SyntaxNode[];
  const at = (statements.find(({ type }) => type === "ImportDeclaration") ?? statements[0])?.start;
  if (at === undefined || !statements.some(({ type }) => type === "ExportDefaultDeclaration")) return undefined;
  const hasImports = statements.some(({ type }) => type === "ImportDeclaration");
  // Without other imports, the comment above the first statement belongs to that statement.
  const start = hasImports ? at : (/^#!.*\r?\n/.exec(text)?.[0].length ?? 0);
  return text.slice(0, start) + line + lineEndOf(text) + text.slice(start);
}

/** A YAML mapping's text, with an item at the start of a list. */
export function withFirstInYaml(text: string, name: string, item: string): string | undefined {
  const { isMap, isNode, isScalar, isSeq, parseDocument } = yaml();
  const { contents, errors } = parseDocument(text);
  if (errors.length > 0 || !isMap(contents) || contents.flow) return undefined;
  const list: unknown = contents.get(name, true);
  const [start, end] = (isNode(list) ? list.range : contents.range) ?? [0, 0];
  const newLine = lineEndOf(text) + text.slice(text.lastIndexOf("\n", start) + 1, start);
  const inserted = (addition: string, at = start) => text.slice(0, at) + addition + text.slice(at);
  if (!contents.has(name)) return inserted(`${name}: ${item}${newLine}`);
  if (isSeq(list)) return list.flow ? inserted(`${item}, `, start + 1) : inserted(`- ${item}${newLine}`);
  if (!isScalar(list) || typeof list.value !== "string") return undefined;
  return `${text.slice(0, start)}[${item}, ${JSON.stringify(list.value)}]${text.slice(end)}`;
}

function lineEndOf(text: string): string {
  return text.includes("\r\n") ? "\r\n" : "\n";
}
