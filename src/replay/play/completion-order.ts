import { realImmediate } from "../../core/clock.ts";

interface Waiter {
  rank: number;
  admit(): void;
}

/**
 * Lets played tasks finish one at a time, in their recorded order. The next is admitted only once the flow has done
 * all that it can, so every call that the last result leads to has joined the queue.
 */
export class CompletionOrder {
  /** Sorted by rank, and by arrival among equal ranks. Those before `#next` have been admitted. */
  #waiting: Waiter[] = [];
  #next = 0;
  #holds = 0;
  #scheduled = false;

  /** No task is admitted until the returned function is called. Calling it again does nothing. */
  hold(): () => void {
    let isHeld = true;
    this.#holds++;
    return () => {
      if (isHeld) this.#holds--;
      isHeld = false;
      this.#schedule();
    };
  }

  /** `done` ends the turn, or gives up a place that has not come yet. */
  wait(rank: number): { turn: Promise<void>; done(): void } {
    let release: (() => void) | undefined;
    let isOver = false;
    const turn = new Promise<void>((resolve) => {
      this.#insert({
        rank,
        admit: () => {
          if (isOver) this.#schedule();
          else release = this.hold();
          resolve();
        },
      });
    });
    this.#schedule();
    return {
      turn,
      done: () => {
        isOver = true;
        release?.();
      },
    };
  }

  #insert(waiter: Waiter): void {
    let [low, high] = [this.#next, this.#waiting.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#waiting[middle] as Waiter).rank <= waiter.rank) low = middle + 1;
      else high = middle;
    }
    this.#waiting.splice(low, 0, waiter);
  }

  #schedule(): void {
    if (this.#scheduled || this.#holds > 0 || this.#next === this.#waiting.length) return;
    this.#scheduled = true;
    realImmediate(() => {
      this.#scheduled = false;
      if (this.#holds === 0) this.#takeNext()?.admit();
    });
  }

  #takeNext(): Waiter | undefined {
    const waiter = this.#waiting[this.#next++];
    if (this.#next * 2 >= this.#waiting.length) [this.#waiting, this.#next] = [this.#waiting.slice(this.#next), 0];
    return waiter;
  }
}
