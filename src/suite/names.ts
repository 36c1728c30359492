import { suggest } from "../core/nearest.ts";
import { escapeRegExp } from "../core/text.ts";
import type { Definition } from "../flow/definition.ts";
import type { CaseSpec } from "./case-schema.ts";

/** Whether a case's word for a task means this one: its kind, its very key, or the key that its family shares. */
export function names(word: string, { kind, key }: { kind: string; key: string }): boolean {
  return [kind, key, key.replace(/~\d+$/, "")].includes(word.normalize("NFC"));
}

/** A problem for each kind or key in a case that no declaration can give, since `notReached` would pass on it for ever. */
export function unknownNames(
  spec: CaseSpec,
  declared: readonly Definition[],
  called: { kind: string; key: string }[] = [],
): string[] {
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
      kinds.some((kind) => family === kind || family.startsWith(`${kind}-`)) ||
      called.some((task) => names(word, task)) ||
      [...sources].some((text) => ownKey.test(text))
    );
  };
  const unknown = [...words].filter((word) => !isKnown(word));
  if (spec.contract && !kinds.includes(spec.contract.task)) unknown.push(spec.contract.task);
  return unknown.map((word) => `the flow declares no kind for "${word}"${suggest(word, kinds)}`);
}
