/** Two conversations, lined up turn by turn. */
import { diffArrays } from "diff";
import { fitsRedacted } from "../../core/redact/marks.ts";

/** A turn's number in its own conversation, and all that is new in it. */
export interface TurnText {
  turn: number;
  text: string;
}

/** A side is absent where only the other conversation has such a turn. */
export interface TurnPair {
  before?: TurnText;
  after?: TurnText;
  isSame: boolean;
}

/** Pairs equal turns first, so that one added turn does not make all later ones differ. */
export function lineUp(before: string[], after: string[]): TurnPair[] {
  const [old, current] = [numbered(before), numbered(after)];
  const pairs: TurnPair[] = [];
  let unpaired: TurnPair[] = [];
  for (const { added, removed, count } of diffArrays(before, after, { comparator: fitsRedacted })) {
    if (!added) unpaired = [];
    for (let left = count; left > 0; left--) {
      const replaced = unpaired.length > 0 && added ? unpaired.shift() : undefined;
      const pair = replaced ?? { before: added ? undefined : old.shift(), isSame: !added && !removed };
      if (!replaced) pairs.push(pair);
      if (removed) unpaired.push(pair);
      else pair.after = current.shift();
    }
  }
  return pairs;
}

function numbered(texts: string[]): TurnText[] {
  return texts.map((text, at) => ({ turn: at + 1, text }));
}
