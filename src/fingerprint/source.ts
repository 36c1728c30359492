import { basename } from "node:path";
import { sha256 } from "../core/hash.ts";
import type { Json } from "../core/json.ts";
import { declaredIn, freeNames, statementsChanging } from "./bindings.ts";
import type { DeclarationSite, SourceFile } from "./source-files.ts";
import {
  children,
  isNode,
  moduleName,
  parseProgram,
  propertyName,
  type SyntaxNode,
  stringValue,
  syntaxForm,
  unwrap,
} from "./syntax.ts";
import { canonicalJson } from "./values.ts";

/** By name (`run`, `validators`, a helper's name, or `file`): the hash of each piece of code, and its text. */
export type SourcePieces = Map<string, { hash: string; text: string }>;

/** A call whose first argument is a string, with the scopes around it, innermost first. */
interface Candidate {
  call: SyntaxNode;
  scopes: SyntaxNode[];
}

interface ParsedFile {
  program: SyntaxNode | undefined;
  calls: Map<string, Candidate[]>;
  wholeHash?: string;
}

const CODE_OPTIONS = new Set(["run", "validators", "retryOn"]);
const parsed = new WeakMap<SourceFile, ParsedFile>();

/**
 * The code behind a kind's `run` and validators, with the bindings of its file that they use. A file that passes the
 * declaration along counts whole, as does one in which the declaration cannot be singled out.
 */
export function sourcePieces(kind: string, site: DeclarationSite): SourcePieces {
  const pieces: SourcePieces = new Map();
  for (const [index, file] of site.files.entries()) {
    const candidates = declarationsOf(kind, file);
    const singled = candidates.length === 1 ? singleOut(candidates[0] as Candidate, file) : undefined;
    if (singled) return new Map([...pieces, ...singled]);
    pieces.set(index === 0 ? "(file)" : `(file ${index + 1})`, { hash: wholeHash(file), text: file.text });
    if (candidates.length > 0) break;
  }
  return pieces;
}

/** The line on which a kind is declared, where its literal can be found. */
export function declarationLine(kind: string, file: SourceFile): number | undefined {
  const [first] = declarationsOf(kind, file);
  return first && file.text.slice(0, first.call.start).split("\n").length;
}

function parse(file: SourceFile): ParsedFile {
  let result = parsed.get(file);
  if (result) return result;
  const calls = new Map<string, Candidate[]>();
  const visit = (node: SyntaxNode, outer: SyntaxNode[]): void => {
    const [first, second] = node.type === "CallExpression" ? (node.arguments as SyntaxNode[]) : [];
    const literal = first && second && stringValue(first);
    if (literal !== undefined) calls.set(literal, [...(calls.get(literal) ?? []), { call: node, scopes: outer }]);
    const scopes = declaredIn(node) ? [node, ...outer] : outer;
    for (const [, child] of children(node)) visit(child, scopes);
  };
  const program = parseProgram(basename(file.path), file.text);
  if (program) visit(program, []);
  result = { program, calls };
  parsed.set(file, result);
  return result;
}

/** A kind's literal also shows up in calls such as `log("review", row)`, which are told apart by callee and options. */
function declarationsOf(kind: string, file: SourceFile): Candidate[] {
  const calls = parse(file).calls.get(kind) ?? [];
  return calls.filter(({ call, scopes }) => {
    const options = unwrap((call.arguments as SyntaxNode[])[1] as SyntaxNode);
    const names = [...children(options)].map(([, property]) => propertyName(property) ?? "");
    return /task$/i.test(calleeName(call, scopes)) || names.some((option) => CODE_OPTIONS.has(option));
  });
}

function wholeHash(file: SourceFile): string {
  const entry = parse(file);
  entry.wholeHash ??= sha256(entry.program ? canonicalJson(syntaxForm(entry.program)) : file.text);
  return entry.wholeHash;
}

function singleOut({ call, scopes }: Candidate, file: SourceFile): SourcePieces | undefined {
  const found = new Map<string, { forms: Json[]; texts: string[] }>();
  const visited = new Set<unknown>();
  let dependsOnParameter = false;

  const note = (name: string, form: Json, node: SyntaxNode) => {
    const piece = found.get(name) ?? { forms: [], texts: [] };
    piece.forms.push(form);
    piece.texts.push(file.text.slice(node.start, node.end));
    found.set(name, piece);
  };
  const include = (name: string, node: SyntaxNode, within: SyntaxNode[]): void => {
    note(name, syntaxForm(node), node);
    for (const used of [...freeNames(node)].sort()) {
      const depth = within.findIndex((scope) => declaredIn(scope)?.has(used));
      const scope = within[depth];
      const binding = scope && declaredIn(scope)?.get(used);
      if (!scope || !binding || visited.has(binding)) continue;
      visited.add(binding);
      const { node: declaration, specifier } = binding;
      if (!declaration) dependsOnParameter = true;
      else if (specifier) note(used, [moduleName(declaration), syntaxForm(specifier)], declaration);
      else {
        for (const part of [declaration, ...statementsChanging(scope, used)]) include(used, part, within.slice(depth));
      }
    }
  };

  const [, second, ...more] = (call.arguments as SyntaxNode[]).map(unwrap);
  const properties = second?.type === "ObjectExpression" ? (second.properties as SyntaxNode[]) : undefined;
  // A wrapper of the user's own may turn any option into behaviour.
  if (!/^(task|agentTask)$/.test(calleeName(call, scopes))) include("(declaration)", call, scopes);
  else if (!properties) for (const options of [second as SyntaxNode, ...more]) include("(options)", options, scopes);
  else {
    for (const property of properties) {
      const name = propertyName(property);
      if (name === undefined) include("(options)", property, scopes);
      else if (CODE_OPTIONS.has(name)) include(name, property.value as SyntaxNode, scopes);
    }
  }
  if (dependsOnParameter) return undefined;
  return new Map(
    [...found].map(([name, { forms, texts }]) => [
      name,
      { hash: sha256(canonicalJson(forms)), text: texts.join("\n") },
    ]),
  );
}

/** The name of what is called, as its module exports it. */
function calleeName(call: SyntaxNode, scopes: SyntaxNode[]): string {
  const callee = unwrap(call.callee as SyntaxNode);
  const imported = declaredIn(scopes.at(-1) as SyntaxNode)?.get(String(callee.name))?.specifier?.imported;
  return String(([callee.property, imported].find(isNode) ?? callee).name);
}
