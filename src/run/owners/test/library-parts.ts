/** What a test runner's first module takes from the rest of flowtape, through `library.ts`. */

import { extname } from "node:path";
import type * as Jiti from "jiti";
import type * as Toml from "smol-toml";
import { z } from "zod";
import type { HttpConfig } from "../../../core/config/http-config.ts";
import { httpConfigSchema } from "../../../core/config/http-config.ts";
import { parseJson, readTypedFile } from "../../../core/fs/typed-file.ts";
import { providedModules } from "../../../core/load/load-module.ts";
import { onDemand } from "../../../core/load/on-demand.ts";
import { checkOptions, runOptionsSchema } from "../../plan/options.ts";
import { RUNNER_OPTIONS } from "./with-tape.ts";

export { loadSealedConfig } from "../../plan/sealed-config.ts";
export { FileRun } from "./file/file-run.ts";
export { loadAndKeepConfig } from "./plain-config.ts";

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
