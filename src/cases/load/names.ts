import { suggest } from "../../core/nearest.ts";
import { escapeRegExp } from "../../core/text.ts";
import type { Definition } from "../../flow/declare/definition.ts";
import { type NamedTask, namesOfTask } from "../../tape/names.ts";
import type { Call } from "../run/evidence.ts";
import type { CaseSpec } from "./case-schema.ts";

/** Whether `word`, from a case, names this task. */
export function names(word: string, task: NamedTask): boolean {
  return namesOfTask(task).includes(word.normalize("NFC"));
}

/**
 * A problem for each kind or key in a case that fits no declared kind. Otherwise a typo under `notReached` would always
 * pass.
 */
export function unknownNames(spec: CaseSpec, declared: readonly Definition[], called: NamedTask[] = []): string[] {
  const { reached = [], notReached = [], attempts, stops, outputs } = spec.expect ?? {};
  const scripted = spec.verdicts?.map(({ task }) => task) ?? [];
  const words = new Set([
    ...scripted,
    ...reached,
    ...notReached,
    ...Object.keys({ ...attempts, ...stops, ...outputs }),
  ]);
  const kinds = [...new Set(declared.map(({ kind }) => kind))];
  const sources = new Set(declared.flatMap(({ site }) => site.files.map(({ text }) => text)));
  const isKnown = (word: string) => {
    const family = word.replace(/~\d+$/, "");
    const ownKey = new RegExp(`\\bkey:\\s*["'\`]${escapeRegExp(family.split("-")[0] ?? "")}["'\`$-]`);
    return (
      kinds.some((kind) => `/${family}-`.includes(`/${kind}-`)) ||
      called.some((task) => names(word, task)) ||
      [...sources].some((text) => ownKey.test(text))
    );
  };
  const unknown = [...words].filter((word) => !isKnown(word));
  if (spec.contract && !kinds.includes(spec.contract.task)) unknown.push(spec.contract.task);
  // A mistyped kind would be played, and its code never tested.
  for (const word of spec.execute ?? []) if (/^[\w-]+$/.test(word) && !kinds.includes(word)) unknown.push(word);
  return unknown.map((word) => `the flow declares no kind for "${word}"${suggest(word, kinds)}`);
}

/**
 * Warns of keys that must not be reached and whose unit appears nowhere in the run, since a mistyped one would always
 * pass. It is only a warning, because the unit may be rightly absent.
 */
export function doubtfulNames(
  { expect = {}, kwargs }: CaseSpec,
  declared: readonly Definition[],
  calls: Call[],
): string[] {
  const never = Object.entries(expect.attempts ?? {}).flatMap(([word, count]) => (count === 0 ? [word] : []));
  const units = new Set(calls.flatMap(({ unit }) => unit ?? []));
  const written = [
    JSON.stringify(kwargs ?? null),
    ...declared.flatMap(({ site }) => site.files.map(({ text }) => text)),
  ];
  return [...new Set([...(expect.notReached ?? []), ...never])].flatMap((word) => {
    const family = word.replace(/~\d+$/, "").normalize("NFC");
    const meant = declared.flatMap(({ kind }) =>
      `${family}-`.startsWith(`${kind}-`) ? [family.slice(kind.length + 1)] : [],
    );
    const isSeen = (unit: string) => unit === "" || units.has(unit) || written.some((text) => text.includes(unit));
    const [unit] = meant;
    if (unit === undefined || meant.some(isSeen)) return [];
    return `${word} may be mistyped: no task of this run has the unit "${unit}"${suggest(unit, units)}`;
  });
}
