/** Lets a number of tasks run at once, in the order in which they asked. */
export class Limiter {
  #free: number;
  readonly #waiting = new Set<() => void>();

  constructor(limit: number) {
    this.#free = limit;
  }

  /** `ready` resolves when the slot is the caller's. `release` frees it, or gives up the wait. */
  request(): { ready: Promise<void>; release(): void } {
    let admit = () => {};
    const ready = new Promise<void>((resolve) => {
      admit = resolve;
    });
    if (this.#free > 0) {
      this.#free--;
      admit();
    } else this.#waiting.add(admit);
    return {
      ready,
      release: () => {
        if (this.#waiting.delete(admit)) return;
        const [next] = this.#waiting;
        if (next && this.#waiting.delete(next)) next();
        else this.#free++;
      },
    };
  }
}
