/** Code that a task never calls can still change what it reads, as `setModel("x")` in the flow's file does. */

import { type Binding, declaredIn } from "../code/bindings.ts";
import { statementsChanging } from "../code/mutations.ts";
import type { SyntaxNode } from "../code/syntax.ts";
import { isNode, unwrap } from "../code/syntax.ts";
import { resolveName, type ScopedNode, UsedCode } from "../code/used-code.ts";
import type { CodeWalk, Piece, Variable } from "./code-walk.ts";
import { type Module, NAMESPACE } from "./module.ts";

interface Use {
  module: Module;
  name: string;
}

/** Adds to a walk the statements, in any loaded module, that change a variable which the walk reads. */
export class OutsideChanges {
  /** The variables that are set to values which only exist as the program runs, and the module of each such statement. */
  readonly unseen: Use[] = [];
  /** Assignments inside functions. One that stores what it read from a file is a cache. */
  readonly assignments: Piece[] = [];
  /** It found a change that a fingerprint does not look for, even in the declaring file. */
  hasIndirect = false;
  readonly #walk: CodeWalk;
  /** For each variable, the names that other modules import it by. */
  readonly #imports = new Map<Variable, Use[]>();
  readonly #done = new Set<Variable | SyntaxNode>();

  constructor(walk: CodeWalk, loaded: Iterable<Module>) {
    this.#walk = walk;
    for (const module of loaded) {
      for (const [name, from, imported] of module.importedNames()) {
        const uses = [module.effects, module.changesOf(name), module.callsOf(name), module.callsPassing(name)];
        const mayChange = uses.some((places) => places.length > 0);
        for (const variable of mayChange ? walk.variablesOf(module, from, imported) : []) {
          if (typeof variable === "string" && (/^(node:|flowtape)/.test(variable) || imported === NAMESPACE)) continue;
          this.#imports.set(variable, [...(this.#imports.get(variable) ?? []), { module, name }]);
        }
      }
    }
  }

  /** Looks at the variables that the walk has come to read since the last call. */
  add(): void {
    for (const [variable, home] of this.#walk.read) {
      if (this.#done.has(variable)) continue;
      this.#done.add(variable);
      const importers = this.#imports.get(variable) ?? [];
      for (const { module, name } of importers) {
        const scopes = [module.program as SyntaxNode];
        for (const node of statementsChanging(module.program as SyntaxNode, name))
          this.#walk.add(module, name, { node, scopes });
      }
      for (const use of home ? [home, ...importers] : importers) {
        for (const site of atTopLevelName(use, use.module.changesOf(use.name))) {
          const piece = this.#addSite(use.module, site, home?.name ?? use.name);
          if (site.scopes.length > 1) this.assignments.push(piece);
        }
        const passing = atTopLevelName(use, use.module.callsPassing(use.name));
        const filling = passing.filter((site) => this.#walk.changesByCall(use.module, site, use.name));
        const entering = isAsyncStore(variable)
          ? atTopLevelName(use, use.module.callsOf(use.name)).filter(entersStore)
          : [];
        this.hasIndirect ||= filling.length + entering.length > 0;
        for (const site of [...filling, ...entering]) this.#addSite(use.module, site, home?.name ?? use.name);
      }
    }
  }

  /** Adds a statement that changes `variable`. If it is in a function, the calls of that function are added too. */
  #addSite(module: Module, site: ScopedNode, variable: string): Piece {
    const piece = this.#walk.add(module, variable, site);
    const around = declarationAround(module, site.node);
    // What the task itself calls is in the walk already, and other tasks' calls of it do not concern this one.
    const isOwn = (node: SyntaxNode) => this.#walk.pieces.some((one) => one !== piece && holds(one, module, node));
    if (!around || this.#done.has(site.node)) return piece;
    this.#done.add(site.node);
    const uses = [{ module, name: around.name }, ...(this.#imports.get(around.binding) ?? [])];
    const calls = uses.flatMap((use) =>
      atTopLevelName(use, use.module.callsOf(use.name)).map((call) => ({ ...use, call })),
    );
    if (isOwn(site.node)) {
      for (const { module: caller, call } of calls)
        if (!declarationAround(caller, call.node)) this.#walk.add(caller, variable, call);
      return piece;
    }
    for (const { module: caller, call } of calls) this.#addSite(caller, call, variable);
    const used = new UsedCode();
    used.include(variable, site.node, site.scopes);
    const isAwaited = /\bawait\b/.test(module.file.text.slice(site.node.start, site.node.end));
    if (isAwaited || (used.enclosed.size > 0 && calls.length === 0)) this.unseen.push({ module, name: variable });
    return piece;
  }
}

function isAsyncStore(variable: Variable): boolean {
  const made = typeof variable !== "string" && isNode(variable.node?.init) ? unwrap(variable.node.init) : undefined;
  return made?.type === "NewExpression" && (made.callee as SyntaxNode).name === "AsyncLocalStorage";
}

function entersStore({ node }: ScopedNode): boolean {
  const { property } = node.callee as SyntaxNode;
  return isNode(property) && (property.name === "run" || property.name === "enterWith");
}

/** Leaves out the places at which the name means a local variable. */
function atTopLevelName({ name }: Use, places: ScopedNode[]): ScopedNode[] {
  return places.filter(({ scopes }) => resolveName(name, scopes)?.scopes.length === 1);
}

function holds({ module: own, code }: Piece, module: Module, node: SyntaxNode): boolean {
  return own === module && code !== undefined && code.node.start <= node.start && node.end <= code.node.end;
}

/** The top-level function, class or variable in whose declaration a node lies. */
function declarationAround(module: Module, inner: SyntaxNode): { name: string; binding: Binding } | undefined {
  for (const [name, binding] of declaredIn(module.program as SyntaxNode) ?? []) {
    const { node } = binding;
    if (node && node.start <= inner.start && inner.end <= node.end) return { name, binding };
  }
  return undefined;
}
