import { AsyncLocalStorage } from "node:async_hooks";
import type { ActivityListener, Guards } from "./process/activity.ts";

/** The context of the running code, carried across `await`. Higher layers add fields of their own with `scopeFields`. */
export interface Scope {
  /** Whether the code must not spend: true in a replay, a stub run and a check. A nested scope cannot clear it. */
  readonly sealed: boolean;
  /** True in a check, which must not write anything, not even a cache. */
  readonly writesNothing?: boolean;
  /** Gives the variables to add to the environment of a process that is started here. */
  readonly childVariables?: (env: Record<string, string | undefined>) => Record<string, string>;
  /** Gives the listener for the code that is running now, if it has one. */
  readonly activity?: () => ActivityListener | undefined;
  readonly guards?: Guards;
  /** Where a program of the user's starts that was given this `cwd`. Undefined leaves that to Node. */
  readonly programDirectory?: (given: string | undefined) => string | undefined;
}

interface ProcessState {
  readonly scopes: AsyncLocalStorage<Scope>;
  /** The fallback for code outside any scope: a test file's hooks, or a process started with `flowtape/register`. */
  ambient?: Scope;
  /** How many sealed runs are under way. */
  seals: number;
}

/** State that must be one per process, even where a loader has made two copies of flowtape. */
export function processWide<T>(name: string, create: () => T): T {
  const slots = globalThis as Record<symbol, T | undefined>;
  const slot = Symbol.for(`flowtape.${name}`);
  slots[slot] ??= create();
  return slots[slot];
}

export const processState = processWide<ProcessState>("process", () => ({ scopes: new AsyncLocalStorage(), seals: 0 }));

export function currentScope(): Scope | undefined {
  return processState.scopes.getStore() ?? processState.ambient;
}

/** Runs `work` in the current scope with some of its fields replaced. */
export function withScope<T>(fields: Partial<Scope>, work: () => T): T {
  const outer = currentScope();
  return processState.scopes.run({ ...outer, ...fields, sealed: Boolean(outer?.sealed || fields.sealed) }, work);
}

/** `currentScope` and `withScope`, for a layer that keeps `Fields` in the scope. Only code that imports the result sees them. */
export function scopeFields<Fields>() {
  return {
    current: currentScope as () => (Scope & Fields) | undefined,
    with: withScope as <T>(fields: Partial<Scope & Fields>, work: () => T) => T,
  };
}

/** Whether the code that is running now must not spend. Code with no scope is sealed while any replay runs. */
export function isSealed(): boolean {
  return currentScope()?.sealed ?? processState.seals > 0;
}

/** The globals among which the user's code runs. Under Jest those are its sandbox's, and not flowtape's own. */
export const userRealm = processWide("realm", () => ({ global: globalThis }));

export function runIn<T>(scope: Scope, work: () => T): T {
  return processState.scopes.run(scope, work);
}
