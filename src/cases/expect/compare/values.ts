import { isObject, ownEntry, pathTo } from "../../../core/json.ts";
import { clip } from "../../../core/text.ts";

/** `tolerance` is in percent of the expected number, so an expected 0 must be 0. */
export function isWithin(expected: number, actual: number, tolerance: number): boolean {
  if (expected === actual) return true;
  // The last factor keeps a number that lies exactly on the limit from failing by rounding.
  return (
    Number.isFinite(expected) && Math.abs(actual - expected) <= (Math.abs(expected) * tolerance * (1 + 1e-9)) / 100
  );
}

export function shown(value: unknown): string {
  if (value === undefined) return "nothing";
  return clip(typeof value === "number" ? String(value) : JSON.stringify(value), 160);
}

export function mismatch(expected: unknown, actual: unknown, tolerance = 0): string {
  const margin = tolerance > 0 && typeof expected === "number" ? ` ± ${tolerance}%` : "";
  return `expected ${shown(expected)}${margin}, got ${shown(actual)}`;
}

/** One line for each place at which two JSON values differ. The order of keys does not count. */
export function compareValues(expected: unknown, actual: unknown, tolerance = 0, path = ""): string[] {
  if (Array.isArray(expected) && Array.isArray(actual)) {
    const longer = expected.length > actual.length ? expected : actual;
    return longer.flatMap((_, at) => compareValues(expected[at], actual[at], tolerance, pathTo(path, at)));
  }
  if (isObject(expected) && isObject(actual)) {
    return [...new Set([...Object.keys(expected), ...Object.keys(actual)])].flatMap((key) =>
      compareValues(ownEntry(expected, key), ownEntry(actual, key), tolerance, pathTo(path, key)),
    );
  }
  const areNumbers = typeof expected === "number" && typeof actual === "number";
  if (areNumbers ? isWithin(expected, actual, tolerance) : expected === actual) return [];
  return [`${path ? `${path}: ` : ""}${mismatch(expected, actual, tolerance)}`];
}
