import { existsSync, readFileSync } from "node:fs";
import { serialize } from "node:v8";
import type { Config } from "../../../core/config/config.ts";
import { writeAtomically } from "../../../core/fs/atomic-write.ts";
import { writeCached } from "../../../core/load/cache-directory.ts";
import { children, parseProgram, type SyntaxNode, unwrap } from "../../../fingerprint/code/syntax.ts";
import { loadSealedConfig } from "../../plan/sealed-config.ts";
import { knownConfigFile } from "./known-config.ts";

/** Loads the config for a replay, and keeps it for `knownConfig` if its text alone decides it. */
export async function loadAndKeepConfig(path: string): Promise<Config> {
  const file = knownConfigFile(path);
  const config = await loadSealedConfig(path);
  if (file !== undefined && !existsSync(file) && isPlainData(path) && knownConfigFile(path) === file)
    writeCached(file, () => writeAtomically(file, serialize(config), { durable: false }));
  return config;
}

function isPlainData(path: string): boolean {
  if (/\.(json|toml)$/i.test(path)) return true;
  const program = parseProgram(path, readFileSync(path, "utf8"));
  return program !== undefined && children(program).every(([, statement]) => isPlainStatement(statement));
}

function isPlainStatement(statement: SyntaxNode): boolean {
  if (statement.type === "ExportDefaultDeclaration") return isLiteral(statement.declaration as SyntaxNode);
  if (statement.type !== "ImportDeclaration" || (statement.source as SyntaxNode).value !== "flowtape") return false;
  const isHarmless = ({ importKind, imported }: SyntaxNode) =>
    importKind === "type" || (imported as SyntaxNode | undefined)?.name === "defineConfig";
  return (statement.specifiers as SyntaxNode[]).every(isHarmless);
}

function isLiteral(wrapped: SyntaxNode | null): boolean {
  const node = wrapped && unwrap(wrapped);
  if (node?.type === "ArrayExpression") return (node.elements as SyntaxNode[]).every(isLiteral);
  if (node?.type === "ObjectExpression") return (node.properties as SyntaxNode[]).every(isLiteral);
  if (node?.type === "Property") return !node.computed && isLiteral(node.value as SyntaxNode);
  if (node?.type !== "CallExpression") return node?.type === "Literal";
  return (node.callee as SyntaxNode).name === "defineConfig" && (node.arguments as SyntaxNode[]).every(isLiteral);
}
