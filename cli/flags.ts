import { type Command, InvalidArgumentError } from "commander";

/** Parsers of flag values, and the flags that several commands share. */

export function amount(text: string): number {
  const value = Number(text.replace(/^\$/, ""));
  if (text.trim() === "" || !Number.isFinite(value) || value < 0)
    throw new InvalidArgumentError("It must be a number, 0 or more.");
  return value;
}

export function count(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("It must be a whole number, 0 or more.");
  return Number(text);
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function withJson(command: Command): Command {
  return command.option("--json", "print one JSON document on stdout, and all else on stderr");
}

export function withSpendingLimits(command: Command): Command {
  return command
    .option("--max-cost <usd>", "start nothing more once this much is spent", amount)
    .option("--max-launches <n>", "start an agent at most this many times", count);
}
