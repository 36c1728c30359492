import { basename } from "node:path";
import type { Command, Redirection, SyntaxNode, Word } from "unbash";
import { orNothing } from "../../core/fallible.ts";
import { escapeGlob } from "../../core/fs/paths.ts";
import { esModuleOnDemand } from "../../core/load/on-demand.ts";
import type { Invocation } from "./invocation.ts";
import { readProgram } from "./shell-programs.ts";
import { ran, type UseLog } from "./use-log.ts";
import { absolutePath, expandGlob, isFile, splitGlob } from "./workspace-paths.ts";

const unbash = esModuleOnDemand<typeof import("unbash")>("unbash");

const BETWEEN_WORDS = /[\s;|&<>()"'`]+/;

/** A shell that runs one command line. */
interface Shell {
  log: UseLog;
  /** Its current directory, which `cd` changes. */
  directory: string;
  /** All that the command line printed. */
  result: string;
  failed: boolean;
  /** Whether what is being read certainly ran, and in `directory`. Only then does a write hide a later read. */
  isSure: boolean;
  /** Whether standard input comes from a pipe or a redirection. */
  hasInput?: boolean;
}

/** Notes what a command line reads, lists and writes. Returns the directory in which it leaves the shell. */
export function readShell(source: string, given: Shell): string {
  const shell = { ...given, isSure: given.isSure && !given.failed };
  const script = orNothing(() => unbash().parse(source));
  if (!script || script.errors?.length) shell.log.unknown(ran(source));
  for (const statement of script?.commands ?? []) visit(statement, shell, source);
  return shell.directory;
}

function visit(node: SyntaxNode, shell: Shell, source: string): void {
  const apart = (child: SyntaxNode, changes: Partial<Shell> = {}) => visit(child, { ...shell, ...changes }, source);
  if (node.type === "Command") readCommand(node, shell, source);
  else if (node.type === "Statement") visit(node.command, shell, source);
  else if (node.type === "BraceGroup") visit(node.body, shell, source);
  else if (node.type === "Subshell") apart(node.body);
  else if (node.type === "CompoundList") for (const child of node.commands) visit(child, shell, source);
  else if (node.type === "Pipeline") {
    for (const [index, child] of node.commands.entries()) apart(child, { hasInput: index > 0 || shell.hasInput });
  } else if (node.type === "AndOr") {
    const { isSure } = shell;
    for (const [index, child] of node.commands.entries()) {
      // The line's exit status vouches for a chain of `&&` only when nothing follows that chain.
      const isVouchedFor = !node.operators.includes("||") && source.slice(node.end).trim() === "";
      shell.isSure = isSure && (index === 0 || isVouchedFor);
      visit(child, shell, source);
    }
    shell.isSure = isSure;
  } else if (node.type === "Redirected") {
    visit(node.command, shell, source);
    for (const redirect of node.redirects) readRedirect(redirect, shell, source.slice(node.pos, node.end));
  } else {
    // Loops, conditions and functions are not followed.
    const code = source.slice(node.pos, node.end);
    readUnknown(code, code.split(BETWEEN_WORDS), shell);
  }
}

function readCommand(command: Command, shell: Shell, source: string): void {
  const { log, directory } = shell;
  const code = source.slice(command.pos, command.end);
  const words = [command.name ?? [], command.args].flat();
  const expanded = words.map((word) => (word.type === "Word" ? expand(word, shell) : [word.text]));
  const [name = "", ...args] = withoutWrappers(expanded.flatMap((values) => values ?? []));
  const program = /^\/(usr\/(local\/)?)?bin\/[^/]+$/.test(name) ? basename(name) : name;
  const document = command.redirects.find((redirect) => redirect.type === "HereDoc")?.body.text;
  const write = (path: string) => (shell.isSure ? log.overwrite(path) : log.read(path));
  const hasInput = shell.hasInput === true || command.redirects.some(({ operator }) => operator.startsWith("<"));
  const isAlone = shell.isSure && code.trim() === source.trim();
  const read = (path: string) => (isAlone ? log.found(path, code) : log.read(path));
  const invocation: Invocation = { log, directory, args, result: shell.result, hasInput, read, write };
  const substitutes = command.prefix.some((word) => word.type === "Assignment" && /\$\(|`/.test(word.text));

  if (substitutes || expanded.includes(undefined)) {
    readUnknown(code, [name, ...args, ...code.split(BETWEEN_WORDS)], shell);
  } else if (/^(ba|z|da)?sh$/.test(program) && /^-[a-z]*c$/.test(args[0] ?? "")) readShell(args[1] ?? "", shell);
  else if (program === "cd" && args.length === 1 && args[0] !== "-") {
    shell.directory = absolutePath(directory, args[0] ?? "");
  } else if (program === "apply_patch") log.patch(document ?? args[0] ?? "", directory, write);
  else if (program !== "" && !readProgram(program, invocation)) readUnknown(code, [name, ...args], shell);
  for (const redirect of command.redirects) readRedirect(redirect, { ...shell, directory }, code);
}

function withoutWrappers(words: string[]): string[] {
  const [first = "", second = "-"] = words;
  if (first === "timeout" && /^\d/.test(second)) return withoutWrappers(words.slice(2));
  const isWrapper = (/^(command|env|nohup|exec)$/.test(first) || /^\w+=/.test(first)) && !second.startsWith("-");
  return isWrapper ? withoutWrappers(words.slice(1)) : words;
}

function readUnknown(code: string, words: readonly string[], { log, directory }: Shell): void {
  for (const word of words) {
    const path = absolutePath(directory, word.replace(/^--?[\w-]+=/, ""));
    if (isFile(path) && !/^\/(usr\/(local\/)?)?s?bin\//.test(path)) log.read(path);
  }
  log.unknown(ran(code));
}

function readRedirect(redirect: Redirection, shell: Shell, code: string): void {
  const { log, directory } = shell;
  if (redirect.type !== "Redirect") {
    const parts = (redirect.type === "HereDoc" ? redirect.body : redirect.target)?.parts ?? [];
    if (parts.some(({ type, text }) => type !== "Literal" && /\$\(|`/.test(text))) log.unknown(ran(code));
    return;
  }
  const { operator, target } = redirect;
  if (!target || (operator.endsWith("&") && /^(\d+|-)$/.test(target.value))) return;
  const [name] = expand(target, shell) ?? [];
  if (name === undefined) log.unknown(ran(code));
  else if (shell.isSure && [">", ">|", "&>", ">&"].includes(operator)) log.overwrite(absolutePath(directory, name));
  else log.read(absolutePath(directory, name));
}

/** The arguments that a word becomes; undefined when they depend on a variable or on another command. */
function expand(word: Word, { log, directory }: Shell): string[] | undefined {
  const parts = (word.parts ?? []).flatMap((part): SyntaxNode[] =>
    part.type === "DoubleQuoted" ? [...part.parts] : [part],
  );
  let pattern = "";
  let isPattern = false;
  for (const part of parts) {
    if (part.type === "Literal" || part.type === "SingleQuoted" || part.type === "AnsiCQuoted") {
      pattern += escapeGlob(part.value);
    } else if (part.type === "Glob" || part.type === "BraceExpansion") {
      pattern += part.text;
      isPattern = true;
    } else if (part.type !== "SimpleExpansion" || part.text !== "$?") return undefined;
  }
  if (!isPattern) return [word.value];
  const { folder, glob } = splitGlob(directory, pattern);
  if (!glob) return [word.value];
  log.list(directory, pattern);
  const matches = expandGlob(folder, glob.replace(/\/$/, ""));
  return matches.length > 0 ? matches : [word.value];
}
