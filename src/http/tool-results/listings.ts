/** Compares what an agent lists by its meaning: which entries there are, and not their order or where the checkout lies. */
import { byCodeUnit } from "../../core/fs/paths.ts";
import type { Sight } from "../../core/types/relay.ts";
import { withoutLocalState } from "./git-status.ts";
import { pathsInTree, ungrouped } from "./omp-trees.ts";
import { type Printed, printedBy, within } from "./printed.ts";
import type { ToolCall } from "./tool-call.ts";
import { Unseen } from "./unseen.ts";

/** A line of `ls -l` whose time has been taken out: its type, whether it can be run, its size, and its name. */
const LONG_ENTRY = /^([-dl])[-r][-w]([-xsS])[-rwxsStT]{6}[.+@]? +\d+ +\S+ +\S+ +(\S+) (.+)$/;
/** What the programs say in place of entries, or of how many there are. */
const COUNT_OR_NOTHING =
  /^(\((empty|no output|Bash completed with no output|\d+ (entries|ignored))\)|No (files|matches) found\.?|Found \d+ (total )?(files?|file\(s\)|match(es)?|occurrences?)\b.*|--)$/;
/** The file that a search's line names, as in `a.js:12:text`, `a.js-11-context`, `a.js:text` or `a.js`. */
const NAMED_FILE = /^([^\s:]+?)([:-])\d+\2|^([^\s:]*[./][^\s:]*)(?::|$)/;
/** The line that opens one file's matches, in the Gemini CLI and in opencode. */
const FILE_HEADING = /^(?:File: (.+)|(\S.*):)$/;
const NUMBERED_LINE = /^(L\d+[:-]|\s+Line \d+: )/;

/** The function that reduces a text of this call's result to what is compared. Undefined if the call lists nothing. */
export function comparedListing(call: ToolCall, sight: Sight | undefined): ((text: string) => string) | undefined {
  const printed = printedBy(call);
  const listings = printed.filter(({ kind }) => kind !== "label" && kind !== "content");
  const unseen = new Unseen(sight, call.input);
  if (call.name === "read") return (text) => directoryRead(text, call, unseen);
  if (listings.length === 0) return undefined;
  const of = (kind: Printed["kind"]) => listings.find((one) => one.kind === kind);
  return (text) => {
    // The Gemini CLI puts a label before the first line of a command's output.
    let lines = text.replace(/^Output: /m, "Output:\n").split("\n");
    // Its search starts each path with the name of the workspace's folder.
    if (/ across \d+ workspace directories/.test(lines[0] ?? ""))
      lines = lines.map((line) => line.replace(/^File: [^/]+\//, "File: "));
    if (call.name === "glob" || call.name === "grep") lines = ungrouped(lines);
    const entries = of("entries");
    const status = of("status");
    if (entries) lines = withShortEntries(lines, entries.directory, unseen);
    if (status) lines = withoutLocalState(lines, (path) => unseen.isUncommitted(within(status.directory, path)));
    // Beside a file's content, only the lines above are sure to be a listing's.
    if (printed.some(({ kind }) => kind === "content")) return lines.join("\n").trim();
    return asSets(lines, printed, unseen).join("\n");
  };
}

/** The Gemini CLI draws the workspace as a tree in a subagent's prompt. It becomes a list of the paths that count. */
export function withComparedTree(prompt: string, sight: Sight | undefined): string {
  if (!prompt.includes("\n- **Directory Structure:**\n")) return prompt;
  const unseen = new Unseen(sight, "");
  const folders: string[] = [];
  return prompt
    .replace(/(?<=\nShowing up to \d+ items \(files \+ folders\)\.).*/g, "")
    .replace(/\n([│ ]*)[├└]───(.*)/g, (_, indent: string, name: string) => {
      folders.splice(indent.length / 4, Infinity, name.replace(/\/(\.\.\.)?$/, ""));
      return unseen.isUnlisted(folders.join("/")) ? "" : `\n${folders.join("/")}`;
    });
}

/** opencode and omp list a directory that they are asked to read. */
function directoryRead(text: string, { input }: ToolCall, unseen: Unseen): string {
  const tree = pathsInTree(text);
  if (tree) {
    const folder = /"path":\s*"([^"]*)"/.exec(input)?.[1] ?? ".";
    return tree
      .filter((path) => !unseen.isUnlisted(within(folder, path)))
      .sort(byCodeUnit)
      .join("\n");
  }
  const [, directory] = /^<path>(.*)<\/path>\n<type>directory<\/type>\n/.exec(text) ?? [];
  if (directory === undefined) return text;
  const isShown = (line: string) => !COUNT_OR_NOTHING.test(line) && !unseen.isUnlisted(within(directory, line));
  return text.split("\n").filter(isShown).join("\n");
}

/**
 * Of a line of `ls -l`, the owner, the link count and most of the mode follow from the checkout. The size counts where a
 * file is asked about, and not where a directory is listed, as in a plain `ls`.
 */
function withShortEntries(lines: string[], start: string, unseen: Unseen): string[] {
  let directory = start;
  let listsDirectory = false;
  return lines.flatMap((line, at) => {
    if (/^total [\d.,]+[KMG]?$/.test(line) && LONG_ENTRY.test(lines[at + 1] ?? "")) {
      listsDirectory = true;
      directory = /^(.+):$/.exec(lines[at - 1] ?? "")?.[1] ?? start;
      return [];
    }
    const [, type, runs, size, name] = LONG_ENTRY.exec(line) ?? [];
    listsDirectory &&= name !== undefined;
    if (name === undefined) return line;
    const path = within(directory, name.replace(/ -> .*/, ""));
    if (listsDirectory && (/^\.\.?\/?$/.test(name) || unseen.isUnlisted(path))) return [];
    return `${type}${runs} ${listsDirectory || type !== "-" ? "" : `${size} `}${name}`;
  });
}

/** Splits the output where the command's own `echo` does, and puts each listing that stands alone in order. */
function asSets(lines: string[], printed: Printed[], unseen: Unseen): string[] {
  const compared: string[] = [];
  let rest = lines.filter((line) => !COUNT_OR_NOTHING.test(line));
  let pending: Printed[] = [];
  const flush = (end: number) => {
    const [only, ...others] = pending;
    const section = rest.slice(0, end);
    // Sorting two listings together would hide that an entry has moved from one to the other.
    const done = only && others.length === 0 ? asSet(section, only, unseen) : section.filter(Boolean);
    for (const line of done) compared.push(line);
    rest = rest.slice(end);
    pending = [];
  };
  for (const one of printed) {
    const label = one.kind === "label" && one.operands.length > 0 ? rest.indexOf(one.operands.join(" ")) : -1;
    if (label >= 0) {
      flush(label);
      flush(1);
    } else if (one.kind !== "label") pending.push(one);
  }
  flush(rest.length);
  return compared;
}

function asSet(lines: string[], listing: Printed, unseen: Unseen): string[] {
  const { kind, directory } = listing;
  if (kind === "status") return lines.filter(Boolean);
  if (kind === "matches") return byFile(lines, listing, unseen);
  let heading = "";
  const entries = lines.flatMap((line) => {
    const named = kind === "entries" ? /^(?:Directory listing for )?(.+):$/.exec(line)?.[1] : undefined;
    if (named !== undefined && named !== "Output") heading = named;
    const name = kind === "entries" ? line.replace(/^\[DIR\] | \(\d+ bytes\)$/g, "") : line;
    const path = within(heading || directory, named === undefined ? name : ".");
    if (line === "" || unseen.isUnlisted(path) || (kind === "tracked" && unseen.isUncommitted(path))) return [];
    const entry = kind === "entries" ? line.replace(/ \(\d+ bytes\)$/, "") : line;
    return heading && named === undefined ? `${heading}: ${entry}` : entry;
  });
  return entries.sort(byCodeUnit);
}

/** A search's lines by their file. The lines of one file keep their order, and so does any line that names none. */
function byFile(lines: string[], { directory, operands }: Printed, unseen: Unseen): string[] {
  const bare = (path: string) => path.replace(/^\.(\/|$)/, "");
  const isSearched = (file: string) =>
    operands.length === 0 || operands.some((operand) => bare(file).startsWith(bare(operand.replace(/[*?[].*/, ""))));
  let heading: string | undefined;
  const found = lines.flatMap((line, at) => {
    const opens = NUMBERED_LINE.test(lines[at + 1] ?? "") ? FILE_HEADING.exec(line) : null;
    if (opens) heading = opens[1] ?? opens[2];
    else if (!NUMBERED_LINE.test(line)) heading = undefined;
    const named = NAMED_FILE.exec(line);
    const file = heading ?? named?.[1] ?? named?.[3];
    if (line === "" || line === "---") return [];
    if (file === undefined || !isSearched(file)) return { file: "", line };
    return unseen.isHidden(within(directory, file)) ? [] : { file, line };
  });
  return found.sort((a, b) => byCodeUnit(a.file, b.file)).map(({ line }) => line);
}
