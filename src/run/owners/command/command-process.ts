import { isatty } from "node:tty";
import { clearRealTimeout, realTimeout } from "../../../core/clock.ts";
import { UsageError } from "../../../core/errors.ts";
import { type Environment, findProgram, spawnFor, whyNotStarted } from "../../../core/process/child-process.ts";

export interface ProcessOptions {
  /** Where the command's output goes: this process's streams (the default), all to its stderr, or nowhere. */
  stdio?: "inherit" | "stderr" | "ignore";
  /** Hands the signals that this process gets to the command while it runs, as the CLI does. */
  forwardSignals?: boolean;
}

export type OutputListener = (stream: "stdout" | "stderr", text: string) => void;

export interface CommandExit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

const FORWARDED = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR2"] as const;
/** How long a command has to end after an abort. */
const GRACE_MS = 2000;

export function requireProgram([name = ""]: readonly string[], cwd: string): void {
  if (!findProgram(name, cwd)) throw cannotStart(name, cwd);
}

function cannotStart(name: string, cwd: string, error?: unknown): UsageError {
  const [cause, remedy] = whyNotStarted(name, cwd, error);
  return new UsageError("missing_program", `cannot start "${name}": ${cause}`, remedy);
}

/** Keeps those signals from ending this process, as a second Ctrl-C would while the recording is stored. */
export function outlastSignals(): () => void {
  const ignore = () => {};
  for (const one of FORWARDED) process.on(one, ignore);
  return () => {
    for (const one of FORWARDED) process.off(one, ignore);
  };
}

/** The command keeps this process's terminal and process group, so that it can prompt, and Ctrl-C reaches it. */
export function runCommand(
  [name = "", ...args]: readonly string[],
  options: ProcessOptions & { cwd: string; variables: Environment; signal?: AbortSignal; onOutput?: OutputListener },
): Promise<CommandExit> {
  const { cwd, variables, signal, onOutput, stdio = "inherit" } = options;
  if (signal?.aborted) return Promise.resolve({ code: null, signal: "SIGTERM" });

  const streams = stdio === "stderr" ? [0, 2, 2] : stdio;
  const spawn = spawnFor(name, cwd);
  const child = spawn(name, args, {
    cwd,
    env: { ...process.env, PWD: cwd, ...variables },
    stdio: onOutput ? ["ignore", "pipe", "pipe"] : streams,
  });
  for (const name of ["stdout", "stderr"] as const)
    child[name]?.setEncoding("utf8").on("data", (text) => onOutput?.(name, text));

  // A terminal sends its keys' signals to the whole group, and a second Ctrl-C would cut the command's cleanup short.
  const hasTerminal = [0, 1, 2].some((stream) => isatty(stream));
  const forward = (sent: NodeJS.Signals) => {
    if (!hasTerminal || (sent !== "SIGINT" && sent !== "SIGQUIT")) child.kill(sent);
  };
  let killer: NodeJS.Timeout | undefined;
  const abort = () => {
    child.kill("SIGTERM");
    killer = realTimeout(() => child.kill("SIGKILL"), GRACE_MS);
  };
  const forwarded = options.forwardSignals ? FORWARDED : [];
  for (const one of forwarded) process.on(one, forward);
  signal?.addEventListener("abort", abort);
  return new Promise<CommandExit>((done, fail) => {
    child.on("error", (error) => fail(cannotStart(name, cwd, error)));
    child.on(onOutput ? "close" : "exit", (code: number | null, killedBy: NodeJS.Signals | null) =>
      done({ code, signal: killedBy }),
    );
  }).finally(() => {
    for (const one of forwarded) process.off(one, forward);
    signal?.removeEventListener("abort", abort);
    clearRealTimeout(killer);
  });
}
