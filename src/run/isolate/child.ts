import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { sleep } from "../../core/clock.ts";
import { codeOf, messageOf, UsageError } from "../../core/errors.ts";
import { showPathsFrom, userDirectory } from "../../core/fs/paths.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import { collectText, type Environment, type Exit, startProgram } from "../../core/process/child-process.ts";
import { ProcessTree } from "../../core/process/process-tree.ts";
import { onAbort } from "../../core/signals.ts";
import { guardProcess, type ProcessGuard } from "./process-guard.ts";

/** Runs a job in a child process. `serveParent` is the child's side. */

/** How long an interrupted confined child has to store its work before it is killed. */
const GRACE_MS = 5000;

export type Answer<Result> = { result: Result } | { failure: { usage: boolean; code: string; message: string } };
type ToChild<Job> = { job: Job; userDirectory: string } | { interrupt: true };
type FromChild<Update, Result> = { update: Update } | Answer<Result>;

export interface ChildRequest<Job, Update> {
  /** One of flowtape's built programs, which calls `serveParent`. */
  program: `${string}.js`;
  job: Job;
  cwd: string;
  /** Interrupts the child's run as Ctrl-C would. The child still answers. */
  signal?: AbortSignal;
  onUpdate(update: Update): void;
}

export interface ChildEnd<Result> {
  /** Undefined when the process ended without answering. */
  answer: Answer<Result> | undefined;
  /** How the process ended, in words: "exited with code 1". */
  exit: string;
}

export interface ConfinedEnd<Result> extends ChildEnd<Result> {
  pid: number;
  timedOut: boolean;
  /** The end of what the process printed. */
  output: string;
  /** Processes of the child's that could not be killed. */
  survivors: number[];
}

/** Runs a job in a child that shares this process's environment, terminal and process group. */
export async function runAttached<Job, Update, Result>(
  request: ChildRequest<Job, Update>,
  output?: "stderr" | "ignore",
): Promise<ChildEnd<Result>> {
  const child = fork(builtProgram(request.program), {
    cwd: request.cwd,
    env: { ...process.env, PWD: request.cwd },
    execArgv: [],
    serialization: "advanced",
    stdio: ["ignore", output === "stderr" ? 2 : (output ?? 1), output === "ignore" ? "ignore" : 2, "ipc"],
  });
  const [answer, [code, signal]] = await Promise.all([ask<Job, Update, Result>(child, request), once(child, "close")]);
  return { answer, exit: describeExit({ code, signal }) };
}

/**
 * Runs a job in a child with an environment and a time limit of its own, and afterwards kills all that the child
 * started. `mark` is a unique value in `env`, by which such processes are found.
 */
export async function runConfined<Job, Update, Result>(
  request: ChildRequest<Job, Update>,
  { env, mark, timeoutMs }: { env: Environment; mark: string; timeoutMs: number },
): Promise<ConfinedEnd<Result>> {
  const command = [process.execPath, builtProgram(request.program)];
  const child = await startProgram({ command, cwd: request.cwd, env, ipc: true });
  const tree = new ProcessTree(child.pid, mark);
  const printed = [child.stdout, child.stderr].map((stream) => collectText(stream, 2 ** 20));
  child.stdin.end();

  const [ended, interruption] = [new AbortController(), new AbortController()];
  const answered = ask<Job, Update, Result>(child.process, { ...request, signal: interruption.signal });
  void child.ended.then(() => ended.abort());
  await sleep(timeoutMs, request.signal ? AbortSignal.any([ended.signal, request.signal]) : ended.signal);
  const timedOut = !ended.signal.aborted && !request.signal?.aborted;
  interruption.abort();
  await sleep(GRACE_MS, ended.signal);
  const exit = describeExit(await child.stop(0));
  const output = printed.map((text) => text()).join("");
  return { answer: await answered, exit, pid: child.pid, timedOut, output, survivors: tree.members() };
}

/** Sends the job and passes on the child's updates. Resolves when the child's end of the channel closes. */
function ask<Job, Update, Result>(
  child: ChildProcess,
  { job, signal, onUpdate }: ChildRequest<Job, Update>,
): Promise<Answer<Result> | undefined> {
  const send = (message: ToChild<Job>) => child.send(message, () => {});
  const interrupt = () => send({ interrupt: true });
  send({ job, userDirectory: userDirectory() });
  if (signal?.aborted) interrupt();
  const stopListening = onAbort(signal, interrupt);
  let answer: Answer<Result> | undefined;
  child.on("message", (message: FromChild<Update, Result>) => {
    if ("update" in message) onUpdate(message.update);
    else answer = message;
  });
  return new Promise((resolve) =>
    child.once("disconnect", () => {
      stopListening();
      resolve(answer);
    }),
  );
}

function describeExit({ code, signal }: Exit): string {
  return signal ? `was ended by ${signal}` : `exited with code ${code}`;
}

/** The whole life of a process that runs a job: it takes one job, answers with the result of `run`, and exits. */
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
