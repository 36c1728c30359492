import { codeOf, messageOf, UsageError } from "../../core/errors.ts";
import { showPathsFrom } from "../../core/fs/paths.ts";
import "../../index.ts";
import type { FromChild, ToChild } from "./child.ts";
import { guardProcess, type ProcessGuard } from "./process-guard.ts";

/** The whole life of a process that `child.ts` starts: it takes one job, answers with the result of `run`, and exits. */
export function serveParent<Job, Update, Result>(
  run: (job: Job, guard: ProcessGuard, sendUpdate: (update: Update) => void) => Promise<Result>,
): void {
  const guard = guardProcess();
  const post = process.send?.bind(process);
  // The channel is flowtape's alone. A flow that finds `process.send` may take it for a process manager's.
  process.send = undefined;
  const send = (message: FromChild<Update, Result>) =>
    new Promise<void>((resolve) => (process.connected ? post?.(message, () => resolve()) : resolve()));

  process.on("disconnect", guard.interrupt);
  process.on("message", async (message: ToChild<Job>) => {
    if ("interrupt" in message) return guard.interrupt();
    // The channel must not keep the process alive, or a flow that awaits a promise that never settles would hang.
    process.channel?.unref();
    showPathsFrom(message.userDirectory);
    const answer = await run(message.job, guard, (update) => void send({ update })).then(
      (result) => ({ result }),
      (error) => ({
        failure: { usage: error instanceof UsageError, code: codeOf(error) ?? "run_died", message: messageOf(error) },
      }),
    );
    process.channel?.ref();
    await send(answer);
    await guard.exit(0);
  });
}
