import { anyOf } from "../text.ts";
import { isGenericMark, isWhollyRedacted, knownMark } from "./marks.ts";

export interface Variable {
  name: string;
  value: string;
  /** The value as it would be stored today. */
  hidden: string;
  /** Whether a mark with its name stands for all of it. */
  isWhollySecret: boolean;
}

/** Returns the function that puts these variables' values in the places of their marks. */
export function restorer(variables: readonly Variable[]): (stored: string) => string {
  const values = new Map<string, string | undefined>();
  // Two values that are stored alike cannot be told apart, so neither is put back.
  const add = (stored: string, value: string) =>
    values.set(stored, values.has(stored) && values.get(stored) !== value ? undefined : value);
  for (const { name, value, hidden, isWhollySecret } of variables) {
    const mark = knownMark(name);
    if (isWhollySecret && !isGenericMark(mark)) add(mark, value);
    // This finds a URL with its password, a JWT by its claims, and a guess by its digest.
    if (hidden !== value && !isWhollyRedacted(hidden)) add(hidden, value);
  }
  const pattern = new RegExp(anyOf(values.keys()), "g");
  return (stored) => stored.replace(pattern, (found) => values.get(found) ?? found);
}
