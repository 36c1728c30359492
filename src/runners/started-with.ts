/** The flags that a test run was started with. A proposed command keeps them, or it might load no flowtape and spend. */

import { existsSync } from "node:fs";
import { isAbsolute, relative, resolve } from "node:path";
import { pathWithin, toPosix } from "../core/fs/paths.ts";

/** Node's flags that decide how a file loads. The others are for debugging, or are defaults that Node 24 spells out. */
const LOADING_FLAG =
  /^--(import|require|loader|conditions|env-file|test-global-setup|test-timeout=[^0]|(no-)?experimental-(?!test-(cov|iso)))/;
const NODE_ALIASES: Record<string, string> = { "-r": "--require", "-C": "--conditions" };

/** A flag, followed by its values. */
type Flag = [name: string, ...values: string[]];
type IsValue = (word: string, flag: Flag) => boolean;

/** The flags among `words`. A word that is no flag's value names a file, and is left out. */
export function flagsIn(words: string[], isValue: IsValue = () => true): Flag[] {
  const flags: Flag[] = [];
  let open: Flag | undefined;
  for (const word of words) {
    if (word.startsWith("-")) {
      open = [word];
      if (word !== "--") flags.push(open);
    } else if (open && isValue(word, open)) open.push(word);
    else open = undefined;
  }
  return flags;
}

/** For a runner whose flags take one value each, but for its switches. */
export function oneValue(isSwitch: (name: string) => boolean): IsValue {
  return (_, flag) => flag.length === 1 && !/=|^--no-/.test(flag[0]) && !isSwitch(nameOf(flag));
}

/** The words of the flags whose name `dropped` does not match. */
export function without(dropped: RegExp, flags: Flag[]): string[] {
  return flags.filter((flag) => !dropped.test(nameOf(flag))).flat();
}

export function nameOf([first]: Flag): string {
  return first.replace(/^--?(no-)?|=.*/gs, "");
}

/** Some of Node's own flags, each as one word. */
export function nodeFlags(words = process.execArgv, wanted = LOADING_FLAG): string[] {
  const flags = flagsIn(words)
    .map(([name, ...values]) => [NODE_ALIASES[name] ?? name, ...values].join("="))
    .filter((flag) => wanted.test(flag))
    // tsx starts Node with the absolute paths of its own files.
    .map((flag) => (/[\\/]tsx[\\/]dist[\\/]/.test(flag) ? "--import=tsx" : flag));
  return [...new Set(flags)];
}

/** The words that start the runner `name`, whose `program` ran with these flags of Node's. */
export function launcher(name: string, program: string, flags: string[]): string[] {
  return flags.length > 0 ? ["node", ...flags, program] : ["npx", name];
}

/** Words that were typed in `cwd`, with their paths as they are typed in `from`, in any checkout. */
export function portable(words: string[], cwd: string, from: string): string[] {
  return words.map((word) => {
    const [, name = "", value = ""] = /^(-[^=]*=)?(.*)$/s.exec(word) ?? [];
    const path = resolve(cwd, value);
    const isNear = [cwd, from].some((directory) => pathWithin(directory, path) !== undefined);
    const mustChange = isAbsolute(value) ? isNear : from !== cwd && /[./]/.test(value);
    return mustChange && existsSync(path) ? `${name}./${toPosix(relative(from, path))}` : word;
  });
}
