import { delimiter, dirname } from "node:path";
import { printable } from "../text.ts";

/** What runs a project's own programs, by the name that a package manager gives in `npm_config_user_agent`. */
const RUNNERS = new Map([
  ["npm", "npx"],
  ["pnpm", "pnpm exec"],
  ["yarn", "yarn"],
  ["bun", "bunx"],
]);

/** Hands `FLOWTAPE` on to a child process or a thread, which cannot tell how the user started flowtape. */
export const STARTED_AS = "FLOWTAPE_STARTED_AS";

/** How a command in a message starts: as flowtape was started, such as with `npx`. Never store it in a deck. */
export const FLOWTAPE = asStarted();

function asStarted(): string {
  const { npm_config_user_agent: manager = "", PATH = "", [STARTED_AS]: inherited } = process.env;
  if (asksForJson()) return "flowtape";
  const [, program = ""] = process.argv;
  const isByPath = /node_modules[\\/]\.bin[\\/]/.test(program) && !PATH.split(delimiter).includes(dirname(program));
  const runner = RUNNERS.get(manager.split("/")[0] as string) ?? (isByPath ? "npx" : undefined);
  return inherited ?? (runner ? `${runner} flowtape` : "flowtape");
}

/** Whether `--json` is among this process's own arguments, which end at `--`. */
export function asksForJson(): boolean {
  return process.argv.find((word) => word === "--json" || word === "--") === "--json";
}

/** Quotes one argument for a POSIX shell. */
export function shellQuote(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./~-]*$/.test(word)) return word;
  if (printable(word) === word && !/[\n\t]/.test(word)) return `'${word.replaceAll("'", "'\\''")}'`;
  // A control character cannot be printed as itself; bash, zsh and POSIX 2024 shells read it back from $'…'.
  const bytes = [...Buffer.from(word)].map((byte) =>
    byte < 0x20 || byte > 0x7e || byte === 0x27 || byte === 0x5c
      ? `\\${byte.toString(8).padStart(3, "0")}`
      : String.fromCharCode(byte),
  );
  return `$'${bytes.join("")}'`;
}

/** A command line that runs exactly as printed. */
export function shellCommand(...words: string[]): string {
  return words.map((word, at) => (at === 0 && word === "flowtape" ? FLOWTAPE : shellQuote(word))).join(" ");
}

type Words = string | false | undefined | readonly Words[];

/** A command of flowtape's, from words and lists of words. An absent one is left out. */
export function flowtapeCommand(...words: Words[]): string {
  return shellCommand("flowtape", ...(words as unknown[]).flat(Infinity).filter((word) => typeof word === "string"));
}

/** `--flag value`, or `--flag=value` where the value would be taken for a flag. Nothing without a value. */
export function flag(name: string, value: string | number | undefined): string[] {
  if (value === undefined) return [];
  return String(value).startsWith("-") ? [`${name}=${value}`] : [name, String(value)];
}
