/** An MCP server that is played reads and writes nothing, and no tape says which files the real one used. */

import type { TaskCall } from "../../context/task-backend.ts";
import { isObject } from "../../core/json.ts";
import { someOf } from "../../core/text.ts";
import type { Difference } from "../../core/types/fingerprint.ts";
import { CODE_FILE } from "../../fingerprint/observed/module.ts";
import { isMcpUrl } from "../../tape/exchanges/format.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import { contentKey, stateAt } from "../../workspace/file-state.ts";
import { hasServerChanged } from "../observe/agent-settings.ts";
import type { ReplayContext } from "../observe/observer.ts";
import { DIVERGED } from "./divergence.ts";

const WORK = /^(tools\/call|resources\/read|prompts\/get)$/;

/** Whether the attempt had a server do more than greet it and list what it offers. */
export function callsServer({ exchanges }: Attempt): boolean {
  const requests = exchanges?.calls.map(({ request }) => request) ?? [];
  return requests.some(({ url, json }) => isMcpUrl(url) && isObject(json) && WORK.test(String(json.method)));
}

/** Why the answers of a stale tape's servers may not be today's. */
export function doubtOfServers(tape: Tape, why: readonly Difference[], call: TaskCall, run: ReplayContext) {
  if (hasServerChanged(why, call, run))
    return "its MCP server has changed, and the tape holds the earlier one's answers";
  const used = tape.attempts.some(callsServer) && why.find((difference) => mayReachServer(difference, tape));
  return used
    ? `its MCP server may use ${used.path}, and the tape holds its answers from before that changed`
    : undefined;
}

function mayReachServer({ part, path }: Difference, { type, definition: { sources } }: Tape): boolean {
  if (part === "definition") return path.startsWith("plugin file ") || (isObject(sources) && path in sources);
  if (part !== "observed") return part === "inputs";
  if (path === DIVERGED.path || /^(agents\.|maxTurns$)/.test(path)) return false;
  // A function task's messages carry its server's identity, which covers that server's code. Other code is the task's own.
  return type === "agent" || !CODE_FILE.test(path.replace(/:\d+$/, ""));
}

export function mayBeServersWork(changed: readonly string[]): string {
  return `its MCP server is played and changes nothing, but when it was recorded it may have changed ${someOf(changed, 12)}`;
}

/** Call it before `recorded` is repeated. The result then gives the files that are still to change, if a server was called. */
export function watchServerFiles(recorded: Attempt, { workspace }: ReplayContext): () => string[] {
  const contentAt = (path: string) => contentKey(stateAt(workspace.absolute(path)));
  const files = callsServer(recorded) ? (recorded.files ?? []) : [];
  if (files.length > 0) workspace.complete();
  const before = files.map(({ path }) => contentAt(path));
  return () =>
    files.flatMap(({ path, after }, at) =>
      contentAt(path) === before[at] && before[at] !== contentKey(after) ? path : [],
    );
}
