import { clip } from "../../core/text.ts";
import {
  children,
  isFunction,
  isNode,
  parseProgram,
  propertyName,
  type SyntaxNode,
  stringValue,
  unwrap,
} from "../../fingerprint/code/syntax.ts";

/** What a test file demands, read from its syntax. It is never run. */

export interface WrittenTest {
  /** `suite > title`. What stands outside any test is under its suite's name, or under `(file)`. */
  name: string;
  /** What keeps it, or other tests, from running or from failing: `skip`, `only` and the like, also on its suite. */
  marks: Set<string>;
  /** Its assertions, and the rows of its table. `form` is the same however the code is laid out. */
  checks: { form: string; shown: string }[];
}

export const TEST_FILE = /(\.(test|spec)|(^|\/)(tests?|__tests__)\/.*)\.[cm]?[jt]sx?$|\.snap$/;
const DECLARES = /^([xf]?(test|it|describe)|suite|context|specify)$/;
const MARK = /^(skip|skipIf|runIf|todo|only|fails|failing)$/;

/** Undefined when the text does not parse. */
export function readTests(path: string, text: string): WrittenTest[] | undefined {
  if (path.endsWith(".snap")) return snapshotsIn(text);
  // JavaScript is read as TypeScript too, since their trees differ and a test may move from one to the other.
  const program = parseProgram(path.replace(/\.[cm]?jsx?$/, ".tsx"), text);
  if (!program) return undefined;
  const file: WrittenTest = { name: "(file)", marks: new Set(), checks: [] };
  const tests = [file];
  const source = ({ start, end }: SyntaxNode) => clip(text.slice(start, end).replace(/\s+/g, " "), 120);
  const check = (node: SyntaxNode) => ({ form: formOf(node), shown: source(node) });

  const visit = (node: SyntaxNode, within: WrittenTest): void => {
    const { names, calls } = chainOf(node);
    const [root = "", member = ""] = names;
    const [title, ...rest] = (node.arguments ?? []) as SyntaxNode[];
    if (calls.length > 0 && (/^(expect|assert)/.test(root) || member === "assert" || names.includes("should"))) {
      within.checks.push(check(node));
      return;
    }
    // A subtest of `node:test` is declared as `t.test(…)`.
    const isSubtest = member === "test" && rest.some(isFunction);
    if (title && (DECLARES.test(root) || isSubtest) && (rest.length > 0 || names.includes("todo"))) {
      const own = stringValue(title) ?? source(title);
      const options = rest.flatMap((argument) => (argument.properties ?? []) as SyntaxNode[]);
      const marks = [
        ...names,
        ...(/^[xf]/.test(root) ? [root[0] === "x" ? "skip" : "only"] : []),
        ...options.flatMap((option) =>
          (option.value as SyntaxNode)?.value === false ? [] : (propertyName(option) ?? []),
        ),
      ];
      // The arguments of `each(…)` and `skipIf(…)` decide what runs.
      const rows = calls.slice(1).flatMap((call) => (call.arguments ?? [call.quasi]) as SyntaxNode[]);
      const owner = {
        name: within === file ? own : `${within.name} > ${own}`,
        marks: new Set([...within.marks, ...marks].filter((mark) => MARK.test(mark))),
        checks: rows
          .flatMap((row) => (unwrap(row).elements ?? [row]) as SyntaxNode[])
          .filter(isNode)
          .map(check),
      };
      tests.push(owner);
      for (const argument of rest) visit(argument, owner);
      return;
    }
    // As in `t.skip()`, `context.skip()` and `this.skip()`.
    if (calls.length === 1 && names.length === 2 && /^(skip|todo)$/.test(member)) within.marks.add(member);
    for (const [, child] of children(node)) visit(child, within);
  };
  visit(program, file);
  return tests.filter((test) => test !== file || test.checks.length > 0);
}

/** For `a.b(x).c(y)`: the names `a`, `b` and `c`, and the two calls, the outer one first. */
function chainOf(outermost: SyntaxNode): { names: string[]; calls: SyntaxNode[] } {
  const names: string[] = [];
  const calls: SyntaxNode[] = [];
  for (let node = outermost; ; ) {
    if (node.type === "MemberExpression") names.unshift(String((node.property as SyntaxNode).name));
    else if (node.type === "CallExpression" || node.type === "TaggedTemplateExpression") calls.push(node);
    else return { names: [node.type === "Identifier" ? String(node.name) : "", ...names], calls };
    node = unwrap((node.object ?? node.callee ?? node.tag) as SyntaxNode);
  }
}

function formOf(node: SyntaxNode): string {
  const layout = ["start", "end", "range", "raw"];
  return JSON.stringify(node, (key, value) => {
    if (layout.includes(key)) return undefined;
    return typeof value === "bigint" ? `${value}` : value;
  });
}

/** Each entry of a Jest or Vitest snapshot file counts as a test with one check. */
function snapshotsIn(text: string): WrittenTest[] {
  const entries = text
    .replaceAll("\r\n", "\n")
    .split(/^exports\[`/m)
    .slice(1);
  return entries.map((entry) => ({
    name: entry.slice(0, entry.indexOf("`]")),
    marks: new Set(),
    checks: [{ form: entry.trimEnd(), shown: "its snapshot" }],
  }));
}
