import type { WarningCode } from "../context/run-context.ts";
import { printable } from "../core/text.ts";
import type { RunEvent } from "../core/types/events.ts";
import type { Codec } from "../fingerprint/codec.ts";
import type { UndeclaredChanges } from "../tape/format.ts";

const MOST_UNDECLARED_WARNINGS = 50;

/** The default `onEvent`. It prints warnings to stderr. */
export function printWarnings(event: RunEvent): void {
  if (event.event === "warning") process.stderr.write(`flowtape: warning: ${printable(event.message)}\n`);
}

/** A run's warnings and problems, each once and redacted. */
export class Findings {
  readonly warnings = new Set<string>();
  /** The warnings that were given a code. */
  readonly coded: { code: WarningCode; message: string }[] = [];
  readonly problems = new Set<string>();
  /** The keys of the tasks whose failure is one of the `problems`. */
  readonly explained = new Set<string>();
  /**
   * The tapes that were played stale. They join `problems` only after the deck is written, so that it is not marked as
   * a failed run.
   */
  readonly stale = new Set<string>();
  readonly #codec: Codec;
  readonly #emit: (event: RunEvent) => void;

  constructor(codec: Codec, emit: (event: RunEvent) => void) {
    this.#codec = codec;
    this.#emit = emit;
  }

  readonly warn = (text: string, code?: WarningCode, cause?: string): void => {
    const message = this.#codec.redactor.text(text);
    if (this.warnings.has(message)) return;
    this.warnings.add(message);
    if (code) this.coded.push({ code, message });
    this.#emit({ event: "warning", message, ...(cause && { cause }) });
  };

  readonly fail = (text: string, failedKey?: string): void => {
    if (failedKey !== undefined) this.explained.add(this.#codec.redactor.text(failedKey));
    this.problems.add(this.#codec.redactor.text(text));
  };

  /** `isRepeated` tells the paths that a tape holds, or that the flow's own code wrote. */
  undeclared(changes: UndeclaredChanges, isRepeated: (path: string) => boolean): void {
    const all = Object.entries(changes).flatMap(([how, paths]) =>
      paths.filter((path) => !isRepeated(path)).map((path) => `${path} was ${how}`),
    );
    for (const change of all.slice(0, MOST_UNDECLARED_WARNINGS)) {
      this.warn(`undeclared change: ${change}, and no task's changes covers it, so a replay will not repeat that`);
    }
    if (all.length > MOST_UNDECLARED_WARNINGS)
      this.warn(`and ${all.length - MOST_UNDECLARED_WARNINGS} more undeclared changes`);
  }
}
