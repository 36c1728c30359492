/** Finds the variables through which a task passes its flow something that is not on its tape. */

import { isPropertyName, resolveName, walk } from "../code/bindings.ts";
import { changedBy } from "../code/mutations.ts";
import { isFunction, isNode, nameOf, type SyntaxNode, unwrap } from "../code/syntax.ts";
import type { Variable } from "./code-walk.ts";
import type { Module } from "./module.ts";
import type { ReachedCode } from "./reached-code.ts";

/** The names that the flow which `module` exports as `name` reads, and that a task's own code changes. */
export function sharedWithFlow(task: ReachedCode, module: Module, name: string): string[] {
  const exported = module.exports.get(name);
  if (!exported || "from" in exported) return [];
  const flow = "node" in exported ? exported.node : module.bindings.get(exported.local)?.node;
  if (!flow) return [];
  const variablesOf = (holder: Module, local: string, scopes: SyntaxNode[]): Variable[] => {
    const { binding } = resolveName(local, scopes);
    return binding ? task.walk.variablesOf(holder, binding) : [];
  };

  const changed = new Set<Variable>();
  for (const { module: holder, code } of task.own) {
    if (!code) continue;
    walk(code, ({ node, scopes }) => {
      for (const local of scopes.some(isFunction) ? changedBy(node) : [])
        for (const variable of variablesOf(holder, local, scopes)) changed.add(variable);
    });
  }
  if (changed.size === 0) return [];

  const shared = new Set<string>();
  walk(module.atTopLevel(flow), (place) => {
    const { node, scopes, field } = place;
    if (field === "id" || isPropertyName(place) || isAside(node)) return false;
    const variables = node.type === "Identifier" ? variablesOf(module, nameOf(node), scopes) : [];
    if (variables.some((one) => typeof one !== "string" && changed.has(one))) shared.add(nameOf(node));
    return true;
  });
  return [...shared];
}

/** Code in a flow whose reads are no part of its result: a task's declaration, a line for the console, or a change. */
function isAside(node: SyntaxNode): boolean {
  if (node.type === "ExpressionStatement" && changedBy(unwrap(node.expression as SyntaxNode)).length > 0) return true;
  if (node.type !== "CallExpression") return false;
  const callee = unwrap(node.callee as SyntaxNode);
  return /task$/i.test(String(callee.name)) || (isNode(callee.object) && callee.object.name === "console");
}
