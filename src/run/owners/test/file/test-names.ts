import { existsSync, readFileSync } from "node:fs";
import { sha256 } from "../../../../core/hash.ts";
import { lazy } from "../../../../core/memo.ts";
import { unobserved } from "../../../../core/process/activity.ts";
import { looksGenerated } from "../../../../core/redact/likeness.ts";
import { Redactor } from "../../../../core/redact/redactor.ts";
import { escapeRegExp } from "../../../../core/text.ts";
import { version1Redactor } from "../../../../fingerprint/version-1/rules.ts";
import { VolatileKinds } from "../../../../http/match/volatile-kinds.ts";
/** The name of the tapes that belong to no test. */
export const FILE_SCOPE = "(file)";

export const TITLE_SEPARATOR = " > ";

/** One of the runner's own test objects, with the titles of its suites and then its own. */
export type DeclaredTest = [test: object, titles: string[]];

/**
 * Names each test `suite > title`, or `suite > title #2` for a second of that name. Skipped tests must be among them, so
 * that a filter never changes a name.
 */
export function nameTests(tests: DeclaredTest[]): Map<object, string> {
  const titles = tests.map(([test, path]) => [test, path.join(TITLE_SEPARATOR)] as const);
  const literal = new Set(titles.map(([, title]) => title));
  const counts = new Map([[FILE_SCOPE, 1]]);
  return new Map(
    titles.map(([test, title]) => {
      let count = (counts.get(title) ?? 0) + 1;
      while (count > 1 && literal.has(`${title} #${count}`)) count++;
      counts.set(title, count);
      return [test, count === 1 ? title : `${title} #${count}`];
    }),
  );
}

/**
 * Whether a file's `source` still spells out the title of a test that is not among those `declared`, as it does for one
 * under a condition. If a declared test has that title too, the suites' titles must be there as well, or it has only moved.
 */
export function mayBeDeclared(name: string, declared: string[], source: string): boolean {
  const unescaped = source.replaceAll("\\", "");
  const isSpelled = (title: string) => {
    const text = escapeRegExp(title.replaceAll("\\", ""));
    return new RegExp(`["'\`]${text}["'\`]|(def|class) ${text}\\b`).test(unescaped);
  };
  const titles = name.replace(/ #\d+$/, "").split(TITLE_SEPARATOR);
  // A title may hold the separator.
  const at = titles.findIndex((_, start) => isSpelled(titles.slice(start).join(TITLE_SEPARATOR)));
  // Or it may end like the name of a second test.
  if (at < 0) return isSpelled(name.split(TITLE_SEPARATOR).at(-1) as string);
  const own = titles.slice(at).join(TITLE_SEPARATOR);
  const isShared = declared.some((other) => other === own || other.endsWith(TITLE_SEPARATOR + own));
  return !isShared || titles.slice(0, at).every(isSpelled);
}

/** By each `added` name, the one that is `gone` and has the same title in another suite, or else is the only one left. */
export function likelyOldNames(added: string[], gone: string[]): Map<string, string> {
  const titleOf = (name: string) => name.split(TITLE_SEPARATOR).at(-1);
  const found = new Map<string, string>();
  for (const name of added) {
    const [old, rival] = gone.filter((other) => titleOf(other) === titleOf(name));
    if (old !== undefined && rival === undefined && ![...found.values()].includes(old)) found.set(name, old);
  }
  const [name, ...moreAdded] = added.filter((one) => !found.has(one));
  const [old, ...moreGone] = gone.filter((one) => ![...found.values()].includes(one));
  if (name !== undefined && old !== undefined && moreAdded.length + moreGone.length === 0) found.set(name, old);
  return found;
}

const IDS = new VolatileKinds(["uuid", "timestamp", "id"]);

/**
 * Gives the function that puts `<uuid>`, `<timestamp>` or `<id>` into a title of the file at `path`, in place of each id
 * that differs in each run, such as the `test_id` that LangSmith adds.
 */
export function generatedIdHider(path: string, redactor: Redactor): (title: string) => string {
  // The deck of a whole session has no file.
  const source = lazy(() => unobserved(() => (existsSync(path) ? readFileSync(path, "utf8") : "")));
  return (title) => {
    const hidden = IDS.inText(title, (value, kind) => {
      const isWord = kind === "id" && !looksGenerated(value);
      return isWord || source().includes(value) ? value : `<${kind}>`;
    });
    // A secret is found by its whole shape, so hiding a piece of it would leave the rest on the tape.
    return hidden === title || redactedName(title, redactor) !== title ? title : hidden;
  };
}

const KEY_SHAPES = new Redactor([], {});

/** A test's title as its tape is named: with any secret redacted, and then a hash so that two titles still differ. */
export function storableName(name: string, redactor: Redactor): string {
  const clean = redactedName(name, redactor);
  return clean === name ? name : `${clean} ${sha256(name).slice(0, 8)}`;
}

export function redactedName(name: string, redactor: Redactor): string {
  // Keys are hidden by their shape first, so that the name is the same on a machine that has no such variable.
  // Version 1's rules stay, so that its tapes are found. The hash after a name keeps titles apart, whatever those rules hide.
  return redactor.known(version1Redactor(redactor).text(version1Redactor(KEY_SHAPES).text(name)));
}
