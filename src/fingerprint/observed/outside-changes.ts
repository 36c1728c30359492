/** Code that a task never calls can still change what it reads, as `setModel("x")` in the flow's file does. */

import { getOrInsert } from "../../core/memo.ts";
import { type Binding, NAMESPACE, resolveName, type ScopedNode } from "../code/bindings.ts";
import { methodName, statementsChanging } from "../code/mutations.ts";
import { placesThat, type Use } from "../code/parsed-file.ts";
import { contains, declaredValue, isFunction, isNode, type SyntaxNode } from "../code/syntax.ts";
import type { CodeWalk, Piece, Variable } from "./code-walk.ts";
import type { Module } from "./module.ts";

const USES = ["changes", "calls", "passes"] as const;

/** The name that a variable has in a module. */
interface Alias {
  module: Module;
  name: string;
}

/** A variable that a task reads, and that other code sets while the flow runs. */
export interface RunState {
  name: string;
  /** The module that declares it. Absent for an export of a package. */
  home: Module | undefined;
  /** The statements inside functions that set it, and the calls that lead to those. */
  setters: Piece[];
  /** A task changes it too, so it has another value where that task is played. */
  isSetByTask: boolean;
}

/** Adds to a walk the statements, in any loaded module, that change a variable which the walk reads. */
export function addOutsideChanges(walk: CodeWalk, loaded: Module[]) {
  const imports = aliasesIn(loaded, walk);
  const done = new Set<Variable | SyntaxNode>();
  const found = {
    states: [] as RunState[],
    /** Assignments inside functions. One that stores what it read from a file is a cache. */
    assignments: [] as Piece[],
    /** It found a change that a fingerprint does not look for, even in the declaring file. */
    hasIndirect: false,
  };

  function addChangesOf(variable: Variable, home: Alias | undefined): void {
    const importers = imports.get(variable) ?? [];
    for (const { module, name } of importers) {
      for (const change of statementsChanging(name, [module.program as SyntaxNode])) walk.add(module, name, change);
    }
    const state: RunState = { name: home?.name ?? "", home: home?.module, setters: [], isSetByTask: false };
    for (const alias of home ? [home, ...importers] : importers) {
      if (!home) state.name = alias.name;
      for (const site of placesOf(alias, "changes")) {
        const piece = addSite(alias.module, site, state);
        if (site.scopes.length > 1) found.assignments.push(piece);
      }
      const filling = placesOf(alias, "passes").filter((site) => walk.changesByCall(alias.module, site, alias.name));
      const entering = isAsyncStore(variable) ? placesOf(alias, "calls").filter(entersStore) : [];
      found.hasIndirect ||= filling.length + entering.length > 0;
      for (const site of [...filling, ...entering]) addSite(alias.module, site, state);
    }
    if (state.setters.length > 0) found.states.push(state);
  }

  /** Adds a statement that changes a variable. If it is in a function, the calls of that function are added too. */
  function addSite(module: Module, site: ScopedNode, state: RunState): Piece {
    const piece = walk.add(module, state.name, site);
    const around = declarationAround(module, site.node);
    // What the task itself calls is in the walk already, and other tasks' calls of it do not concern this one.
    const isOwn = walk.pieces.some((one) => one !== piece && holds(one, module, site.node));
    if (site.scopes.some(isFunction)) {
      if (!isOwn && !state.setters.includes(piece)) state.setters.push(piece);
      state.isSetByTask ||= isOwn || declaresTask(around?.binding.node);
    }
    if (!around || done.has(site.node)) return piece;
    done.add(site.node);
    for (const alias of [{ module, name: around.name }, ...(imports.get(around.binding) ?? [])]) {
      for (const call of placesOf(alias, "calls")) {
        if (!isOwn) addSite(alias.module, call, state);
        else if (!declarationAround(alias.module, call.node)) walk.add(alias.module, state.name, call);
      }
    }
    return piece;
  }

  // The statements that are added may read more variables.
  do {
    for (const [variable, home] of walk.read) {
      if (!done.has(variable)) addChangesOf(variable, home);
      done.add(variable);
    }
  } while (walk.follow());
  return found;
}

/** For each variable, the names that these modules import it by. */
function aliasesIn(modules: Module[], walk: CodeWalk): Map<Variable, Alias[]> {
  const aliases = new Map<Variable, Alias[]>();
  for (const module of modules) {
    for (const [name, binding] of module.bindings) {
      const imported = binding.imported?.name;
      const isUsed = USES.some((use) => placesThat(use, name, module.file).length > 0);
      if (imported === undefined || !(isUsed || module.effects.length > 0)) continue;
      for (const variable of walk.variablesOf(module, binding)) {
        if (typeof variable === "string" && (/^(node:|flowtape)/.test(variable) || imported === NAMESPACE)) continue;
        getOrInsert(aliases, variable, () => []).push({ module, name });
      }
    }
  }
  return aliases;
}

/** Whether a variable's declaration is `const x = task(…)`, or the same with `agentTask` or a wrapper. */
export function declaresTask(declaration: SyntaxNode | undefined): boolean {
  const callee = declaration && declaredValue(declaration).callee;
  return isNode(declaration?.init) && isNode(callee) && /task$/i.test(String(callee.name));
}

function isAsyncStore(variable: Variable): boolean {
  const made = typeof variable === "string" ? undefined : variable.node && declaredValue(variable.node);
  return made?.type === "NewExpression" && (made.callee as SyntaxNode).name === "AsyncLocalStorage";
}

function entersStore({ node }: ScopedNode): boolean {
  return methodName(node) === "run" || methodName(node) === "enterWith";
}

/** Leaves out the places at which the name means a local variable. */
function placesOf({ module, name }: Alias, use: Use): ScopedNode[] {
  return placesThat(use, name, module.file).filter(({ scopes }) => resolveName(name, scopes).scopes.length === 1);
}

function holds({ module: own, code }: Piece, module: Module, node: SyntaxNode): boolean {
  return own === module && code !== undefined && contains(code.node, node);
}

/** The top-level function, class or variable in whose declaration a node lies. */
function declarationAround(module: Module, inner: SyntaxNode): { name: string; binding: Binding } | undefined {
  for (const [name, binding] of module.bindings)
    if (binding.node && contains(binding.node, inner)) return { name, binding };
  return undefined;
}
