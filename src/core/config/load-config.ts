import { extname } from "node:path";
import { messageOf, UsageError } from "../errors.ts";
import { shownPath } from "../fs/paths.ts";
import { parseJson, readTypedFile } from "../fs/typed-file.ts";
import { isObject } from "../json.ts";
import { loadModule } from "../load/load-module.ts";
import { indent } from "../text.ts";
import { type Config, checkConfig } from "./config.ts";

export async function loadConfig(path: string | undefined): Promise<Config> {
  return path === undefined ? {} : checkConfig(await readConfig(path), shownPath(path));
}

/** A config file's content, not yet checked. */
export async function readConfig(path: string): Promise<unknown> {
  const ending = extname(path).toLowerCase();
  if (ending !== ".json" && ending !== ".toml") {
    const exports = await loadModule(path, "the config");
    if ("default" in exports) return exports.default;
    if (!exports.__esModule && !(Symbol.toStringTag in exports)) return exports;
    throw new UsageError("bad_config", `${shownPath(path)} has no default export`, "write: export default { … }");
  }
  const text = readTypedFile(path, "the config", shownPath(path));
  try {
    const value = ending === ".json" ? parseJson(text) : (await import("smol-toml")).parse(text);
    if (isObject(value)) delete value.$schema;
    return value;
  } catch (error) {
    const cause = indent(messageOf(error).trim());
    throw new UsageError(
      "bad_config",
      `cannot read the config ${shownPath(path)}\n${cause}`,
      "correct it, then run again",
    );
  }
}
