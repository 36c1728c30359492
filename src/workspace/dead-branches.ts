/** Finds the alternatives of a glob that match nothing. The other alternatives still match, so nothing else shows it. */
import { Pattern } from "./patterns.ts";

const MOST_BRANCHES = 64;
/** The first group of alternatives that holds no other. */
const GROUP = /(?<!\\)\{((?:\\.|[^\\{}])*,(?:\\.|[^\\{}])*)\}/;
/** A list of file endings, as in `*.{js,ts}`, of which a project often has only some. */
const ENDINGS = /\.\{[\w.,]*\}$/;

/** A warning for each glob with a space beside an alternative, as in `*.{js, ts}`. */
export function spacedBranchWarnings(kind: string, globs: readonly string[]): string[] {
  return globs.flatMap((glob) => {
    const mended = glob.replace(/(?<!\\)(\{[^{}]*,[^{}]*\}|\([^()]*\|[^()]*\))/g, (group) =>
      group.replace(/\s*([{},()|])\s*/g, "$1"),
    );
    return mended === glob ? [] : `${kind}: in "${glob}" a space is part of the name to match\n  write "${mended}"`;
  });
}

/** The alternatives of `glob`, written out, that match none of `paths`. */
export function deadBranches(glob: string, paths: readonly string[]): string[] {
  const endings = /[{,]\./.test(ENDINGS.exec(glob)?.[0] ?? "") ? "" : (ENDINGS.exec(glob)?.[0] ?? "");
  const branches = [glob.slice(0, glob.length - endings.length)];
  for (let index = 0; index < branches.length && branches.length < MOST_BRANCHES; ) {
    const branch = branches[index] as string;
    const choices = GROUP.exec(branch)?.[1]?.split(",");
    if (choices) branches.splice(index, 1, ...choices.map((choice) => branch.replace(GROUP, () => choice)));
    else index++;
  }
  if (branches.length === 1) return [];
  // Only what the whole glob matches counts. Inside braces, a directory does not stand for all that is in it.
  const whole = new Pattern(glob);
  const matched = paths.filter((path) => whole.matches(path));
  return branches
    .map((branch) => new Pattern(branch + endings))
    .filter((pattern) => !matched.some((path) => pattern.matches(path)))
    .map((pattern) => pattern.glob);
}
