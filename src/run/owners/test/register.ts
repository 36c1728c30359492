/**
 * `node --import flowtape/register`: puts interception in place before any client takes hold of `fetch`. In a replay it
 * also seals the whole process, so that a client can be made without a key and code outside `withTape` cannot spend.
 */
import { extname } from "node:path";
import type * as Jiti from "jiti";
import type * as Toml from "smol-toml";
import * as api from "../../../api.ts";
import { type HttpConfig, httpConfigSchema } from "../../../core/config/http-config.ts";
import { findConfig } from "../../../core/config/load-config.ts";
import { messageOf } from "../../../core/errors.ts";
import { parseJson, readTypedFile } from "../../../core/fs/typed-file.ts";
import { onDemand } from "../../../core/load/on-demand.ts";
import { printable } from "../../../core/text.ts";
import { intercept } from "../../../http/intercept/intercept.ts";
import { seal, whileSealed } from "../../../http/seal/seal.ts";
import { modeFromEnvironment } from "./with-tape.ts";

try {
  const mode = modeFromEnvironment();
  const config = mode === "replay" ? findConfig(process.cwd()) : undefined;
  intercept();
  if (mode === "replay") {
    let http: HttpConfig | undefined;
    // The work is synchronous, so it has ended by the next line.
    void whileSealed(async () => {
      http = httpConfig(config);
    });
    seal(http);
  }
} catch (error) {
  process.stderr.write(`flowtape: ${printable(messageOf(error))}\n`);
  process.exit(2);
}

/** The config is read synchronously, so that `--require` works too. `withTape` reads the whole config, and reports its faults. */
function httpConfig(path: string | undefined): HttpConfig | undefined {
  try {
    return path === undefined ? undefined : httpConfigSchema.parse((read(path) as { http?: unknown }).http ?? {});
  } catch {
    return undefined;
  }
}

function read(path: string): unknown {
  if (extname(path) === ".json") return parseJson(readTypedFile(path, "the config"));
  if (extname(path) === ".toml") return onDemand<typeof Toml>("smol-toml")().parse(readTypedFile(path, "the config"));
  const options = { moduleCache: false, virtualModules: { flowtape: api } };
  const exports = onDemand<typeof Jiti>("jiti")().createJiti(path, options)(path);
  return exports.default ?? exports;
}
