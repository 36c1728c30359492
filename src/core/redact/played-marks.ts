import { getOrInsert } from "../memo.ts";
import { marksIn } from "./marks.ts";

/** Where a run took a mark from, in place of the secret that was there when it was recorded. */
export type MarkSource =
  | { type: "task"; key: string; tapeId: string }
  /** An answer to the calls of an owner, which is named. */
  | { type: "reply"; owner: string }
  | { type: "kwargs" };

export interface PlayedMark {
  mark: string;
  sources: MarkSource[];
}

/** The marks that a run's code has been given. Any other text of that form is the code's own, and may be sent. */
export class PlayedMarks {
  readonly #sources = new Map<string, Map<string, MarkSource>>();

  get isEmpty(): boolean {
    return this.#sources.size === 0;
  }

  add(marks: readonly string[], source: MarkSource): void {
    for (const mark of marks) getOrInsert(this.#sources, mark, () => new Map()).set(JSON.stringify(source), source);
  }

  /** The played marks that `text` holds, plain or as a URL spells them. */
  foundIn(text: string): PlayedMark[] {
    if (!text.includes("REDACTED")) return [];
    const plain = text.replace(/%(5B|5D|3A)/gi, decodeURIComponent);
    return marksIn(plain).flatMap((mark) => {
      const sources = this.#sources.get(mark);
      return sources ? [{ mark, sources: [...sources.values()] }] : [];
    });
  }
}
