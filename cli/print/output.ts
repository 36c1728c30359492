import { prettyJson } from "../../src/core/json.ts";
import { FLOWTAPE, STARTED_AS } from "../../src/core/process/shell.ts";
import { indent, joinLines, printable } from "../../src/core/text.ts";

const writeToStdout = process.stdout.write.bind(process.stdout);

let isJson = false;

process.env[STARTED_AS] = FLOWTAPE;

const COLOURS = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };
export type Colour = keyof typeof COLOURS;

/** Makes `text` safe for a terminal, and colours it where the stream is one and NO_COLOR is not set. */
export function paint(colour: Colour, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  const isColourful = stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";
  return isColourful ? `\u001b[${COLOURS[colour]}m${printable(text)}\u001b[0m` : printable(text);
}

/** Prints a line for a person. Text from tapes cannot drive the terminal. */
export function print(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

export function complain(...messages: string[]): void {
  for (const message of messages) process.stderr.write(labelled("red", "error:", message));
}

export function warningLine(message: string): string {
  return labelled("yellow", "warning:", message);
}

function labelled(colour: Colour, label: string, message: string): string {
  return `${paint(colour, label, process.stderr)} ${printable(message)}\n`;
}

/** Asks on the terminal whether to go ahead. Anything but a yes is a no, as is an interruption. */
export async function askToGoAhead(signal: AbortSignal): Promise<boolean> {
  const { createInterface } = await import("node:readline/promises");
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const answer = await Promise.race([terminal.question("Go ahead? [y/N] ", { signal }).catch(() => ""), closed]);
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** Lists what these tasks or decks would start, and asks. Without a terminal the answer is no. */
export async function askToStart(
  heading: string,
  waiting: { deck: string; key: string | null; starts?: string[] }[],
  signal: AbortSignal,
): Promise<boolean> {
  if (!process.stdin.isTTY) return false;
  const rows = waiting.map(({ deck, key, starts = [] }) => [key ?? deck, indent(starts.join("\n"))]);
  print(`${heading}\n${indent(joinLines(rows))}`);
  return askToGoAhead(signal);
}

/** Under `--json`, all that the process prints goes to stderr, the flow's own logging included. */
export function reserveStdoutForJson(): void {
  isJson = true;
  process.stdout.write = process.stderr.write.bind(process.stderr) as typeof process.stdout.write;
}

export function wantsJson(): boolean {
  return isJson;
}

/** Under `--json`, prints the one document, and resolves when it is written. */
export async function printJson(document: unknown): Promise<void> {
  if (!isJson) return;
  // JSON escapes the other control characters itself.
  const text = prettyJson(document).replace(/[\u007f-\u009f]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);
  return new Promise((resolve) => writeToStdout(text, () => resolve()));
}

/** 130 is what a shell gives after Ctrl-C. */
export function exitCodeOf({ ok, interrupted }: { ok: boolean; interrupted: boolean }): number {
  if (interrupted) return 130;
  return ok ? 0 : 1;
}
