import { sha256 } from "../../core/hash.ts";
import { getOrInsert, lazy } from "../../core/memo.ts";
import {
  isPropertyName,
  NAMESPACE,
  type Reference,
  resolveName,
  type ScopedNode,
  type Visited,
  walk,
} from "./bindings.ts";
import {
  argumentsOf,
  isFunction,
  isNode,
  nameOf,
  propertyName,
  type SyntaxNode,
  stringValue,
  syntaxForm,
  unwrap,
} from "./syntax.ts";

const LONGEST_TEXT = 300;

const analysed = new WeakMap<SyntaxNode, NodeFacts>();

/** The fingerprint and the observation both follow code by these facts, so each piece is analysed once. */
export function factsOf(code: ScopedNode): NodeFacts {
  return getOrInsert(analysed, code.node, () => new NodeFacts(code));
}

/** What one piece of code says, taken by itself. */
export class NodeFacts {
  /** The names that it uses and does not declare, sorted. */
  readonly references: Reference[];
  /** For each name, the properties that it reads. `NAMESPACE` stands for any other use of the name. */
  readonly members = new Map<string, Set<string>>();
  /** Its `import()` and `require()` calls. `from` is only the fixed start of a path that `isComputed`. */
  readonly loads: { from: string; isComputed: boolean; names: string[] }[] = [];
  /** The patterns of its `import.meta.glob` calls. */
  readonly globs: string[] = [];
  /** The environment variables that it reads by name. */
  readonly variables = new Set<string>();
  /** Its string literals and property names. These may name a file or a variable. */
  readonly texts = new Set<string>();
  /** It reads variables by a name that it computes, or hands the whole environment to other code. */
  passesEnvironment = false;
  readsStandardInput = false;
  /** It uses the `this` of the code around it. */
  usesThis = false;
  /** It holds an `await` for something other than a module. */
  awaits = false;
  /** It awaits, or calls something, outside any function of its own. */
  awaitsAtOnce = false;
  callsAtOnce = false;
  /** Of its syntax, so comments, layout and types do not count. */
  readonly hash: () => string;
  readonly #names = new Set<string>();
  readonly #outer: SyntaxNode[];

  constructor({ node, scopes }: ScopedNode, isEnvironmentName = (name: string) => importsEnvironment(name, scopes)) {
    this.#outer = scopes;
    this.hash = lazy(() => sha256(JSON.stringify(syntaxForm(node))));
    // Without the outer scopes, a name that resolves to nothing is one from outside.
    walk({ node, scopes: [] }, (place) => {
      const isName = /^(JSX)?Identifier$/.test(place.node.type) && !isPropertyName(place);
      if (isName) this.#noteName(place);
      if (isName ? isEnvironmentName(nameOf(place.node)) : isEnvironment(place.node)) this.#noteVariables(place);
      else if (/^(Call|New|Import|TaggedTemplate)Expression$/.test(place.node.type)) this.#noteCall(place);
      this.#noteOthers(place);
    });
    this.references = [...this.#names].sort().map((name) => resolveName(name, scopes));
  }

  #noteName(place: Visited): void {
    const { node, scopes, field } = place;
    const name = nameOf(node);
    if (field !== "label" && !isInParameterDecorator(place) && !resolveName(name, scopes).binding)
      this.#names.add(name);
    const members = getOrInsert(this.members, name, () => new Set());
    for (const member of usedProperties(place)) members.add(member);
    // As in `const { env } = process`.
    this.passesEnvironment ||= name === "process" && field === "init" && (members.has("env") || members.has(NAMESPACE));
  }

  #noteVariables(place: Visited): void {
    for (const name of usedProperties(place)) {
      if (name === NAMESPACE) this.passesEnvironment = true;
      else this.variables.add(name);
    }
  }

  #noteCall(place: Visited): void {
    const { node: call, scopes, parent } = place;
    this.callsAtOnce ||= !scopes.some(isFunction);
    if (isGlobImport(call)) this.globs.push(...globPatterns(call));
    const isRequire = isNode(call.callee) && this.#isRequire(unwrap(call.callee));
    const path = isRequire ? argumentsOf(call)[0] : call.source;
    if (!isNode(path)) return;
    const from = stringValue(path);
    const awaited = parent?.node.type === "AwaitExpression" ? parent : undefined;
    if (from === undefined) this.loads.push({ from: fixedStart(path), isComputed: true, names: [NAMESPACE] });
    else this.loads.push({ from, isComputed: false, names: usedProperties(isRequire ? place : awaited) });
  }

  #isRequire(callee: SyntaxNode): boolean {
    if (callee.type !== "Identifier") return isMadeRequire(callee);
    return callee.name === "require" || isMadeRequire(resolveName(nameOf(callee), this.#outer).binding?.node?.init);
  }

  #noteOthers(place: Visited): void {
    const { node, scopes } = place;
    const text = isPropertyName(place) ? (node.name as string | undefined) : textOf(node);
    if (text !== undefined && text.length <= LONGEST_TEXT) this.texts.add(text);
    this.readsStandardInput ||= isStandardInput(node);
    this.usesThis ||= node.type === "ThisExpression" && !hasOwnThis(place);
    if (node.type !== "AwaitExpression" || (node.argument as SyntaxNode).type === "ImportExpression") return;
    this.awaits = true;
    this.awaitsAtOnce ||= !scopes.some(isFunction);
  }
}

/** Released hashes leave out the names in such a decorator, which the parser puts inside the parameter's identifier. */
function isInParameterDecorator({ parent }: Visited): boolean {
  return parent !== undefined && (parent.node.type === "Identifier" || isInParameterDecorator(parent));
}

function hasOwnThis({ node, parent }: Visited): boolean {
  return (
    /^(ClassBody|Function(Declaration|Expression))$/.test(node.type) || (parent !== undefined && hasOwnThis(parent))
  );
}

/** Whether a variable is `env` from `node:process`. */
function importsEnvironment(name: string, scopes: SyntaxNode[]): boolean {
  const imported = resolveName(name, scopes).binding?.imported;
  return imported?.name === "env" && /^(node:)?process$/.test(imported.from);
}

/** The properties that are taken from a value: one in `a.b`, and several in `const { b, c } = a`. */
function usedProperties({ field, parent }: Partial<Visited> = {}): string[] {
  if (parent && field === "object") return [memberName(parent.node) ?? NAMESPACE];
  const pattern = field === "init" ? (parent?.node.id as SyntaxNode | undefined) : undefined;
  if (pattern?.type !== "ObjectPattern") return [NAMESPACE];
  return (pattern.properties as SyntaxNode[]).map((property) => propertyName(property) ?? NAMESPACE);
}

function textOf(node: SyntaxNode): string | undefined {
  return node.type === "TemplateElement" ? (node.value as { cooked?: string }).cooked : stringValue(node);
}

/** `process.env`, `import.meta.env`, and the same with `globalThis.` before it. */
function isEnvironment(node: SyntaxNode): boolean {
  if (node.type !== "MemberExpression" || memberName(node) !== "env") return false;
  const holder = unwrap(node.object as SyntaxNode);
  return holder.type === "MetaProperty" || /^(process|Bun)$/.test(String(holder.name ?? memberName(holder)));
}

/** `process.stdin`, or a call that reads its file. */
function isStandardInput(node: SyntaxNode): boolean {
  const lastName = (one: unknown) => (isNode(one) ? String(one.name ?? memberName(one)) : "");
  if (node.type === "MemberExpression") return memberName(node) === "stdin" && lastName(node.object) === "process";
  if (node.type !== "CallExpression" || !/^readFile(Sync)?$/.test(lastName(node.callee))) return false;
  const [file] = argumentsOf(node);
  return file?.value === 0 || file?.value === "/dev/stdin";
}

function isGlobImport({ callee }: SyntaxNode): boolean {
  return isNode(callee) && memberName(callee) === "glob" && (callee.object as SyntaxNode).type === "MetaProperty";
}

/** Vite accepts only literals here. */
function globPatterns(call: SyntaxNode): string[] {
  const [given] = argumentsOf(call);
  const patterns = (given?.elements as SyntaxNode[] | undefined) ?? (given ? [given] : []);
  return patterns.flatMap((pattern) => stringValue(pattern) ?? []);
}

function memberName({ property, computed }: SyntaxNode): string | undefined {
  if (!isNode(property)) return undefined;
  return computed ? stringValue(property) : (property.name as string);
}

/** Whether an expression is `createRequire(…)` or `module.createRequire(…)`. */
function isMadeRequire(expression: unknown): boolean {
  const call = isNode(expression) ? unwrap(expression) : undefined;
  const callee = call?.type === "CallExpression" ? (call.callee as SyntaxNode) : undefined;
  return callee !== undefined && (callee.name ?? memberName(callee)) === "createRequire";
}

function fixedStart(wrapped: SyntaxNode): string {
  const node = unwrap(wrapped);
  if (node.type === "TemplateLiteral") return textOf((node.quasis as SyntaxNode[])[0] as SyntaxNode) ?? "";
  return node.operator === "+" ? fixedStart(node.left as SyntaxNode) : (stringValue(node) ?? "");
}
