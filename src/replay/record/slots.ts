import type { TaskCall } from "../../context/task-backend.ts";
import { numbered } from "../../tape/names.ts";

/** Among calls with one family and one fingerprint: those whose tape was stored under another call's number. */
interface Strays {
  calls: Set<number>;
  highest: number;
}

/**
 * Picks the number under which each call's tape is stored, such as 2 for `review~2`, so that a replay of the same calls
 * gives each its own tape. Among tapes with equal fingerprints, a replay takes the call's own number first, and then the
 * lowest. So once a call's tape has another number, later equal calls must get higher ones, and none may get that call's.
 */
export class Slots {
  readonly #reserved = new Set<string>();
  readonly #strays = new Map<string, Strays>();

  isFree(id: string): boolean {
    return !this.#reserved.has(id);
  }

  /** Takes `preferred` if it can, else the call's own place, else the first that will do. */
  take(family: string, call: TaskCall, preferred = 0): number {
    const strays = this.#strays.get(equalsOf(family, call));
    const fits = (n: number) => n > (strays?.highest ?? 0) && !strays?.calls.has(n) && this.isFree(numbered(family, n));
    let number = [preferred, call.call].find(fits) ?? (strays?.highest ?? 0) + 1;
    while (!fits(number)) number++;
    this.occupy(family, call, number);
    return number;
  }

  /** Takes a place that is known to be free. */
  occupy(family: string, call: TaskCall, number: number): void {
    this.#reserved.add(numbered(family, number));
    if (number === call.call) return;
    const equals = equalsOf(family, call);
    const { calls = new Set<number>(), highest = 0 } = this.#strays.get(equals) ?? {};
    this.#strays.set(equals, { calls: calls.add(call.call), highest: Math.max(highest, number) });
  }
}

function equalsOf(family: string, { fingerprint }: TaskCall): string {
  return `${family} ${typeof fingerprint === "string" ? "" : fingerprint.fingerprint}`;
}
