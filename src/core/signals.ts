import { memoized } from "./memo.ts";

/** Many calls may share a signal, and Node warns of a leak past ten listeners, so each signal gets only one. */
const listenersOf = memoized((signal: AbortSignal) => {
  const listeners = new Set<() => void>();
  signal.addEventListener("abort", () => {
    for (const listener of listeners) listener();
  });
  return listeners;
});

/** Calls `listener` when `signal` aborts, unless the function that it returns has been called by then. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  const listeners = signal && listenersOf(signal).add(listener);
  return () => void listeners?.delete(listener);
}

export const whenAborted = memoized(
  (signal: AbortSignal) =>
    new Promise<undefined>((resolve) =>
      signal.aborted ? resolve(undefined) : onAbort(signal, () => resolve(undefined)),
    ),
);
