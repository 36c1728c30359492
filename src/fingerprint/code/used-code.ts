import type { Json } from "../../core/json.ts";
import { getOrInsert } from "../../core/memo.ts";
import { type Binding, resolveName, type ScopedNode } from "./bindings.ts";
import { reads, statementsChanging } from "./mutations.ts";
import { factsOf } from "./node-facts.ts";
import { placesThat } from "./parsed-file.ts";
import type { SourceFile } from "./source-files.ts";
import { contains, isFunction, moduleName, type SyntaxNode, syntaxForm } from "./syntax.ts";

export interface UsedPart extends ScopedNode {
  form: Json;
}

/**
 * Gathers the code that a fingerprint holds: pieces of the declaring file, with the bindings of that file that they use.
 * What lies behind its imports is found by `CodeWalk`.
 */
export class UsedCode {
  readonly pieces = new Map<string, UsedPart[]>();
  /** Variables of enclosing functions whose values the source does not show: parameters, and awaited results. */
  readonly enclosed = new Set<string>();
  /** Those of them that hold an awaited result. */
  readonly awaited = new Set<string>();
  dependsOnParameter = false;
  readonly #used = new Map<Binding, string>();
  readonly #included: SyntaxNode[] = [];

  include(name: string, code: ScopedNode): void {
    this.#note(name, code);
    this.#included.push(code.node);
    for (const { name: used, binding, scopes } of factsOf(code).references) {
      if (!binding || this.#used.has(binding)) continue;
      this.#used.set(binding, used);
      const { node, imported } = binding;
      if (!node) {
        this.dependsOnParameter = true;
        this.enclosed.add(used);
      } else if (imported) this.#note(used, { node, scopes }, [moduleName(node), syntaxForm(imported.specifier)]);
      else {
        const parts = [{ node, scopes }, ...statementsChanging(used, scopes)];
        const isAwaited = parts.some((part) => factsOf(part).awaitsAtOnce);
        if (scopes.some(isFunction) && (scopes[0]?.type === "ForStatement" || isAwaited)) this.enclosed.add(used);
        if (this.enclosed.has(used) && isAwaited) this.awaited.add(used);
        for (const part of parts) this.include(used, part);
      }
    }
  }

  /** Adds the places elsewhere in the file, such as the flow's body, that change a variable which the code reads. */
  includeChanges(file: SourceFile): void {
    // `include` adds to `#used` during this loop, and the loop visits those entries too.
    for (const [binding, name] of this.#used) {
      const isRead = () => this.#included.some((node) => node !== binding.node && reads(node, name));
      for (const change of binding.imported ? [] : placesThat("changes", name, file)) {
        const isIncluded = this.#included.some((included) => contains(included, change.node));
        if (isIncluded || resolveName(name, change.scopes).binding !== binding || !isRead()) continue;
        const source = new UsedCode();
        source.include(name, change);
        // The value that such a statement gives is known only as the flow runs.
        if (factsOf(change).awaitsAtOnce || source.enclosed.size > 0) this.#note(name, change);
        else this.include(name, change);
      }
    }
  }

  #note(name: string, code: ScopedNode, form = syntaxForm(code.node)): void {
    getOrInsert(this.pieces, name, () => []).push({ ...code, form });
  }
}
