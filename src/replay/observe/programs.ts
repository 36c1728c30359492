/** What can be told of a program from the words that start it. */

import { basename } from "node:path";
import { isOwnFile } from "../../core/load/own-files.ts";
import { withoutPossibleSecrets } from "../../core/process/shown-command.ts";
import { clip } from "../../core/text.ts";
import type { ReplayContext } from "./observer.ts";

const AGENT = /^(claude|codex|opencode|pi|omp|gemini|flowtape)(\.exe|\.cmd)?$/;
const AGENT_PACKAGE = /[\\/](@anthropic-ai[\\/]claude-|@openai[\\/]codex|@google[\\/]gemini-cli|opencode-)/;

/** The command as a person would type it, without the shell that was started to run it. */
export function commandLine(words: readonly string[]): string {
  const [program = "", ...args] = withoutShell(words);
  return [/\s/.test(program) ? program : basename(program), ...args].join(" ");
}

/** The program with its path, which `commandLine` leaves out. */
export function programOf(words: readonly string[]): string {
  return withoutShell(words)[0] ?? "";
}

function withoutShell(words: readonly string[]): readonly string[] {
  const isShell = /^(ba|da|z)?sh$/.test(basename(words[0] ?? "")) && words[1] === "-c";
  return isShell ? words.slice(2) : words;
}

/** The words of that line that may name a file which the command reads. */
export function wordsRead(words: readonly string[]): string[] {
  return commandLine(words).match(/[^\s"'=;|&<()]+/g) ?? [];
}

/** The start of the line, fit for a tape or a message. */
export function shownCommand(words: readonly string[], { codec }: ReplayContext): string {
  return clip(withoutPossibleSecrets(codec.text(commandLine(words))).replace(/\s+/g, " "), 80);
}

/** A known agent, or flowtape's stand-in for an MCP server. What those read reaches the tape as their traffic. */
export function isTapedProgram(words: readonly string[]): boolean {
  const [program = "", script = ""] = words;
  const line = commandLine(words);
  if (words.length <= 3 && /[;|&]/.test(line)) return false;
  const [first = "", second = ""] = line.split(" ");
  const isStandIn = isOwnFile(script) || /[\\/]dist[\\/]cli[\\/]main\.js$/.test(script);
  return (
    AGENT.test(first === "npx" ? second : basename(first)) ||
    isStandIn ||
    [program, script].some((word) => AGENT_PACKAGE.test(word))
  );
}

export function runsGit(words: readonly string[]): boolean {
  return /(^|[\s;|&(`])git(\.exe)?(\s|$)/.test(commandLine(words));
}
