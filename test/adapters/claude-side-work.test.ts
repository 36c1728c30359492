import { expect, test } from "vitest";
import { claudeSideWork } from "../../src/agents/adapters/claude/side-work.ts";

const BATCH = { hook_event_name: "PostToolBatch", tool_calls: [{ tool_use_id: "second" }] };

/** A command that the call `first` has left running. `next` is the recorded request that follows the batch. */
function running(next) {
  const closing = new AbortController();
  const sideWork = claudeSideWork({
    signal: closing.signal,
    setup: { relay: { recordedRequestWith: async () => next } },
  });
  sideWork.read({ subtype: "task_started", tool_use_id: "first" });
  return { sideWork, closing };
}

test("a subagent is run in the foreground, with its other arguments as they were", async () => {
  const hook = { hook_event_name: "PreToolUse", tool_input: { prompt: "Look.", run_in_background: true } };
  expect(await running().sideWork.answer(hook)).toEqual({
    hookSpecificOutput: { hookEventName: "PreToolUse", updatedInput: { prompt: "Look.", run_in_background: false } },
  });
});

test("a turn does not wait for a command that was still running in the recording", async () => {
  await expect(running("no notice").sideWork.answer(BATCH)).resolves.toBeUndefined();
});

test("a turn waits for a command that had ended in the recording, and fails if it does not end", async () => {
  const [ends, hangs] = [1, 2].map(() => running("<tool-use-id>first</tool-use-id>"));
  const [first, second] = [ends.sideWork.answer(BATCH), hangs.sideWork.answer(BATCH)];
  await new Promise(setImmediate);
  ends.sideWork.read({ subtype: "task_notification", tool_use_id: "first" });
  await expect(first).resolves.toBeUndefined();
  hangs.closing.abort();
  await expect(second).rejects.toThrow("still running");
});
