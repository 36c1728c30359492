import { statSync } from "node:fs";
import { basename, extname } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { sha256 } from "../../core/hash.ts";
import { getOrInsert, memoized } from "../../core/memo.ts";
import { canonicalJson } from "../values.ts";
import { patternNames, type ScopedNode, walk } from "./bindings.ts";
import { changedBy, rootOf } from "./mutations.ts";
import { readCode, type SourceFile } from "./source-files.ts";
import { argumentsOf, parseProgram, type SyntaxNode, stringValue, syntaxForm } from "./syntax.ts";

/**
 * How a place uses a variable: it `changes` it by assigning or filling in, it `calls` it as in `configure(…)` or
 * `settings.load(…)`, or it `passes` it, or a part of it, to a named function.
 */
export type Use = "changes" | "calls" | "passes";

/** Each version of a file is parsed once in a process. `program` is undefined if it does not parse. */
export const parseFile = memoized((file: SourceFile) => {
  const program = parseProgram(basename(file.path), file.text);
  /** The calls with several arguments, by the string that is their first. Undefined stands for any other value. */
  const callsByText = new Map<string | undefined, ScopedNode[]>();
  const places: Record<Use, Map<string, ScopedNode[]>> = { changes: new Map(), calls: new Map(), passes: new Map() };
  const visit = (place: ScopedNode) => {
    const note = (use: Use, names: string[]) => {
      for (const name of names) getOrInsert(places[use], name, () => []).push(place);
    };
    note("changes", changedBy(place.node));
    if (place.node.type !== "CallExpression") return;
    const callee = place.node.callee as SyntaxNode;
    const passed = callee.type === "Identifier" ? argumentsOf(place.node) : [];
    const [first, second] = argumentsOf(place.node);
    if (first && second) getOrInsert(callsByText, stringValue(first), () => []).push(place);
    note("calls", patternNames(callee));
    note(
      "passes",
      passed.flatMap((argument) => rootOf(argument) ?? []),
    );
  };
  if (program) walk({ node: program, scopes: [] }, visit);
  return { program, callsByText, places };
});

export function placesThat(use: Use, name: string, file: SourceFile): ScopedNode[] {
  return parseFile(file).places[use].get(name) ?? [];
}

/** A declaration file is left out: it holds only types, so its syntax form is always empty. */
const CODE_FILE = /(?<!\.d)\.([cm]?[jt]s|[jt]sx)$/;
const LARGEST_PARSED = 1024 * 1024;

const hashes = new Map<string, string>();

/**
 * The hash by which a file counts in `sources`. JavaScript and TypeScript count by their syntax, so that a formatter
 * changes nothing. Any other file, and code that is too large or does not parse, counts by `contentHash`.
 */
export function sourceFileHash(path: string, contentHash: string): string {
  if (!CODE_FILE.test(path)) return contentHash;
  return getOrInsert(hashes, contentHash + extname(path), () => orNothing(() => syntaxHash(path)) ?? contentHash);
}

function syntaxHash(path: string): string | undefined {
  if (statSync(path).size > LARGEST_PARSED) return undefined;
  const program = parseProgram(basename(path), readCode(path));
  return program && sha256(canonicalJson(syntaxForm(program)));
}
