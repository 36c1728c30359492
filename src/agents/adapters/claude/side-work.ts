import { sleep } from "../../../core/clock.ts";
import type { Launch } from "../../launch/launch.ts";
import { type Fields, fields, items, text } from "../../launch/loose-json.ts";
import { hookSettings } from "../../launch/stop-hook.ts";

/** How long a command that was just sent to the background may take, and still be reported with its own turn. */
const QUICK_MS = 1000;
/** How much later than in the recording a background command may end. */
const PATIENCE_MS = 60_000;

export const SIDE_WORK_HOOKS = { PreToolUse: hookSettings("Agent|Task"), PostToolBatch: hookSettings() };

/** Makes Claude Code learn the results of its subagents and background commands at the same turn in every run. */
export function claudeSideWork(launch: Launch) {
  /** The background commands that are still running, by the id of the call that started each. */
  const running = new Map<string, AbortController>();

  function read({ subtype, tool_use_id }: Fields): void {
    const id = text(tool_use_id) ?? "";
    if (subtype === "task_started") running.set(id, new AbortController());
    else if (subtype === "task_notification") {
      running.get(id)?.abort();
      running.delete(id);
    }
  }

  /** Answers one of `SIDE_WORK_HOOKS`. It rejects if a command no longer ends as it did. */
  async function answer({ hook_event_name: hookEventName, tool_input, tool_calls }: Fields) {
    // A recorded subagent is done at once, long before the turn at which its result once came.
    const updatedInput = { ...fields(tool_input), run_in_background: false };
    if (hookEventName === "PreToolUse") return { hookSpecificOutput: { hookEventName, updatedInput } };
    if (running.size === 0) return undefined;
    const calls = items(tool_calls).map(({ tool_use_id }) => text(tool_use_id) ?? "");
    const next = await launch.setup.relay?.recordedRequestWith?.(calls[0] ?? "");
    if (next === undefined) await endWithin(calls, QUICK_MS);
    const due = [...running.keys()].filter((id) => next?.includes(`<tool-use-id>${id}</tool-use-id>`));
    if (await endWithin(due, PATIENCE_MS)) return undefined;
    throw new Error("a background command is still running, which had ended by now in the recording");
  }

  async function endWithin(ids: string[], ms: number): Promise<boolean> {
    const ends = ids.flatMap((id) => running.get(id)?.signal ?? []);
    await Promise.all(ends.map((end) => sleep(ms, AbortSignal.any([end, launch.signal]))));
    return ends.every(({ aborted }) => aborted);
  }

  return { read, answer };
}
