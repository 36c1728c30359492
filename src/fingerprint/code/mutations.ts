import { getOrInsert, memoized } from "../../core/memo.ts";
import { declaredIn, patternNames, type ScopedNode } from "./bindings.ts";
import { argumentsOf, children, declaredValue, isFunction, isNode, type SyntaxNode, unwrap } from "./syntax.ts";

/** Methods that change the object on which they are called. */
const MUTATOR = /^(push|unshift|pop|shift|splice|sort|reverse|fill|set|add|delete|clear|use|register\w*|configure)$/;
/** Globals and test functions that are called for an effect, but never change their arguments. */
const OBSERVER = /^(console|assert|expect|process|test|it|describe)$/;

const changesIn = memoized((_scope: SyntaxNode) => new Map<string, ScopedNode[]>());

/** The statements of the innermost scope that change `name`, such as `RULES.push(…)`, also through a helper or an alias. */
export function statementsChanging(name: string, scopes: SyntaxNode[]): readonly ScopedNode[] {
  const [scope] = scopes as [SyntaxNode];
  return getOrInsert(changesIn(scope), name, () =>
    children(scope)
      .map(([, node]) => ({ node, scopes }))
      .filter(({ node }) => !isFunction(node) && mayChange(scope, node, name)),
  );
}

/** Whether a function that `scope` declares changes what it is given at this position. */
export function changesArgument(scope: SyntaxNode, declaration: SyntaxNode, position: number): boolean {
  const called = declaredValue(declaration);
  const parameter = isFunction(called) ? (called.params as SyntaxNode[])[position] : undefined;
  return parameter !== undefined && patternNames(parameter).some((name) => mayChange(scope, called, name));
}

/** The variables that `node` itself changes, not counting the nodes inside it. */
export function changedBy(node: SyntaxNode): string[] {
  if (node.type === "AssignmentExpression") return patternNames(node.left as SyntaxNode);
  if (node.type === "UpdateExpression" || node.operator === "delete") return patternNames(node.argument as SyntaxNode);
  const method = methodName(node);
  if (method === "assign") return argumentsOf(node).slice(0, 1).flatMap(patternNames);
  return method !== undefined && MUTATOR.test(method) ? patternNames(node.callee as SyntaxNode) : [];
}

/** Whether `node` uses the value of `name`, and does not only add to it. */
export function reads(node: SyntaxNode, name: string): boolean {
  if (node.type === "Identifier") return node.name === name;
  if (node.type === "ExpressionStatement" && changedBy(unwrap(node.expression as SyntaxNode)).includes(name))
    return false;
  return children(node).some(([, child]) => reads(child, name));
}

/** Whether running `code` changes `variable`, by what `scope` shows of the functions that it calls. */
function mayChange(scope: SyntaxNode, code: SyntaxNode, variable: string): boolean {
  const entered = new Set<string>();
  return within(code, variable);

  function within(node: SyntaxNode, name: string): boolean {
    if (changedBy(node).includes(name) || byCall(node, name) || byAlias(node, name)) return true;
    return children(node).some(([field, child]) => {
      if (declaredIn(child)?.has(name)) return false;
      // A function's body runs later, unless it is the callback of a loop.
      const runsNow = !isFunction(child) || (field === "arguments" && methodName(node) === "forEach");
      return runsNow && within(child, name);
    });
  }

  function once(node: SyntaxNode, name: string): boolean {
    const key = `${node.start} ${node.end} ${name}`;
    if (entered.has(key)) return false;
    entered.add(key);
    return within(node, name);
  }

  function byCall(node: SyntaxNode, name: string): boolean {
    if (node.type === "ExpressionStatement") return mayBeItsEffect(unwrap(node.expression as SyntaxNode), name);
    const called = calledFunction(node);
    if (!called) return false;
    if (!declaredIn(called)?.has(name) && once(called, name)) return true;
    return argumentsOf(node).some((argument, index) => {
      const parameter = (called.params as SyntaxNode[])[index];
      return rootOf(argument) === name && parameter && patternNames(parameter).some((own) => once(called, own));
    });
  }

  /**
   * Whether a call whose result is unused may change `name`. The file does not show what an import or a method does, so
   * such a call is assumed to change its receiver or an object passed to it.
   */
  function mayBeItsEffect(call: SyntaxNode, name: string): boolean {
    if (call.type !== "CallExpression" || calledFunction(call)) return false;
    const callee = unwrap(call.callee as SyntaxNode);
    if (patternNames(callee).some((root) => OBSERVER.test(root))) return false;
    if (methodName(call) === "forEach") return false;
    if (isNode(callee.object) && rootOf(callee.object) === name) return true;
    const declared = declaredIn(scope)?.get(name)?.node;
    const holdsObject = declared !== undefined && /^(Object|Array|New)Expression$/.test(declaredValue(declared).type);
    return holdsObject && argumentsOf(call).some((argument) => rootOf(argument) === name);
  }

  /**
   * Whether `node` changes `name` through an alias: `const first = RULES[0]`, `for (const rule of RULES)` or
   * `RULES.forEach((rule) => …)`.
   */
  function byAlias(node: SyntaxNode, name: string): boolean {
    const changes = (code: SyntaxNode, pattern: unknown) =>
      isNode(pattern) && patternNames(pattern).some((alias) => once(code, alias));
    if (node.type === "VariableDeclarator") return rootOf(node.init) === name && changes(scope, node.id);
    if (node.type === "ForOfStatement") return rootOf(node.right) === name && changes(node, node.left);
    if (methodName(node) !== "forEach" || rootOf(node.callee) !== name) return false;
    const [callback] = argumentsOf(node);
    return callback !== undefined && isFunction(callback) && changes(callback, (callback.params as unknown[])[0]);
  }

  /**
   * The function that a call runs, if it is written inline or declared in this scope, as `addRule` in `addRule("a")`.
   */
  function calledFunction(node: SyntaxNode): SyntaxNode | undefined {
    if (node.type !== "CallExpression") return undefined;
    const callee = unwrap(node.callee as SyntaxNode);
    const declared = callee.type === "Identifier" ? declaredIn(scope)?.get(callee.name as string)?.node : callee;
    const value = declared && declaredValue(declared);
    return value && isFunction(value) ? value : undefined;
  }
}

/** The variable that `a`, `a.b[c]` or `a?.b` starts from. */
export function rootOf(wrapped: unknown): string | undefined {
  if (!isNode(wrapped)) return undefined;
  const node = unwrap(wrapped);
  if (node.type === "Identifier") return node.name as string;
  return rootOf(node.type === "ChainExpression" ? node.expression : node.object);
}

export function methodName(node: SyntaxNode): string | undefined {
  const property = node.type === "CallExpression" ? (node.callee as SyntaxNode).property : undefined;
  return isNode(property) ? (property.name as string | undefined) : undefined;
}
