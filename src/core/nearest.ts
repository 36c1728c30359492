/** The candidate that `word` most likely is a misspelling of. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const typed = word.toLowerCase().slice(0, 200);
  let best: string | undefined;
  let least = Math.max(2, Math.floor(typed.length / 2)) + 1;
  for (const candidate of candidates) {
    const known = candidate.toLowerCase().slice(0, 200);
    const distance = Math.min(
      editDistance(typed, known),
      known.startsWith(typed) || typed.startsWith(known) ? 2 : least,
    );
    if (distance < least) [best, least] = [candidate, distance];
  }
  return best;
}

/** A suffix for an error about `word`: the likely spelling, or else the choices. */
export function suggest(word: string, candidates: Iterable<string>): string {
  const choices = [...candidates];
  const likely = nearest(word, choices);
  if (likely !== undefined) return `; did you mean "${likely}"?`;
  return choices.length === 0 ? "" : `; known: ${choices.slice(0, 24).join(", ")}${choices.length > 24 ? ", …" : ""}`;
}

function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let line = 0; line < from.length; line++) {
    const next = [line + 1];
    for (let column = 0; column < to.length; column++) {
      const replace = (row[column] as number) + (from[line] === to[column] ? 0 : 1);
      next.push(Math.min(replace, (row[column + 1] as number) + 1, (next[column] as number) + 1));
    }
    row = next;
  }
  return row[to.length] as number;
}
