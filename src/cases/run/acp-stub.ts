import { existsSync } from "node:fs";
import { createAgent } from "../../agents/registry.ts";
import { sleep } from "../../core/clock.ts";
import { runFunction } from "../../flow/attempt/attempt.ts";
import { TASK_STUB, type TaskStubSource } from "../../flow/attempt/task-stub.ts";
import { acpChild } from "../../testing/acp-command.ts";
import type { CaseSpec } from "../load/case-schema.ts";

export interface AcpWiring {
  isAgent(kind: string): boolean;
  /** A path that does not exist yet. */
  readyFile: string;
  ended: AbortSignal;
  cancel(): void;
}

/**
 * Runs every agent task on the scripted ACP child. With the `wait` script, it cancels the run once the child is
 * waiting.
 */
export function acpStub(
  acp: NonNullable<CaseSpec["acp"]>,
  { isAgent, readyFile, ended, cancel }: AcpWiring,
): TaskStubSource {
  const { script, ...given } = acp;
  const output = "output" in given && typeof given.output !== "string" ? JSON.stringify(given.output) : undefined;
  const settings = acpChild(script, { ...(given as object), ...(output !== undefined && { output }) });
  settings.command.push(`--ready=${readyFile}`);
  const cancelWhenReady = async () => {
    while (!ended.aborted && !existsSync(readyFile)) await sleep(10, ended);
    if (!ended.aborted) cancel();
  };
  return {
    [TASK_STUB]: () => ({
      scripts: ({ kind }) => isAgent(kind),
      agent() {
        if (script === "wait") void cancelWhenReady();
        return createAgent("acp-child", { agents: { "acp-child": settings } });
      },
      perform: runFunction,
    }),
  };
}
