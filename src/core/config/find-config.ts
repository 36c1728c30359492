import { existsSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../errors.ts";

const NAMES = ["ts", "mts", "cts", "js", "mjs", "cjs", "json", "toml"].map((ending) => `flowtape.config.${ending}`);

/** The config file in `directory`, if there is one. */
export function findConfig(directory: string): string | undefined {
  const found = NAMES.filter((name) => existsSync(join(directory, name)));
  if (found.length > 1) {
    throw new UsageError(
      "bad_config",
      `there are two configs, ${found.join(" and ")}`,
      "keep one, or choose with --config",
    );
  }
  return found[0] && join(directory, found[0]);
}
