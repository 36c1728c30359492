import { builtProgram } from "../core/load/own-files.ts";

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
  // One JSON argument, since an agent's argument that names a file of the project is made into that file's full path.
  const flags = Object.keys(options).length > 0 ? [`--script=${JSON.stringify(options)}`] : [];
  return {
    type: "acp",
    command: [process.execPath, builtProgram("testing/acp-child.js"), scenario, ...flags],
  };
}
