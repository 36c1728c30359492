/** Tells a listener which files the running code reads and writes, and which programs and connections it starts. */

import type { FileAccess, WriteKind } from "../fs/file-calls.ts";
import { currentScope, processWide } from "../scope.ts";
import type { Caller, NodeCall } from "./node-call.ts";

/** Each method is called just before the access takes place. */
export interface ActivityListener {
  file(access: FileAccess, path: string, caller: Caller): void;
  /** `words` are a program and its arguments, or one line for a shell. */
  program?(words: string[], cwd: string): void;
  worker?(): void;
  glob?(patterns: string[], cwd: string): void;
  /** Something whose reads cannot be seen, such as "connected to localhost:5432". */
  blindSpot?(what: string): void;
  /** A request went to a host that the config lets through untaped. */
  passedThrough?(host: string): void;
}

/** Hears of what the user's code is about to change, and may throw to prevent it. */
export interface Guard {
  write?(path: string, kind: WriteKind): void;
  program?(words: string[], cwd: string): void;
}

/** They are asked in this order, so that `effects` hears only of what is let through. */
const GUARDS = ["copy", "consent", "fork", "ignored", "effects"] as const;
export type Guards = Partial<Record<(typeof GUARDS)[number], Guard>>;

/** The guards of the running code, with some of them replaced. */
export function guardsWith(replaced: Guards): Guards {
  return { ...currentScope()?.guards, ...replaced };
}

export function activityListener(): ActivityListener | undefined {
  return state.isBusy ? undefined : currentScope()?.activity?.();
}

const state = processWide("activity", () => ({ isBusy: false, changes: 0 }));

/** Goes up whenever this process changes a path or starts a program. */
export function changeCount(): number {
  return state.changes;
}

/** Asks the guards of the running code about a change that it is about to make. */
export function askGuards(call: NodeCall, ask: (guard: Guard) => void): void {
  if (state.isBusy) return;
  state.changes++;
  const guards = currentScope()?.guards;
  if (!guards) return;
  unobserved(() => {
    if (call.caller) for (const guard of GUARDS.flatMap((name) => guards[name] ?? [])) ask(guard);
  });
}

export function tellListener(tell: (listener: ActivityListener) => void): void {
  const listener = activityListener();
  if (listener) unobserved(() => tell(listener));
}

/** Runs synchronous work of flowtape's own without telling any listener. */
export function unobserved<T>(work: () => T): T {
  const wasBusy = state.isBusy;
  state.isBusy = true;
  try {
    return work();
  } finally {
    state.isBusy = wasBusy;
  }
}

/** Whether a call comes from the user's code or a package of theirs, and not from flowtape. */
export function isUsersCall(call: NodeCall): boolean {
  return !state.isBusy && call.caller !== undefined;
}
