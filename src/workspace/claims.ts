import { ancestorsOf } from "../core/fs/paths.ts";
import type { Pattern, Patterns } from "./patterns.ts";

export interface Claim {
  /** Resolves when the tasks that this one must wait for are out of its way. Absent when there are none. */
  readonly ready: Promise<unknown> | undefined;
  /** The task has hashed its inputs and begun. */
  started(): void;
  release(): void;
}

const NO_CLAIM: Claim = { ready: undefined, started() {}, release() {} };

interface Holder {
  pattern: Pattern;
  until: Promise<unknown>;
}

/** Holders by the fixed start of their pattern, so that tasks on distinct paths never meet. */
class HolderIndex {
  readonly #at = new Map<string, Set<Holder>>();
  readonly #below = new Map<string, Set<Holder>>();

  add(holder: Holder): void {
    for (const [index, base] of this.#places(holder)) index.set(base, (index.get(base) ?? new Set()).add(holder));
  }

  delete(holder: Holder): void {
    for (const [index, base] of this.#places(holder)) {
      index.get(base)?.delete(holder);
      if (index.get(base)?.size === 0) index.delete(base);
    }
  }

  #places({ pattern: { base } }: Holder): [Map<string, Set<Holder>>, string][] {
    return [
      [this.#at, base],
      ...ancestorsOf(base).map((above): [Map<string, Set<Holder>>, string] => [this.#below, above]),
    ];
  }

  overlapping(pattern: Pattern): Holder[] {
    const groups = [...ancestorsOf(pattern.base), pattern.base].map((base) => this.#at.get(base));
    return [...groups, this.#below.get(pattern.base)]
      .flatMap((group) => [...(group ?? [])])
      .filter((holder) => holder.pattern.canOverlap(pattern));
  }
}

/**
 * Gives each file change one owner. In the order of their calls, a task waits for earlier ones whose `changes` can
 * overlap its own `changes` or `inputs`, and for earlier ones to have hashed the inputs that it may change.
 */
export class Claims {
  readonly #writers = new HolderIndex();
  readonly #readers = new HolderIndex();

  claim(inputs: Patterns, changes: Patterns): Claim {
    if (inputs.isEmpty && changes.isEmpty) return NO_CLAIM;
    const blockers = new Set<Promise<unknown>>();
    for (const pattern of inputs.included) {
      for (const holder of this.#writers.overlapping(pattern)) blockers.add(holder.until);
    }
    for (const pattern of changes.included) {
      for (const index of [this.#writers, this.#readers]) {
        for (const holder of index.overlapping(pattern)) {
          blockers.add(holder.until);
          // Whoever would wait for that holder now waits for this task, and so for both: a queue stays linear.
          if (holder.pattern.glob === pattern.glob) index.delete(holder);
        }
      }
    }
    const ready = blockers.size > 0 ? Promise.all(blockers) : undefined;
    const started = hold(this.#readers, inputs, ready);
    const finished = hold(this.#writers, changes, ready);
    return {
      ready,
      started,
      release() {
        started();
        finished();
      },
    };
  }
}

/** A task that is cancelled while it waits lets go only after those ahead of it have. */
function hold(index: HolderIndex, patterns: Patterns, ready: Promise<unknown> | undefined): () => void {
  if (patterns.isEmpty) return () => {};
  let open = () => {};
  const until = new Promise<void>((resolve) => {
    open = resolve;
  });
  const holders = patterns.included.map((pattern) => ({ pattern, until }));
  for (const holder of holders) index.add(holder);
  const letGo = () => {
    for (const holder of holders) index.delete(holder);
    open();
  };
  return ready ? () => void ready.then(letGo) : letGo;
}
