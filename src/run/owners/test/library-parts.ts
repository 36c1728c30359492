/** What a test runner's first module takes from the rest of flowtape, through `library.ts`. */

import { existsSync, readFileSync } from "node:fs";
import { extname } from "node:path";
import { serialize } from "node:v8";
import type * as Jiti from "jiti";
import type * as Toml from "smol-toml";
import { z } from "zod";
import type { Config } from "../../../core/config/config.ts";
import { type HttpConfig, httpConfigSchema } from "../../../core/config/http-config.ts";
import { writeAtomically } from "../../../core/fs/atomic-write.ts";
import { parseJson, readTypedFile } from "../../../core/fs/typed-file.ts";
import { writeCached } from "../../../core/load/cache-directory.ts";
import { providedModules } from "../../../core/load/load-module.ts";
import { onDemand } from "../../../core/load/on-demand.ts";
import { children, parseProgram, type SyntaxNode, unwrap } from "../../../fingerprint/code/syntax.ts";
import { checkOptions, runOptionsSchema } from "../../plan/options.ts";
import { loadSealedConfig } from "../../plan/sealed-config.ts";
import { knownConfigFile } from "./known-config.ts";
import { RUNNER_OPTIONS } from "./with-tape.ts";

export { FileRun } from "./file/file-run.ts";
export { loadSealedConfig };

const runnerOptionsSchema = z.strictObject({
  ...Object.fromEntries(RUNNER_OPTIONS.map((name) => [name, runOptionsSchema.shape[name]])),
  tapes: z.string().min(1).optional(),
  config: z.string().min(1).optional(),
});

export function checkOptionsOfRunner(options: object, of: string): void {
  checkOptions(runnerOptionsSchema, options, of);
}

/** Reads a config without waiting. A fault is ignored here: the test that reads the whole config reports it. */
export function httpConfigAt(path: string): HttpConfig | undefined {
  try {
    return httpConfigSchema.parse((read(path) as { http?: unknown }).http ?? {});
  } catch {
    return undefined;
  }
}

function read(path: string): unknown {
  if (extname(path) === ".json") return parseJson(readTypedFile(path, "the config"));
  if (extname(path) === ".toml") return onDemand<typeof Toml>("smol-toml")().parse(readTypedFile(path, "the config"));
  const options = { moduleCache: false, virtualModules: providedModules() };
  const exports = onDemand<typeof Jiti>("jiti")().createJiti(path, options)(path);
  return exports.default ?? exports;
}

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
