import type { EventEmitter } from "node:events";
import { printable } from "../text.ts";

const told = new Set<string>();

/** For a problem that no task, test or run is left to take: prints it once, and keeps the process from exiting 0. */
export function failProcess(problem: string): void {
  if (told.has(problem)) return;
  if (told.size === 0) failAfterExitListeners();
  told.add(problem);
  printFailure(problem);
}

export function printFailure(problem: string): void {
  process.stderr.write(`flowtape: ${printable(problem)}\n`);
}

/** Mocha sets its exit code in an `exit` listener, which may be added after any of ours. */
function failAfterExitListeners(): void {
  const events: EventEmitter = process;
  const { emit } = events;
  events.emit = (event, ...args) => {
    const wasHeard = emit.call(process, event, ...args);
    if (event === "exit") process.exitCode ||= 1;
    return wasHeard;
  };
}
