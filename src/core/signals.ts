const abortPromises = new WeakMap<AbortSignal, Promise<undefined>>();

/** Resolves when `signal` aborts. Any number of waiters share one listener. */
export function whenAborted(signal: AbortSignal): Promise<undefined> {
  let aborted = abortPromises.get(signal);
  if (!aborted) {
    aborted = new Promise((resolve) => {
      if (signal.aborted) resolve(undefined);
      else signal.addEventListener("abort", () => resolve(undefined), { once: true });
    });
    abortPromises.set(signal, aborted);
  }
  return aborted;
}

const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Listens for an abort through one shared listener per signal. Many calls may share a signal, and Node warns of a leak
 * past ten listeners.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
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
