import { readFileSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { isScript, pathWithin, toPosix } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { isSecretVariable } from "../../core/redact/names.ts";
import { tapedUrl } from "../hosts.ts";

/**
 * A digest of the server that this process would start: its arguments, the scripts among them, and the `variables` that
 * it was given. It leaves out what differs between machines: secrets, directories, loopback ports and line ends.
 */
export function serverIdentity([program = "", ...args]: readonly string[], variables: readonly string[]): string {
  const values = variables.filter((name) => !isSecretVariable(name)).sort();
  const scripts = [program, ...args].filter((word) => isScript(word) && !word.includes("node_modules"));
  return sha256(
    JSON.stringify([
      basename(program, ".exe"),
      args.map(portable),
      values.map((name) => [name, portable(process.env[name] ?? "")]),
      scripts.map((path) => orNothing(() => readFileSync(path, "utf8").replaceAll("\r\n", "\n"))),
    ]),
  ).slice(0, 12);
}

function portable(word: string): string {
  const [, flag = "", value = ""] = /^(--?[\w-]+=)?(.*)$/s.exec(word) ?? [];
  if (/^https?:/.test(value)) return flag + tapedUrl(value);
  return isAbsolute(value) ? flag + toPosix(pathWithin(process.cwd(), value) ?? basename(value)) : word;
}
