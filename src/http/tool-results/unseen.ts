import { posix } from "node:path";
import { isInAny } from "../../core/fs/paths.ts";
import type { Sight } from "../../core/types/relay.ts";

const WORKSPACE = /^\{\{flowtape:workspace\}\}\/?/;
/** A copy links to the installed packages, and has a repository of its own. */
const PER_CHECKOUT = /(?:^|\/)(node_modules|\.git)(?:\/|$)/;

/** Which paths in the result of one tool call say nothing about the project. Paths are absolute, or start at the workspace. */
export class Unseen {
  readonly #sight: Sight;
  readonly #input: string;

  /** `input` is the call's arguments. What they name is what the agent wants to know about. */
  constructor(sight: Sight | undefined, input: string) {
    this.#sight = sight ?? { hidden: [], ignored: [], uncommitted: [] };
    this.#input = input;
  }

  isHidden(given: string): boolean {
    return isInAny(this.#sight.hidden, relative(given));
  }

  /** Whether another checkout may lack it, and the call did not ask for it by name. */
  isUnlisted(given: string): boolean {
    const path = relative(given);
    const local = PER_CHECKOUT.exec(path)?.[1] ?? this.#sight.ignored.find((ignored) => isInAny([ignored], path));
    return this.isHidden(given) || (local !== undefined && !this.#names(posix.basename(local)));
  }

  /** Git shows a directory in place of its files where none of them is tracked. */
  isUncommitted(given: string): boolean {
    const path = relative(given);
    const { hidden, uncommitted } = this.#sight;
    return [...hidden, ...uncommitted].some((other) => isInAny([other], path) || isInAny([path], other));
  }

  #names(name: string): boolean {
    return this.#input.split(/[^\w.@-]+/).includes(name);
  }
}

function relative(path: string): string {
  return posix.normalize(path.replace(WORKSPACE, "./")).replace(/\/$/, "");
}
