export type Awaitable<T> = T | Promise<T>;

/**
 * Goes on at once with a value that is there already. Tasks that are called together pass each `await` in step, so all
 * that they have made by then outlives the young heap: in a large replay, that costs more than their work.
 */
export function andThen<T, Next>(value: Awaitable<T>, next: (value: T) => Awaitable<Next>): Awaitable<Next> {
  return isPending(value) ? Promise.resolve(value).then(next) : next(value);
}

export function isPending<T>(value: Awaitable<T>): value is Promise<T> {
  return typeof (value as Promise<T> | null | undefined)?.then === "function";
}

/** `try` and `catch` for work that may throw, or reject. */
export function recovering<T>(work: () => Awaitable<T>, recover: (error: unknown) => T): Awaitable<T> {
  try {
    const value = work();
    return isPending(value) ? Promise.resolve(value).catch(recover) : value;
  } catch (error) {
    return recover(error);
  }
}
