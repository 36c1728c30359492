import { fileURLToPath } from "node:url";

export interface AcpChildOptions {
  /** The file that `complete` writes. Default: `acp-child.txt`. */
  write?: string;
  content?: string;
  /** Its result and final message. Default: `done`. */
  output?: string;
}

/** An entry for the config's `agents`: a deterministic ACP program with no model behind it. */
export function acpChild(
  scenario: "complete" | "token-limit" | "wait" = "complete",
  options: AcpChildOptions = {},
): { type: "acp"; command: string[] } {
  // From the sources, as under a test runner, the child is still the built one.
  const built = import.meta.url.endsWith(".ts") ? "../../dist/src/testing/acp-child.js" : "./acp-child.js";
  const flags = Object.entries(options).flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`));
  return {
    type: "acp",
    command: [process.execPath, fileURLToPath(new URL(built, import.meta.url)), scenario, ...flags],
  };
}
