export type Awaitable<T> = T | Promise<T>;

/**
 * Like `then`, but calls `next` synchronously when `value` is not a promise. Concurrent tasks take turns at each
 * `await`, which keeps all their objects alive until V8 moves them to the old heap. In a large replay, that costs more
 * than the tasks' own work.
 */
export function andThen<T, Next>(value: Awaitable<T>, next: (value: T) => Awaitable<Next>): Awaitable<Next> {
  return isPending(value) ? Promise.resolve(value).then(next) : next(value);
}

export function isPending<T>(value: Awaitable<T>): value is Promise<T> {
  return typeof (value as Promise<T> | null | undefined)?.then === "function";
}

/** Runs `work`, and calls `recover` if it throws or rejects. Synchronous work stays synchronous. */
export function recovering<T>(work: () => Awaitable<T>, recover: (error: unknown) => T): Awaitable<T> {
  try {
    const value = work();
    return isPending(value) ? Promise.resolve(value).catch(recover) : value;
  } catch (error) {
    return recover(error);
  }
}
