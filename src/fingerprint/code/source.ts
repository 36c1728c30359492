import { sha256 } from "../../core/hash.ts";
import type { Json } from "../../core/json.ts";
import { memoized } from "../../core/memo.ts";
import { canonicalJson } from "../values.ts";
import { declaredIn, type ScopedNode } from "./bindings.ts";
import { factsOf } from "./node-facts.ts";
import { parseFile } from "./parsed-file.ts";
import type { DeclarationSite, SourceFile } from "./source-files.ts";
import { argumentsOf, children, isNode, lineOf, propertyName, type SyntaxNode, syntaxForm, unwrap } from "./syntax.ts";
import { UsedCode, type UsedPart } from "./used-code.ts";

/** By name (`run`, `validators`, a helper's name, or `file`): the hash of each piece of code, and its text. */
export type SourcePieces = Map<string, SourcePiece>;

export interface SourcePiece {
  hash: string;
  text: string;
  /** Its syntax, from which version 1's hash is made. Absent where the text itself is hashed. */
  form?: Json;
}

const CODE_OPTIONS = new Set(["run", "validators", "retryOn"]);

/**
 * The code to hash for a kind: its `run` and validators, and the bindings of their file that they use. A whole file is
 * hashed when it only wraps the declaration, or when the declaration cannot be singled out in it.
 */
export function sourcePieces(kind: string, site: DeclarationSite): SourcePieces {
  const pieces: SourcePieces = new Map();
  for (const [index, { file, declaration }] of declaringFiles(kind, site).entries()) {
    if (declaration) return new Map([...pieces, ...piecesOf(declaration, file)]);
    pieces.set(index === 0 ? "(file)" : `(file ${index + 1})`, wholePiece(file));
  }
  return pieces;
}

/** The variables that a kind's code uses, and that get their values only as the program runs. See `UsedCode`. */
export function runTimeVariables(kind: string, { files }: DeclarationSite) {
  const naming = files.find((one) => declarationsOf(kind, one).length > 0);
  // If no file has the kind as a literal, the kind is computed, and the file that called `task` declares it.
  const [file, literal] = naming ? [naming, kind] : [files[0], undefined];
  // Among several candidate declarations the right one is unknown, so those of all count.
  const codes = file ? declarationsOf(literal, file).map((one) => codeOf(one, file)) : [];
  const all = (which: "enclosed" | "awaited") => codes.flatMap((code) => [...code[which]]);
  const parts = codes.flatMap(({ pieces }) => [...pieces.values()].flat());
  return { enclosed: all("enclosed"), awaited: all("awaited"), usesThis: parts.some((part) => factsOf(part).usesThis) };
}

/** The line on which a kind is declared, where its literal can be found. */
export function declarationLine(kind: string, file: SourceFile): number | undefined {
  const [first] = declarationsOf(kind, file);
  return first && lineOf(file.text, first.node);
}

/**
 * The files of a site, up to the one that declares the kind. That one has its `declaration`, if it can be singled out and
 * its code uses no parameter of a function around it. Any other file counts whole.
 */
export function declaringFiles(kind: string, site: DeclarationSite): { file: SourceFile; declaration?: ScopedNode }[] {
  const found = [];
  for (const file of site.files) {
    const [first, second] = declarationsOf(kind, file);
    const isSingledOut = first && !second && !codeOf(first, file).dependsOnParameter;
    found.push({ file, declaration: isSingledOut ? first : undefined });
    if (first) break;
  }
  return found;
}

/**
 * The calls in `file` that declare `kind`, or for undefined, a kind that is computed. Others with the same literal, such
 * as `log("review", row)`, are excluded by their callee and options.
 */
function declarationsOf(kind: string | undefined, file: SourceFile): ScopedNode[] {
  return (parseFile(file).callsByText.get(kind) ?? []).filter(({ node: call, scopes }) => {
    if (kind === undefined) return isOwnDeclarer(call, scopes);
    const names = children(unwrap(argumentsOf(call)[1] as SyntaxNode)).map(
      ([, property]) => propertyName(property) ?? "",
    );
    return /task$/i.test(calleeName(call, scopes)) || names.some((option) => CODE_OPTIONS.has(option));
  });
}

const wholePiece = memoized((file: SourceFile): SourcePiece => {
  const { program } = parseFile(file);
  return program ? pieceOf(syntaxForm(program), file.text) : { hash: sha256(file.text), text: file.text };
});

function pieceOf(form: Json, text: string): SourcePiece {
  return { hash: sha256(canonicalJson(form)), text, form };
}

function piecesOf(declaration: ScopedNode, file: SourceFile): [string, SourcePiece][] {
  return [...codeOf(declaration, file).pieces].map(([name, parts]) => {
    const text = parts.map(({ node }) => file.text.slice(node.start, node.end)).join("\n");
    return [name, { ...pieceOf(parts.map(withoutRelativePath), text), form: parts.map(({ form }) => form) }];
  });
}

/** Where a project's module lies does not count. The code that it holds is observed. */
function withoutRelativePath({ form, node: { type } }: UsedPart): Json {
  return type === "ImportDeclaration" && Array.isArray(form) && String(form[0]).startsWith(".") ? form.slice(1) : form;
}

const codeOf = memoized((declaration: ScopedNode, file: SourceFile) => {
  const code = new UsedCode();
  for (const [name, root] of rootsOf(declaration)) code.include(name, root);
  code.includeChanges(file);
  return code;
});

/** The parts of a declaration that are code, each with the name that a difference in it is shown by. */
export function rootsOf({ node: call, scopes }: ScopedNode): [string, ScopedNode][] {
  const root = (name: string, node: unknown): [string, ScopedNode] => [name, { node: node as SyntaxNode, scopes }];
  // The user's own wrapper around `task` may act on any option, so the whole call is hashed.
  if (!isOwnDeclarer(call, scopes)) return [root("(declaration)", call)];
  const [, second, ...more] = argumentsOf(call).map(unwrap);
  if (second?.type !== "ObjectExpression") return [second, ...more].map((options) => root("(options)", options));
  return (second.properties as SyntaxNode[]).flatMap((property) => {
    const name = propertyName(property);
    if (name === undefined) return [root("(options)", property)];
    return CODE_OPTIONS.has(name) ? [root(name, property.value)] : [];
  });
}

function isOwnDeclarer(call: SyntaxNode, scopes: SyntaxNode[]): boolean {
  return /^(task|agentTask)$/.test(calleeName(call, scopes));
}

/** The name of what is called, as its module exports it. */
function calleeName(call: SyntaxNode, scopes: SyntaxNode[]): string {
  const callee = unwrap(call.callee as SyntaxNode);
  const imported = declaredIn(scopes.at(-1) as SyntaxNode)?.get(String(callee.name))?.imported?.specifier.imported;
  return String(([callee.property, imported].find(isNode) ?? callee).name);
}
