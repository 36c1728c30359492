const abortions = new WeakMap<AbortSignal, Promise<undefined>>();

/** Resolves when `signal` aborts. Any number of waiters share one listener. */
export function whenAborted(signal: AbortSignal): Promise<undefined> {
  let aborted = abortions.get(signal);
  if (!aborted) {
    aborted = new Promise((resolve) => {
      if (signal.aborted) resolve(undefined);
      else signal.addEventListener("abort", () => resolve(undefined), { once: true });
    });
    abortions.set(signal, aborted);
  }
  return aborted;
}
