import { isObject, pathTo } from "../../core/json.ts";
import { compareValues, shown } from "../expect/compare/file.ts";
import { executedKinds, usesDeck } from "../load/case-file.ts";
import type { CaseSpec } from "../load/case-schema.ts";

export interface Change {
  message: string;
  weakens: boolean;
}

/** Keys whose list items are expectations, so removing an item weakens the case. */
const DEMANDS =
  /^(expect\.(reached|notReached|methods|failures|security\.forbidden(Tools|Hosts))|probe\.forbidden|matrix|execute)$/;
/** Keys whose list items allow something, so adding an item weakens the case. */
const EXCUSES = /^(ignore|probe\.allowedIn|expect\.security\.(allowed\w+|violations))$/;
/** Keys that hold a mapping whose entries are compared one by one. */
const TABLES = /^(|probe|expect(\.(attempts|stops|outputs|files|git|security|benchmark))?)$/;
/** Keys that allow everything when absent, so removing the whole list weakens the case. */
const ALLOW_LISTS = /^expect\.security\.allowed(Tools|Hosts)$/;

/** How a case differs from its earlier self. */
export function specChanges(before: CaseSpec, after: CaseSpec): Change[] {
  return between(comparable(before), comparable(after), "");
}

function comparable({ description, ...spec }: CaseSpec) {
  const { expect = {}, skip, tolerance = 0, compare } = spec;
  const expectsFailure = expect.error !== undefined || (expect.failures?.length ?? 0) > 0;
  return {
    ...spec,
    skip: Boolean(skip),
    tolerance,
    // `compare` is turned into a list, because the order of its globs matters.
    compare: isObject(compare) ? Object.entries(compare) : compare,
    matrix: usesDeck(spec) ? spec.matrix : undefined,
    expect: { ...expect, ok: expect.ok ?? !expectsFailure },
    execute: executedKinds(spec),
    hasDeck: usesDeck(spec),
  };
}

function between(before: unknown, after: unknown, path: string): Change[] {
  if (compareValues(before, after).length === 0) return [];
  const change = (how: string, weakens: boolean) => [{ message: `${path} ${how}`, weakens }];
  if (path === "hasDeck") return before ? [{ message: "it no longer plays a deck", weakens: true }] : [];
  if (path === "skip")
    return [{ message: `the case is ${after ? "now" : "no longer"} skipped`, weakens: after === true }];
  if (path === "tolerance") {
    const isWider = Number(after) > Number(before);
    return change(`was ${isWider ? "widened" : "narrowed"} from ${before}% to ${after}%`, isWider);
  }
  if (before === undefined && (ALLOW_LISTS.test(path) || TABLES.test(path))) return change("is new", false);
  if (after === undefined && (ALLOW_LISTS.test(path) || !(DEMANDS.test(path) || EXCUSES.test(path))))
    return change("was removed", /^(expect\.|(expected|probe|contract)$)/.test(path));
  if (DEMANDS.test(path) || EXCUSES.test(path)) {
    const [was, is] = [before, after].map((list) =>
      ((list ?? []) as unknown[]).map((item) => JSON.stringify(item)),
    ) as [string[], string[]];
    return [
      ...was.filter((item) => !is.includes(item)).flatMap((item) => change(`lost ${item}`, DEMANDS.test(path))),
      ...is.filter((item) => !was.includes(item)).flatMap((item) => change(`gained ${item}`, EXCUSES.test(path))),
    ];
  }
  if (TABLES.test(path) && isObject(before) && isObject(after)) {
    const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
    return [...keys].flatMap((key) => between(before[key], after[key], pathTo(path, key)));
  }
  if (before === undefined) return change("is new", false);
  return change(`changed from ${shown(before)} to ${shown(after)}`, asksForLess(path, before, after));
}

function asksForLess(path: string, before: unknown, after: unknown): boolean {
  if (path === "expect.ok") return after === false;
  if (path === "expect.haltedAt") return after === null;
  if (path.startsWith("expect.benchmark.")) return Number.parseFloat(String(after)) > Number.parseFloat(String(before));
  const looksForText = typeof before === "string" && /^expect\.(error$|files\b)/.test(path);
  return looksForText && (after === true || (typeof after === "string" && before.includes(after)));
}
