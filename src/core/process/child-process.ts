import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, resolve, sep } from "node:path";
import type { Readable, Writable } from "node:stream";
import { now, sleep } from "../clock.ts";
import { codeOf, FlowtapeError, messageOf } from "../errors.ts";
import { randomUUID } from "../load/crypto.ts";
import { onDemand } from "../load/on-demand.ts";
import { processWide } from "../scope.ts";
import { LINEAGE, ProcessTree } from "./process-tree.ts";

const which = onDemand<typeof import("which")>("which");
const crossSpawn = onDemand<typeof spawn>("cross-spawn");

export type Environment = Record<string, string | undefined>;

export interface Program {
  /** The program and its arguments. No shell expands them. */
  command: readonly string[];
  cwd: string;
  /** The whole environment; by default, this process's. */
  env?: Environment;
  /** Ends the program and all that it started. */
  signal?: AbortSignal;
  /** Opens a message channel to a Node program, reached through `Child.process`. */
  ipc?: boolean;
}

export interface Exit {
  code: number | null;
  signal: string | null;
}

export interface Child {
  readonly pid: number;
  readonly process: ChildProcessWithoutNullStreams;
  readonly stdin: Writable;
  /** Read both, or the program stalls on a full pipe. */
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Resolves once the program has exited, all that it started is gone, and its output has been delivered. */
  readonly ended: Promise<Exit>;
  /** SIGTERM, then SIGKILL for what is left after `graceMs`. */
  stop(graceMs?: number): Promise<Exit>;
}

export interface ProgramResult extends Exit {
  stdout: string;
  stderr: string;
  /** Absent when the signal had aborted before the start. */
  pid?: number;
}

const GRACE_MS = 2000;
/** The most characters kept of a program's output. Longer output keeps its end; `onLines` drops a longer line. */
export const OUTPUT_LIMIT = 16 * 1024 ** 2;

const running = processWide("children", () => new Set<ProcessTree>());

/** Kills every running child and its descendants. It is synchronous, so that an exit handler can call it. */
export function killAllChildren(): void {
  for (const tree of running) tree.signal("SIGKILL");
}

/** The file that running `name` in `cwd` would execute. */
export function findProgram(name: string, cwd: string, env: Environment = process.env): string | undefined {
  const isPath = name.includes("/") || name.includes(sep);
  const directories = isPath ? ["."] : (env.PATH ?? env.Path ?? "/usr/bin:/bin").split(delimiter).filter(Boolean);
  // `which` gets absolute paths, because it would resolve relative ones against this process's directory.
  return directories.flatMap((path) => which().sync(resolve(cwd, path, name), { nothrow: true }) ?? [])[0];
}

/**
 * The `spawn` that can start `name`. On Windows that is cross-spawn's, since Node's cannot start a `.cmd` file. A
 * missing program is left to Node's, which fails at once, where cross-spawn would start a shell first.
 */
export function spawnFor(name: string, cwd: string, env?: Environment): typeof spawn {
  return process.platform === "win32" && findProgram(name, cwd, env) ? crossSpawn() : spawn;
}

/** Starts a long-lived child. Rejects with the code `missing_program` when it cannot start. */
export async function startProgram(program: Program): Promise<Child> {
  const mark = randomUUID();
  const child = await spawnMarked(program, mark);
  const pid = child.pid as number;
  const tree = new ProcessTree(pid, mark);
  const dismissGuard = tree.guard();
  if (running.size === 0) process.on("exit", killAllChildren);
  running.add(tree);

  // A program may exit without reading its input.
  child.stdin.on("error", () => {});
  const closed = new AbortController();
  child.once("close", () => closed.abort());
  const exited = new Promise<Exit>((done) => child.once("exit", (code, signal) => done({ code, signal })));

  let ending: Promise<void> | undefined;
  const stop = (graceMs = GRACE_MS) => {
    ending ??= endTree(tree, graceMs);
    return ended;
  };
  const onAbort = () => void stop();
  const ended: Promise<Exit> = exited.then(async (exit) => {
    program.signal?.removeEventListener("abort", onAbort);
    stop();
    await ending;
    running.delete(tree);
    if (running.size === 0) process.off("exit", killAllChildren);
    // A process that could not be found or ended may hold the pipes open for ever.
    await Promise.all([dismissGuard(), sleep(GRACE_MS, closed.signal)]);
    for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
    return exit;
  });
  if (program.signal?.aborted) onAbort();
  else program.signal?.addEventListener("abort", onAbort);
  return { pid, process: child, stdin: child.stdin, stdout: child.stdout, stderr: child.stderr, ended, stop };
}

async function spawnMarked(program: Program, mark: string): Promise<ChildProcessWithoutNullStreams> {
  const { command, cwd, env = process.env } = program;
  const [name = "", ...args] = command;
  try {
    const spawnProgram = spawnFor(name, cwd, env);
    const child = spawnProgram(name, args, {
      cwd,
      // Some programs trust PWD over their real directory.
      env: { ...env, PWD: resolve(cwd), [LINEAGE]: `${process.env[LINEAGE] ?? ""} ${mark}`.trim() },
      detached: process.platform !== "win32",
      windowsHide: true,
      ...(program.ipc && { stdio: ["pipe", "pipe", "pipe", "ipc"], serialization: "advanced" }),
    }) as ChildProcessWithoutNullStreams;
    if (child.pid === undefined) await new Promise((_, reject) => child.once("error", reject));
    return child;
  } catch (error) {
    const [cause, remedy] = whyNotStarted(name, cwd, error);
    throw new FlowtapeError("missing_program", `cannot start "${name}": ${cause}`, remedy, { cause: error });
  }
}

/** `error` is that of a failed `spawn`. Without it, the program is one that `findProgram` did not find. */
export function whyNotStarted(name: string, cwd: string, error?: unknown): [cause: string, remedy?: string] {
  const isPath = /[\\/]/.test(name);
  const code = codeOf(error) ?? (isPath && existsSync(resolve(cwd, name)) ? "EACCES" : "ENOENT");
  if (code === "EACCES") return ["it is not executable", "make it executable, or put its interpreter before it"];
  if (code !== "ENOENT") return [messageOf(error)];
  if (!existsSync(cwd)) return [`the directory ${cwd} does not exist`];
  if (/[\s=]/.test(name))
    return ["no shell reads the command", "give each word by itself, or start it with env or sh -c"];
  return [isPath ? "no such file" : "it is not on PATH", "install it, or correct the command"];
}

async function endTree(tree: ProcessTree, graceMs: number): Promise<void> {
  if (!tree.signal("SIGTERM")) return;
  const deadline = now() + graceMs;
  for (let wait = 5; now() < deadline; wait = Math.min(wait * 2, 100)) {
    await sleep(wait);
    if (tree.members().length === 0) return;
  }
  for (let round = 0; round < 100 && tree.signal("SIGKILL"); round++) await sleep(20);
}

/** Runs a program to its end, whatever its exit code. Rejects with the code `missing_program` when it cannot start. */
export async function runProgram(
  program: Program & {
    input?: string | Uint8Array;
    onStdoutLine?: (line: string) => void;
    onStderrLine?: (line: string) => void;
  },
): Promise<ProgramResult> {
  if (program.signal?.aborted) return { code: null, signal: "SIGTERM", stdout: "", stderr: "" };
  const child = await startProgram(program);
  const stdout = collectText(child.stdout);
  const stderr = collectText(child.stderr);
  if (program.onStdoutLine) onLines(child.stdout, program.onStdoutLine);
  if (program.onStderrLine) onLines(child.stderr, program.onStderrLine);
  child.stdin.end(program.input);
  return { ...(await child.ended), stdout: stdout(), stderr: stderr(), pid: child.pid };
}

/** Returns a function that gives the stream's text so far, or its last `limit` characters. */
export function collectText(stream: Readable, limit = OUTPUT_LIMIT): () => string {
  let text = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    text += chunk;
    if (text.length > 2 * limit) text = text.slice(-limit);
  });
  return () => text.slice(-limit);
}

/** Splits at line feeds alone: JSON may hold U+2028, at which `readline` would split too. A line over `limit` is dropped. */
export function onLines(stream: Readable, onLine: (line: string) => void, limit = OUTPUT_LIMIT): void {
  let pending: string | undefined = "";
  const finishLine = () => {
    if (pending !== undefined) onLine(pending.endsWith("\r") ? pending.slice(0, -1) : pending);
    pending = "";
  };
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    for (const [index, piece] of chunk.split("\n").entries()) {
      if (index > 0) finishLine();
      if (pending !== undefined) pending = pending.length + piece.length > limit ? undefined : pending + piece;
    }
  });
  stream.once("end", () => pending && finishLine());
}
