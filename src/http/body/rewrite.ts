/** Keeps track of positions in a text while parts of it are replaced. */

/** A stretch of a text, and what took its place. */
export type Stretch = [before: string, after: string];

const REPLACEMENTS = /(\[REDACTED(?::[\w.:-]+)?\]|REDACTED_JWT|\{\{flowtape:(?::|[\w:]+\}\}))/;

/**
 * Pairs each stretch of `before` with what redaction and path placeholders made of it in `after`. An ambiguous boundary
 * may shift, but the stretches always add up to both texts.
 */
export function align(before: string, after: string): Stretch[] {
  if (before === after) return [[before, after]];
  const pieces = after.split(REPLACEMENTS);
  const stretches: Stretch[] = [];
  let at = 0;
  let pending = "";
  for (const [index, piece] of pieces.entries()) {
    const isReplacement = index % 2 === 1;
    const isLast = index === pieces.length - 1;
    // What a replacement stands for is at least one character long.
    const earliest = index === 0 ? at : at + 1;
    let start = -1;
    if (piece && !isReplacement) start = isLast ? before.length - piece.length : before.indexOf(piece, earliest);
    if (start < at || !before.startsWith(piece, start)) {
      pending += piece;
      continue;
    }
    stretches.push([before.slice(at, start), pending], [piece, piece]);
    at = start + piece.length;
    pending = "";
  }
  stretches.push([before.slice(at), pending]);
  return stretches;
}

/** The sizes of a text's pieces after the replacements. A cut inside a replaced stretch moves to that stretch's end. */
export function carrySizes(sizes: readonly number[], stretches: Stretch[], sizeOf: (text: string) => number): number[] {
  const spans = stretches.map(([before, after]) => ({
    from: sizeOf(before),
    to: sizeOf(after),
    same: before === after,
  }));
  let [index, oldStart, newStart, cut, previous] = [0, 0, 0, 0, 0];
  return sizes.map((size) => {
    cut += size;
    let span = spans[index];
    while (span && oldStart + span.from <= cut) {
      oldStart += span.from;
      newStart += span.to;
      span = spans[++index];
    }
    let inside = 0;
    if (span && cut > oldStart) inside = span.same ? cut - oldStart : span.to;
    const carried = newStart + inside - previous;
    previous += carried;
    return carried;
  });
}

/** Changes the text that `pieces` add up to, and cuts the result at the same places. */
export function changeJoined(pieces: string[], change: (text: string) => string): string[] {
  const before = pieces.join("");
  const after = change(before);
  if (after === before) return pieces;
  const lengthOf = (text: string) => text.length;
  const sizes = pieces.map(lengthOf);
  const keepsCuts = after.length === before.length && !REPLACEMENTS.test(after);
  let at = 0;
  return (keepsCuts ? sizes : carrySizes(sizes, align(before, after), lengthOf)).map((size) => {
    at += size;
    return after.slice(at - size, at);
  });
}
