import { shownPath } from "../../core/fs/paths.ts";
import { children, isFunction, isNode, propertyName, type SyntaxNode, unwrap } from "../../fingerprint/code/syntax.ts";
import { importedBy, modulesFrom, type ParsedModule } from "./modules.ts";
import type { CheckContext } from "./subject.ts";

const VALIDATOR_NAME = /^(validat|gate(?![a-z]))|(Validator|Gate)$/;
const VALIDATOR_FILE = /(^|[/.-])(validators?|gates?)[/.]/;

/**
 * Warns of a validator that is written at the top level of the flow's modules, and that none of them refers to: its
 * author believes that it checks something. Nothing declares a validator, so one is known by its form or its name.
 */
export function checkUnusedValidators(entry: string, { faults, project }: CheckContext): void {
  const modules = modulesFrom([entry]);
  const [flowFile] = modules.keys();
  const { mentions, usedWhole } = usesIn(modules);
  for (const [file, { text, statements }] of modules) {
    const shown = shownPath(file, project.root);
    for (const statement of statements) {
      const isExported = statement.type === "ExportNamedDeclaration" && isNode(statement.declaration);
      if (isExported && usedWhole.has(file)) continue;
      const declaration = isExported ? (statement.declaration as SyntaxNode) : statement;
      for (const declared of (declaration.declarations ?? [declaration]) as SyntaxNode[]) {
        const name = (declared.id as SyntaxNode | undefined)?.name;
        // The one mention is the declaration itself.
        if (typeof name !== "string" || mentions.get(name) !== 1) continue;
        const value = isNode(declared.init) ? unwrap(declared.init) : declared;
        // What the flow's own file exports may be another flow, whatever its name.
        const isNamed = !(isExported && file === flowFile) && (VALIDATOR_NAME.test(name) || VALIDATOR_FILE.test(shown));
        if (!(isFunction(value) ? isNamed || choosesObjections(value) : isCommand(value))) continue;
        const cause = `${name} looks like a validator, and no task of this flow uses it\n  add it to a task's validators, or remove it`;
        faults.warning("unused_validator", cause, {
          at: `${shown}:${text.slice(0, declared.start).split("\n").length}`,
        });
      }
    }
  }
}

/** How often each name occurs outside imports and exports, and the modules that are imported as one object. */
function usesIn(modules: Map<string, ParsedModule>) {
  const mentions = new Map<unknown, number>();
  const usedWhole = new Set<string | undefined>();
  const mention = (name: unknown) => mentions.set(name, (mentions.get(name) ?? 0) + 1);
  const visit = (node: SyntaxNode): void => {
    if (node.type === "Identifier") mention(node.name);
    else if (/^(Import|Export)Specifier$/.test(node.type)) {
      // Under another name it cannot be followed, so it counts as used.
      const names = [node.local, node.imported ?? node.exported].map((one) => (one as SyntaxNode).name);
      if (names[0] !== names[1]) names.forEach(mention);
    } else for (const [, child] of children(node)) visit(child);
  };
  for (const [file, { statements }] of modules) {
    for (const statement of statements) {
      visit(statement);
      const specifiers = (statement.specifiers ?? []) as SyntaxNode[];
      if (
        statement.type === "ExportAllDeclaration" ||
        specifiers.some(({ type }) => type === "ImportNamespaceSpecifier")
      )
        usedWhole.add(importedBy(statement, file));
    }
  }
  return { mentions, usedWhole };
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
