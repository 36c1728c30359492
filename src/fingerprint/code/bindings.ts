/** Which declarations a piece of code depends on. */

import { memoized } from "../../core/memo.ts";
import { children, isFunction, isNode, nameOf, type SyntaxNode, sourceOf, unwrap } from "./syntax.ts";

/** A node with the scopes around it, innermost first. */
export interface ScopedNode {
  node: SyntaxNode;
  scopes: SyntaxNode[];
}

/** A node as `walk` comes upon it: without its type wrappers, in a `field` of its `parent`. */
export interface Visited extends ScopedNode {
  field: string;
  parent?: Visited;
}

export interface Binding {
  /** The declarator, declaration or import that makes it. Absent for a parameter, whose value the file does not show. */
  node?: SyntaxNode;
  imported?: { from: string; name: string; specifier: SyntaxNode };
}

/** A name with its binding, if the file declares it, and the scopes from the declaring one outward. */
export interface Reference {
  name: string;
  binding?: Binding;
  scopes: SyntaxNode[];
}

/** The name under which a whole module is imported, as in `import * as all`. */
export const NAMESPACE = "*";

const SCOPE = /^(Program|BlockStatement|StaticBlock|SwitchStatement|For(In|Of)?Statement|CatchClause|ClassExpression)$/;

/** The names that `node` declares for the code inside it; undefined when it opens no scope. */
export function declaredIn(node: SyntaxNode): Map<string, Binding> | undefined {
  return isFunction(node) || SCOPE.test(node.type) ? bindingsOf(node) : undefined;
}

const bindingsOf = memoized((scope: SyntaxNode) => {
  const names = new Map<string, Binding>();
  for (const [field, child] of children(scope)) {
    const isParameter = field === "params" || field === "param" || field === "id" || field === "left";
    if (!isParameter) declare(child, names);
    else if (field !== "left" || child.type === "VariableDeclaration") {
      for (const name of patternNames(child)) names.set(name, {});
    }
  }
  // A declared function's own name belongs to the scope around it.
  if (scope.type === "FunctionDeclaration" && isNode(scope.id)) names.delete(scope.id.name as string);
  if (isFunction(scope) || scope.type === "Program") hoistVars(scope, names);
  return names;
});

export function resolveName(name: string, within: SyntaxNode[]): Reference {
  const depth = within.findIndex((scope) => declaredIn(scope)?.has(name));
  const scope = within[depth];
  return scope ? { name, binding: declaredIn(scope)?.get(name), scopes: within.slice(depth) } : { name, scopes: [] };
}

/** Visits a node and all inside it, outermost first. If `visit` gives false, it skips what lies inside that node. */
export function walk(start: ScopedNode, visit: (place: Visited) => unknown, field = "", parent?: Visited): void {
  const place = { node: unwrap(start.node), scopes: start.scopes, field, parent };
  if (visit(place) === false) return;
  const scopes = declaredIn(place.node) ? [place.node, ...place.scopes] : place.scopes;
  for (const [inner, node] of children(place.node)) walk({ node, scopes }, visit, inner, place);
}

/** Whether a node only names a property, as `b` does in `a.b` and in `{ b: 1 }`. */
export function isPropertyName({ field, parent }: Visited): boolean {
  return (field === "key" || field === "property") && !parent?.node.computed;
}

function declare(statement: SyntaxNode, names: Map<string, Binding>): void {
  if (statement.type.startsWith("Export") || statement.type === "SwitchCase") {
    for (const [, inner] of children(statement)) declare(inner, names);
  } else if (statement.type === "VariableDeclaration") {
    for (const [, node] of children(statement)) for (const name of patternNames(node)) names.set(name, { node });
  } else if (statement.type === "ImportDeclaration") {
    for (const specifier of statement.specifiers as SyntaxNode[]) {
      const imported = { from: sourceOf(statement) as string, name: importedName(specifier), specifier };
      names.set(nameOf(specifier.local), { node: statement, imported });
    }
  } else if (statement.type.endsWith("Declaration") && isNode(statement.id)) {
    names.set(statement.id.name as string, { node: statement });
  }
}

function importedName({ type, imported }: SyntaxNode): string {
  if (type === "ImportNamespaceSpecifier") return NAMESPACE;
  return imported ? nameOf(imported) : "default";
}

function hoistVars(node: SyntaxNode, names: Map<string, Binding>): void {
  for (const [, child] of children(node)) {
    if (child.type === "VariableDeclaration" && child.kind === "var") declare(child, names);
    else if (/(Statement|Clause|Case)$/.test(child.type)) hoistVars(child, names);
  }
}

/** The variables that a pattern declares, or that an assignment's target starts from. */
export function patternNames(wrapped: SyntaxNode): string[] {
  const node = unwrap(wrapped);
  if (node.type === "Identifier") return [node.name as string];
  const targets = /^(id|left|argument|elements|properties|value|declarations|parameter|object|callee|expression)$/;
  return children(node).flatMap(([field, child]) => (targets.test(field) ? patternNames(child) : []));
}
