import type { Undo } from "./patch.ts";

const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Listens for an abort through one shared listener per signal. Many calls may share a signal, and Node warns of a leak
 * past ten listeners.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): Undo {
  if (!signal) return () => {};
  const all = listeners.get(signal) ?? new Set();
  if (!listeners.has(signal)) {
    listeners.set(signal, all);
    signal.addEventListener("abort", () => {
      for (const one of all) one();
    });
  }
  all.add(listener);
  return () => void all.delete(listener);
}
