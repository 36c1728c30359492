import { stripVTControlCharacters } from "node:util";
import { clip } from "../text.ts";

/** What Node prints above an uncaught error: its place, its line of source, and a caret under that. */
const THROW_SITE = /^\S.*:\d+\n.*\n[ \t]*\^+$/gm;
/** A stack frame, with the error's own fields where they follow the last one, and Node's closing line. */
const STACK = /^[ \t]+at .*\{\n(?:[ \t].*\n)*\}$|^[ \t]+at .*$|^Node\.js v\d.*$/gm;
const ERROR_LINE = /^(?:[\w.]*(?:error|exception)|fatal|panic)\b/i;

/**
 * The lines of a failed program's output that say why, at most `most`. The last line that names an error comes first,
 * however much was printed after it, since a summary may show only one line.
 */
export function failureLines(output: string, most = 8): string {
  const text = stripVTControlCharacters(output.slice(-65_536)).replaceAll("\r\n", "\n");
  const lines = text
    .replace(THROW_SITE, "")
    .replace(STACK, "")
    .split("\n")
    .filter((line) => line.trim() !== "");
  const at = lines.findLastIndex((line) => ERROR_LINE.test(line));
  const error = at < 0 ? [] : lines.splice(at, 1).map((line) => clip(line, 500));
  const rest = lines.slice(error.length - most).join("\n");
  return [...error, rest.slice(-125 * most)].join("\n").trim();
}
