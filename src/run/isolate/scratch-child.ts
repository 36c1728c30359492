import { serialize } from "node:v8";
import { realTimeout } from "../../core/clock.ts";
import { codeOf, messageOf, UsageError } from "../../core/errors.ts";
import { showPathsFrom } from "../../core/fs/paths.ts";
import type { RunEvent } from "../../core/types/events.ts";
import { plainJson } from "../../fingerprint/values.ts";
import "../../index.ts";
import { runFlowBody } from "../owners/flow/flow-body.ts";
import type { FromChild, ToChild } from "./launch.ts";
import { guardProcess } from "./process-guard.ts";

/** The program that runs a flow inside its scratch copy, for the process that made the copy. */

const guard = guardProcess();
const batch: RunEvent[] = [];

function send(message: FromChild): Promise<void> {
  return new Promise((resolve) => (process.connected ? process.send?.(message, () => resolve()) : resolve()));
}

async function flush(): Promise<void> {
  if (batch.length > 0) await send({ events: batch.splice(0) });
}

function onEvent(event: RunEvent): void {
  if (batch.push(event) === 1) realTimeout(flush, 30).unref();
}

function sendable(value: unknown): unknown {
  try {
    serialize(value);
    return value;
  } catch {
    return plainJson(value);
  }
}

process.on("disconnect", guard.interrupt);
process.on("message", async (message: ToChild) => {
  if ("interrupt" in message) return guard.interrupt();
  // An open channel would hide a flow that waits for nothing.
  process.channel?.unref();
  showPathsFrom(message.userDirectory);
  let last: FromChild;
  try {
    const { ending, ...result } = await runFlowBody(message.plan, { signal: guard.signal, onEvent });
    last = { result: { ...result, report: guard.amend({ ...result.report, value: sendable(result.report.value) }) } };
  } catch (error) {
    last = {
      failure: { usage: error instanceof UsageError, code: codeOf(error) ?? "run_died", message: messageOf(error) },
    };
  }
  process.channel?.ref();
  await flush();
  await send(last);
  await guard.exit(0);
});
