import type { Json, JsonObject } from "../../core/json.ts";
import { esModuleOnDemand } from "../../core/load/on-demand.ts";
import { memoized } from "../../core/memo.ts";

const parser = esModuleOnDemand<typeof import("oxc-parser")>("oxc-parser");

/** An ESTree node, read by field name. */
export interface SyntaxNode {
  type: string;
  start: number;
  end: number;
  [field: string]: unknown;
}

/** The fields that carry behaviour, fixed here so that a parser that adds fields changes no fingerprint. */
const CHILD_FIELDS = [
  ...["id", "key", "params", "param", "init", "test", "update", "left", "right", "object", "property", "callee"],
  ...["tag", "quasi", "quasis", "expressions", "argument", "arguments", "elements", "properties", "declarations"],
  ...["declaration", "discriminant", "cases", "consequent", "alternate", "block", "handler", "finalizer", "label"],
  ...["superClass", "decorators", "body", "expression", "value", "meta", "source", "options", "specifiers"],
  ...["imported", "local", "exported", "members", "initializer", "parameter", "name", "namespace", "attributes"],
  ...["openingElement", "children"],
];
const FLAG_FIELDS = [
  "name",
  "operator",
  "kind",
  "async",
  "generator",
  "computed",
  "prefix",
  "delegate",
  "await",
  "static",
];

/** Nodes that only add a type, or parentheses, to the expression inside. */
const WRAPPER = /^(TS(As|Satisfies|NonNull|Instantiation)Expression|TSTypeAssertion|ParenthesizedExpression)$/;
const TYPE_ONLY =
  /^(TS(Interface|TypeAlias)Declaration|TSDeclareFunction|TSIndexSignature|TSAbstract\w+|EmptyStatement)$/;

/** Undefined when the text does not parse. */
export function parseProgram(path: string, text: string): SyntaxNode | undefined {
  const { program, errors } = parser().parseSync(path, text, { preserveParens: false, sourceType: "unambiguous" });
  return errors.length > 0 ? undefined : (program as unknown as SyntaxNode);
}

export function isNode(value: unknown): value is SyntaxNode {
  return typeof (value as SyntaxNode | null | undefined)?.type === "string";
}

export function unwrap(node: SyntaxNode): SyntaxNode {
  return WRAPPER.test(node.type) ? unwrap(node.expression as SyntaxNode) : node;
}

export function isFunction(node: SyntaxNode): boolean {
  return /^(Function(Declaration|Expression)|ArrowFunctionExpression)$/.test(node.type);
}

function exists(node: SyntaxNode): boolean {
  if (node.type === "ExportNamedDeclaration" && isNode(node.declaration)) return exists(node.declaration);
  if (node.type === "Identifier") return node.name !== "this";
  if (node.type === "MethodDefinition") return (node.value as SyntaxNode).body !== null;
  return !TYPE_ONLY.test(node.type) && !node.declare && node.importKind !== "type" && node.exportKind !== "type";
}

type Child = readonly [field: string, node: SyntaxNode];

const FIELD_RANKS = new Map(CHILD_FIELDS.map((field, rank) => [field, rank]));

/** Those of `CHILD_FIELDS` that a node has, in that order. It has a few, so this is faster than looking for each. */
function childFields(node: SyntaxNode): string[] {
  return Object.keys(node)
    .filter((field) => FIELD_RANKS.has(field))
    .sort((a, b) => (FIELD_RANKS.get(a) as number) - (FIELD_RANKS.get(b) as number));
}

/** The nodes directly inside `node` that exist at run time, each with its field. */
export const children = memoized((node: SyntaxNode): readonly Child[] => {
  const found: Child[] = [];
  for (const field of childFields(node)) {
    const value = node[field];
    if (Array.isArray(value)) {
      for (const child of value) if (isNode(child) && exists(child)) found.push([field, child]);
    } else if (isNode(value)) found.push([field, value]);
  }
  return found;
});

/** The value with which a variable is declared. Any other declaration, such as a function's, is its own value. */
export function declaredValue(declaration: SyntaxNode): SyntaxNode {
  return isNode(declaration.init) ? unwrap(declaration.init) : declaration;
}

/** Empty for a node that is no call. */
export function argumentsOf(call: SyntaxNode): SyntaxNode[] {
  return (call.arguments ?? []) as SyntaxNode[];
}

export function contains(outer: SyntaxNode, inner: SyntaxNode): boolean {
  return outer.start <= inner.start && inner.end <= outer.end;
}

/** The line, counted from 1, on which a node starts. */
export function lineOf(text: string, node: SyntaxNode | undefined): number {
  return text.slice(0, node?.start ?? 0).split("\n").length;
}

/** The text of a string literal, or of a template with nothing filled in. */
export function stringValue(wrapped: SyntaxNode): string | undefined {
  const node = unwrap(wrapped);
  if (node.type === "Literal") return typeof node.value === "string" ? node.value : undefined;
  const [only, ...more] = node.type === "TemplateLiteral" ? (node.quasis as { value: { cooked: string } }[]) : [];
  return more.length === 0 ? only?.value.cooked : undefined;
}

export function propertyName(property: SyntaxNode): string | undefined {
  const key = property.key;
  if (!isNode(key)) return undefined;
  return key.type === "Identifier" && !property.computed ? (key.name as string) : stringValue(key);
}

/** A node without its comments, layout, quoting and types. */
export function syntaxForm(wrapped: SyntaxNode): Json {
  const node = unwrap(wrapped);
  const text = stringValue(node);
  if (text !== undefined) return ["string", text];
  if (node.type === "Literal") {
    const regex = node.regex as { pattern: string; flags: string } | undefined;
    if (regex) return ["regex", regex.pattern, [...regex.flags].sort().join("")];
    return [node.bigint === undefined ? "literal" : "bigint", String(node.value)];
  }
  if (node.type === "TemplateElement") {
    const { cooked, raw } = node.value as { cooked: string | null; raw: string };
    return ["text", cooked ?? raw];
  }
  if (node.type === "JSXText") return ["text", String(node.value).replace(/\s*\n\s*/g, " ")];

  const form: JsonObject = { type: node.type };
  for (const field of FLAG_FIELDS) {
    const flag = node[field];
    if (flag === true || typeof flag === "string") form[field] = flag;
  }
  // On a parameter, `optional` is a type annotation.
  if (node.optional && node.type.endsWith("Expression")) form.optional = true;
  for (const field of childFields(node)) {
    const value = node[field];
    if (isNode(value)) form[field] = syntaxForm(value);
    else if (Array.isArray(value)) {
      const present = value.filter((child) => !isNode(child) || exists(child));
      if (present.length > 0) form[field] = present.map((child) => (isNode(child) ? syntaxForm(child) : null));
    }
  }
  if (node.type === "TaggedTemplateExpression") {
    // A tag, such as `String.raw`, can read the escapes as they are written.
    const raw = ((node.quasi as SyntaxNode).quasis as { value: { raw: string } }[]).map(({ value }) => value.raw);
    if (raw.some((piece) => piece.includes("\\"))) form.raw = raw;
  }
  const name = propertyName(node);
  if (name !== undefined) form.key = name;
  if (node.type === "ImportDeclaration") form.source = moduleName(node);
  return form;
}

/** What an import names, without the extension that a compiler may rewrite. */
export function moduleName(declaration: SyntaxNode): string {
  return String(sourceOf(declaration)).replace(/\.[cm]?[jt]sx?$/, "");
}

/** The module that an `import` or `export` statement names. */
export function sourceOf(statement: SyntaxNode): string | undefined {
  return isNode(statement.source) ? stringValue(statement.source) : undefined;
}

/** The name in an identifier, or in the string that may stand for one in an import or an export. */
export function nameOf(node: unknown): string {
  return stringValue(node as SyntaxNode) ?? String((node as SyntaxNode).name);
}
