import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import type { Environment } from "../../core/process/child-process.ts";
import { RELAY_VARIABLE } from "../../core/types/relay.ts";
import { NODE_SHIM, PRELOAD_VARIABLE, preloadSettings } from "./settings.ts";

export function preloadPath(): string {
  return builtProgram("http/preload/node.cjs");
}

export function preloadOption(): string {
  return `--require ${JSON.stringify(preloadPath())}`;
}

/**
 * A PATH whose `node` puts a relay's variables back, and then starts the real one. Test scripts often replace
 * NODE_OPTIONS, and task runners and MCP clients hand down only the variables that they know.
 */
export function pathWithNodeShim(variables: Record<string, string>, { PATH }: Environment): Environment {
  const settings = preloadSettings(variables);
  if (!settings || !PATH || process.platform === "win32") return {};
  const directory = mkdtempSync(join(settings.directory, NODE_SHIM));
  const others = Object.entries(variables).filter(([name]) => name !== "NODE_OPTIONS");
  const option = quoted(preloadOption());
  const script = `#!/bin/sh
if [ -z "$${PRELOAD_VARIABLE}" ]; then export ${others.map(([name, value]) => `${name}=${quoted(value)}`).join(" ")}; fi
case "$NODE_OPTIONS" in *${option}*) ;; *) export NODE_OPTIONS="$NODE_OPTIONS "${option} ;; esac
IFS=:
for folder in $PATH; do
  case "$folder" in */${NODE_SHIM}*) ;; *) if [ -f "$folder/node" ] && [ -x "$folder/node" ]; then exec "$folder/node" "$@"; fi ;; esac
done
echo "node: not found" >&2
exit 127
`;
  writeFileSync(join(directory, "node"), script, { mode: 0o700 });
  writeFileSync(join(directory, RELAY_VARIABLE), variables[RELAY_VARIABLE] ?? "");
  return { PATH: directory + delimiter + PATH };
}

/** The address of the relay whose shim is on this PATH. MCP clients hand down that variable, if no other. */
export function relayOnPath({ PATH }: Environment): string | undefined {
  const directory = PATH?.split(delimiter).find((folder) => folder.includes(NODE_SHIM));
  return directory && orNothing(() => readFileSync(join(directory, RELAY_VARIABLE), "utf8"));
}

function quoted(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
