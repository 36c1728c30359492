import { type Binding, NAMESPACE, type Reference, resolveName, type ScopedNode } from "../code/bindings.ts";
import { changesArgument, reads, rootOf, statementsChanging } from "../code/mutations.ts";
import { factsOf, type NodeFacts } from "../code/node-facts.ts";
import { placesThat } from "../code/parsed-file.ts";
import { argumentsOf, children, declaredValue, isFunction, nameOf, type SyntaxNode, sourceOf } from "../code/syntax.ts";
import type { Module } from "./module.ts";
import type { Imported, ModuleGraph } from "./module-graph.ts";

/** A declaration, a statement or a whole file that a task's code reaches. */
export interface Piece {
  /** Its position in the walk, which does not depend on the file that it is in. */
  index: number;
  module: Module;
  name: string;
  /** Absent for a whole file. */
  code?: ScopedNode;
  facts?: NodeFacts;
  /** What its names stand for: other pieces, and exports of packages as `package#name`. */
  uses: (Piece | string)[];
}

/** The source text of a piece. */
export function textOf({ module, code }: Piece): string {
  return module.file.text.slice(code?.node.start, code?.node.end);
}

/** A top-level variable of the project, or an export of a package as `package#name`. */
export type Variable = Binding | string;
/** What an export stands for: a variable, an expression, a whole file, or an export of a package. */
type Target = { module: Module; variable?: Reference; node?: SyntaxNode } | string;

/** Follows code through variables and imports, and collects every piece that it reaches. */
export class CodeWalk {
  readonly pieces: Piece[] = [];
  /** The modules of those pieces, and the modules that these import for their effects. */
  readonly modules = new Set<Module>();
  /** The variables whose values the pieces read. A change to one of them, anywhere, concerns the task. */
  readonly read = new Map<Variable, { module: Module; name: string } | undefined>();
  readonly blindSpots = new Set<string>();
  /** The modules with an import that the pieces use, and that leads to no file which can be found from the source. */
  readonly unresolved = new Set<Module>();
  readonly #graph: ModuleGraph;
  readonly #declaring: ReadonlySet<Module>;
  readonly #isIgnored: (module: Module) => boolean;
  readonly #known = new Map<SyntaxNode | Module, Piece>();
  #followed = 0;

  /** The `declaring` modules hold the flow too, so their top-level statements count only where they change a variable. */
  constructor(graph: ModuleGraph, declaring: readonly Module[], isIgnored: (module: Module) => boolean) {
    this.#graph = graph;
    this.#declaring = new Set(declaring);
    this.#isIgnored = isIgnored;
  }

  /** Adds a piece, unless it is known. With no `code`, it is the module's whole file, as text. */
  add(module: Module, name: string, code?: ScopedNode): Piece {
    let piece = this.#known.get(code?.node ?? module);
    if (piece) return piece;
    piece = { index: this.pieces.length, module, name, code, facts: code && factsOf(code), uses: [] };
    this.#known.set(code?.node ?? module, piece);
    this.pieces.push(piece);
    this.#enter(module);
    return piece;
  }

  /** Adds all of a module's code. */
  addModule(module: Module): void {
    if (!module.program) this.add(module, "(file)");
    for (const [, statement] of module.program ? children(module.program) : [])
      if (sourceOf(statement) === undefined) this.add(module, "(file)", module.atTopLevel(statement));
  }

  /** Follows the pieces that were added since the last call, and those that they lead to. False if there were none. */
  follow(): boolean {
    const start = this.#followed;
    while (this.#followed < this.pieces.length) this.#follow(this.pieces[this.#followed++] as Piece);
    return this.#followed > start;
  }

  /** The variables that a binding of `module` stands for: itself, or what it imports. */
  variablesOf(module: Module, binding: Binding): Variable[] {
    if (!binding.imported) return [binding];
    return this.#importedBy(module, binding).flatMap((target): Variable | [] =>
      typeof target === "string" ? target : (target.variable?.binding ?? []),
    );
  }

  /** Whether a call gives the variable `name` to one of the project's functions, which changes it. */
  changesByCall(module: Module, { node, scopes }: ScopedNode, name: string): boolean {
    const variable = resolveName(nameOf(node.callee), scopes);
    const position = argumentsOf(node).findIndex((argument) => rootOf(argument) === name);
    const callees: Target[] = [...this.#importedBy(module, variable.binding), { module, variable }];
    return callees.some((callee) => {
      if (typeof callee === "string") return false;
      const declared = callee.node ?? callee.variable?.binding?.node;
      return declared !== undefined && changesArgument(callee.module.program as SyntaxNode, declared, position);
    });
  }

  #importedBy(module: Module, { imported }: Binding = {}): Target[] {
    return imported ? this.#targets(this.#graph.resolve(imported.from, module), imported.name) : [];
  }

  #resolve(specifier: string, importer: Module): Imported | undefined {
    const imported = this.#graph.resolve(specifier, importer);
    if (imported === undefined) this.unresolved.add(importer);
    return imported;
  }

  #enter(module: Module): void {
    if (this.modules.has(module) || this.#isIgnored(module)) return;
    this.modules.add(module);
    if (!this.#declaring.has(module))
      for (const node of module.effects) this.add(module, "(top level)", module.atTopLevel(node));
    for (const from of module.importedForEffect) {
      const imported = this.#resolve(from, module);
      if (typeof imported === "object" && !this.#isIgnored(imported)) this.addModule(imported);
    }
  }

  #follow(piece: Piece): void {
    const { code, facts, module } = piece;
    if (!code || !facts) return;
    for (const reference of facts.references) {
      const { name, binding } = reference;
      if (name === "eval" && !binding) this.blindSpots.add("uses eval");
      if (binding?.imported) {
        const { from, name: exported } = binding.imported;
        this.#useImport(piece, from, exported === NAMESPACE ? [...(facts.members.get(name) ?? [])].sort() : [exported]);
      } else this.#useVariable(piece, module, reference, () => reads(code.node, name));
    }
    for (const { from, isComputed, names } of facts.loads) {
      if (!isComputed) this.#useImport(piece, from, names);
      else if (!from.startsWith(".")) this.unresolved.add(module);
      else
        for (const found of this.#graph.startingWith(from, module)) this.#use(piece, this.#targets(found, NAMESPACE));
    }
  }

  #useImport(piece: Piece, from: string, names: string[]): void {
    const imported = this.#resolve(from, piece.module);
    if (typeof imported === "object") this.#enter(imported);
    for (const name of names) this.#use(piece, this.#targets(imported, name));
  }

  #use(piece: Piece, targets: Target[]): void {
    for (const target of targets) {
      if (typeof target === "string") {
        piece.uses.push(target);
        this.read.set(target, undefined);
        continue;
      }
      const { module, variable, node } = target;
      if (variable) this.#useVariable(piece, module, variable);
      else if (node) piece.uses.push(this.add(module, "(export)", module.atTopLevel(node)));
      else piece.uses.push(this.add(module, "(file)"));
    }
  }

  #useVariable(piece: Piece, module: Module, { name, binding, scopes }: Reference, isRead = () => true): void {
    if (!binding?.node) return;
    const isNew = !this.#known.has(binding.node);
    piece.uses.push(this.add(module, name, { node: binding.node, scopes }));
    if (isFixed(binding.node) && placesThat("changes", name, module.file).length === 0) return;
    if (scopes[0] === module.program && isRead()) this.read.set(binding, { module, name });
    if (isNew) for (const change of statementsChanging(name, scopes)) this.add(module, name, change);
  }

  /** Where an export really is, past any re-exports. */
  #targets(module: Imported | undefined, name: string, seen = new Set<string>()): Target[] {
    if (typeof module !== "object") return module === undefined ? [] : [`${module}#${name}`];
    const visit = `${module.file.path}#${name}`;
    if (this.#isIgnored(module) || seen.has(visit)) return [];
    if (!module.program) return [{ module }];
    seen.add(visit);
    const from = (specifier: string, wanted: string) => this.#targets(this.#resolve(specifier, module), wanted, seen);
    const exported = module.exports.get(name);
    // A default import of a CommonJS module is all of its exports.
    if (name === NAMESPACE || (name === "default" && !exported)) {
      const own = [...module.exports.keys()].sort().flatMap((one) => this.#targets(module, one, seen));
      return [...own, ...module.reexported.flatMap((specifier) => from(specifier, NAMESPACE))];
    }
    if (!exported) return module.reexported.flatMap((specifier) => from(specifier, name));
    if ("from" in exported) return from(exported.from, exported.name);
    if ("node" in exported) return [{ module, node: exported.node }];
    const variable = resolveName(exported.local, [module.program]);
    const imported = variable.binding?.imported;
    return imported ? from(imported.from, imported.name) : [{ module, variable }];
  }
}

/** A function, a string or a number, which no call can fill in. */
function isFixed(declaration: SyntaxNode): boolean {
  const value = declaredValue(declaration);
  return isFunction(value) || value.type.endsWith("Literal");
}
