/** How an expected file or value differs from the one that a run gave. */
import { extname } from "node:path";
import { diffValues } from "../../../core/diff/diff.ts";
import { messageOf } from "../../../core/errors.ts";
import { orNothing } from "../../../core/fallible.ts";
import { decodeText, parseJson } from "../../../core/fs/typed-file.ts";
import { agree } from "../../../core/json.ts";
import { clip, formatBytes } from "../../../core/text.ts";
import { hunksOf } from "../../../upkeep/read/file-diff.ts";
import type { Comparison } from "../../load/case-schema.ts";
import { type Cell, readWorkbook, type Workbook } from "./workbook.ts";

export interface Rule {
  as: Comparison;
  /** In percent. */
  tolerance: number;
}

export function comparisonFor(path: string): Comparison {
  const ending = extname(path).toLowerCase();
  if (ending === ".json") return "json";
  return ending === ".xlsx" || ending === ".xlsm" ? "xlsx" : "text";
}

/** The lines that say how two files differ; none when they agree. */
export function compareFiles(expected: Buffer, actual: Buffer, { as, tolerance }: Rule): string[] {
  if (as === "tree" || expected.equals(actual)) return [];
  if (as === "text") return compareTexts(expected, actual);
  const both = <Content>(
    read: (bytes: Buffer) => Content,
    compare: (a: Content, b: Content, by: number) => string[],
  ) => {
    let whose = "the expected file";
    try {
      const wanted = read(expected);
      whose = "the run's file";
      return compare(wanted, read(actual), tolerance);
    } catch (error) {
      return [`${whose}: ${messageOf(error)}`];
    }
  };
  return as === "json"
    ? both((bytes) => parseJson(decodeText(bytes)), compareValues)
    : both(readWorkbook, compareWorkbooks);
}

/** Undefined for a binary file. */
export function textIn(bytes: Buffer): string | undefined {
  const text = orNothing(() => decodeText(bytes));
  const isUtf16 = bytes.subarray(0, 2).some((byte) => byte >= 0xfe);
  return (isUtf16 ? text?.includes("\0") : bytes.includes(0)) ? undefined : text?.replaceAll("\r\n", "\n");
}

function compareTexts(expected: Buffer, actual: Buffer): string[] {
  const [wanted, found] = [textIn(expected), textIn(actual)];
  if (wanted === undefined || found === undefined)
    return [`the bytes differ (expected ${formatBytes(expected.length)}, got ${formatBytes(actual.length)})`];
  if (wanted === found) return [];
  const lines = hunksOf(wanted, found, 1).split("\n");
  return lines.map((line) => clip(line, 400));
}

function compareWorkbooks(expected: Workbook, actual: Workbook, tolerance: number): string[] {
  const [wanted, found] = [[...expected.keys()], [...actual.keys()]];
  const differences = agree(wanted, found) ? [] : [`sheets: ${mismatch(wanted, found)}`];
  for (const [name, cells] of expected) {
    const others = actual.get(name);
    for (const reference of others ? new Set([...cells.keys(), ...others.keys()]) : []) {
      const difference = compareCells(cells.get(reference) ?? {}, others?.get(reference) ?? {}, tolerance);
      if (difference) differences.push(`${name}!${reference}: ${difference}`);
    }
  }
  return differences;
}

function compareCells(expected: Cell, actual: Cell, tolerance: number): string | undefined {
  const describe = ({ formula, value }: Cell) =>
    formula !== undefined
      ? `the formula =${clip(formula, 160)}`
      : `${value === undefined ? "" : "the literal "}${shown(value)}`;
  const differs = `expected ${describe(expected)}, got ${describe(actual)}`;
  if ((expected.formula === undefined) !== (actual.formula === undefined)) return differs;
  const [wanted, found] = [expected.value, actual.value];
  // Libraries write formulas with no result, or with 0. Then only the formulas' text can show whether they agree.
  if (expected.formula !== undefined && (wanted === undefined || found === undefined || (wanted === 0 && found === 0)))
    return spelling(expected.formula) === spelling(actual.formula ?? "") ? undefined : differs;
  return isWithin(wanted, found, tolerance) ? undefined : mismatch(wanted, found, tolerance);
}

function spelling(formula: string): string {
  return formula
    .replace(/^=/, "")
    .replace(/("[^"]*")|[^"]+/g, (code, text) => text ?? code.replace(/\s|_xlfn\./g, "").toUpperCase());
}

/** `tolerance` is in percent of the expected number, so an expected 0 must be 0. */
function isWithin(expected: unknown, actual: unknown, tolerance: number): boolean {
  if (expected === actual) return true;
  if (typeof expected !== "number" || typeof actual !== "number") return false;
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
  const isEqual = (wanted: unknown, found: unknown) => isWithin(wanted, found, tolerance);
  return diffValues(path, expected, actual, { isEqual }).map(({ path: place, before, after, absent }) => {
    const [wanted, found] = [absent === "before" ? undefined : before, absent === "after" ? undefined : after];
    return `${place && `${place}: `}${mismatch(wanted, found, tolerance)}`;
  });
}
