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
