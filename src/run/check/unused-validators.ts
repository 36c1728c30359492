import { shownPath } from "../../core/fs/paths.ts";
import { NAMESPACE, type ScopedNode, walk } from "../../fingerprint/code/bindings.ts";
import {
  declaredValue,
  isFunction,
  lineOf,
  nameOf,
  propertyName,
  type SyntaxNode,
} from "../../fingerprint/code/syntax.ts";
import type { Module } from "../../fingerprint/observed/module.ts";
import type { ModuleGraph } from "../../fingerprint/observed/module-graph.ts";
import type { CheckContext } from "./subject.ts";

const VALIDATOR_NAME = /^(validat|gate(?![a-z]))|(Validator|Gate)$/;
const VALIDATOR_FILE = /(^|[/.-])(validators?|gates?)[/.]/;

/**
 * Warns of a validator that is written at the top level of the flow's modules, and that none of them refers to: its
 * author believes that it checks something. Nothing declares a validator, so one is known by its form or its name.
 */
export function checkUnusedValidators(modules: Module[], graph: ModuleGraph, { faults, project }: CheckContext): void {
  const mentions = mentionsIn(modules);
  const usedWhole = modules.flatMap((module) => importedWhole(module).map((from) => graph.resolve(from, module)));
  for (const module of modules) {
    const shown = shownPath(module.file.path, project.root);
    for (const [name, { node, imported }] of module.bindings) {
      const isExported = module.exports.has(name);
      // The one mention is the declaration itself.
      if (!node || imported || mentions.get(name) !== 1 || (isExported && usedWhole.includes(module))) continue;
      const value = declaredValue(node);
      // What the flow's own file exports may be another flow, whatever its name.
      const isNamed =
        !(isExported && module === modules[0]) && (VALIDATOR_NAME.test(name) || VALIDATOR_FILE.test(shown));
      if (!(isFunction(value) ? isNamed || choosesObjections(value) : isCommand(value))) continue;
      const cause = `${name} looks like a validator, and no task of this flow uses it\n  add it to a task's validators, or remove it`;
      faults.warning("unused_validator", cause, { at: `${shown}:${lineOf(module.file.text, node)}` });
    }
  }
}

/** How often each name occurs outside imports and exports. */
function mentionsIn(modules: Module[]): Map<unknown, number> {
  const mentions = new Map<unknown, number>();
  const mention = (name: unknown) => mentions.set(name, (mentions.get(name) ?? 0) + 1);
  const visit = ({ node }: ScopedNode): boolean => {
    if (node.type === "Identifier") mention(node.name);
    // A default export is imported under any name.
    if (node.type === "ExportDefaultDeclaration") mention(((node.declaration as SyntaxNode).id as SyntaxNode)?.name);
    if (!/^(Import|Export)Specifier$/.test(node.type)) return true;
    // Under another name it cannot be followed, so it counts as used.
    const names = [node.local, node.imported ?? node.exported].map(nameOf);
    if (names[0] !== names[1]) names.forEach(mention);
    return false;
  };
  for (const { program } of modules) if (program) walk({ node: program, scopes: [] }, visit);
  return mentions;
}

/** The modules that it imports or exports as one object. */
function importedWhole({ bindings, exports, reexported }: Module): string[] {
  const named = [...[...bindings.values()].map(({ imported }) => imported), ...exports.values()];
  return [...reexported, ...named.flatMap((one) => (one && "from" in one && one.name === NAMESPACE ? one.from : []))];
}

/** Whether a function ends in a choice between no objection and a text, as in `isRight ? [] : ["wrong"]`. */
function choosesObjections({ body }: SyntaxNode): boolean {
  const { body: statements } = body as SyntaxNode;
  const result = Array.isArray(statements) ? statements.at(-1)?.argument : body;
  if (result?.type !== "ConditionalExpression") return false;
  const lists: (SyntaxNode[] | undefined)[] = [result.consequent.elements, result.alternate.elements];
  const isText = (item?: SyntaxNode) => item?.type === "TemplateLiteral" || typeof item?.value === "string";
  return lists.some((list) => list?.length === 0) && lists.some((list) => isText(list?.[0]));
}

/** Whether a value is written as `{ command: […] }`. */
function isCommand({ properties }: SyntaxNode): boolean {
  const [only, ...others] = (properties ?? []) as SyntaxNode[];
  return (
    only !== undefined &&
    others.length === 0 &&
    propertyName(only) === "command" &&
    (only.value as SyntaxNode).type === "ArrayExpression"
  );
}
