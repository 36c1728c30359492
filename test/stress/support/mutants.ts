import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseSync, Visitor } from "oxc-parser";

const OPPOSITES = { "&&": "||", "||": "&&", "===": "!==", "!==": "===", "<": ">=", ">=": "<", ">": "<=", "<=": ">" };

/** Every way to plant one fault in `text`. Each gives the `line`, what was done, and the whole `text` with the fault. */
export function mutantsOfText(path, text) {
  const mutants = [];
  const of = (node) => text.slice(node.start, node.end);
  const replace = (node, fault, replacement) =>
    mutants.push({
      path,
      fault,
      line: text.slice(0, node.start).split("\n").length,
      text: text.slice(0, node.start) + replacement + text.slice(node.end),
    });
  // A condition that is forced takes one branch away. It is a finer fault than a negated one, which breaks both.
  const force = ({ test }) => {
    for (const value of ["true", "false"]) replace(test, `the condition is always ${value}`, value);
  };
  const oppose = (node) => {
    const opposite = OPPOSITES[node.operator];
    if (opposite)
      replace(node, `${node.operator} is ${opposite}`, `((${of(node.left)}) ${opposite} (${of(node.right)}))`);
  };
  new Visitor({
    IfStatement: force,
    ConditionalExpression: force,
    LogicalExpression: oppose,
    BinaryExpression: oppose,
    ExpressionStatement(node) {
      if (node.expression.callee?.type !== "Super") replace(node, "the statement is dropped", "{}");
    },
    ObjectExpression({ properties }) {
      for (const field of properties) replace(field, "the field is dropped", "...{}");
    },
  }).visit(parseSync(path, text).program);
  return mutants;
}

/** The mutants of every source file below `folder`, which is relative to `root`. */
export function mutantsOfFolder(root, folder) {
  return readdirSync(join(root, folder), { recursive: true })
    .filter((name) => name.endsWith(".ts"))
    .sort()
    .flatMap((name) => mutantsOfText(join(folder, name), readFileSync(join(root, folder, name), "utf8")));
}
