import { printable } from "../text.ts";

/** Prints a warning where there is no run to take it. */
export function printWarning(message: string): void {
  process.stderr.write(`flowtape: warning: ${printable(message)}\n`);
}
