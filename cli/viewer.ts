/** What `view` and `test --ui` share. */
import { spawn } from "node:child_process";
import { statSync } from "node:fs";
import { type Command, Option } from "commander";
import { shownPath } from "../src/core/fs/paths.ts";
import { formatBytes } from "../src/core/text.ts";
import { exportView, type Viewer, type ViewOptions } from "../src/view/index.ts";
import { count } from "./flags.ts";
import { print } from "./print/output.ts";

export interface ViewerFlags {
  port?: number;
  out?: string;
}

/** Adds `--port` and `--out`. `implied` holds the flags that either of them turns on. */
export function withViewerFlags(command: Command, implied = {}): Command {
  const port = new Option("--port <n>", "the viewer's port; 0 picks a free one (default: 4747, if it is free)");
  const out = new Option("--out <file>", "write the viewer's page as one self-contained file instead of serving it");
  return command.addOption(port.argParser(count).implies(implied)).addOption(out.conflicts("port").implies(implied));
}

export async function writePage(directory: string | undefined, options: ViewOptions & { out: string }) {
  const path = await exportView(directory, options);
  const written = { file: shownPath(path), bytes: statSync(path).size };
  print(`wrote ${written.file} (${formatBytes(written.bytes)})`);
  return written;
}

/** Prints the address, and resolves when a signal has closed the viewer. */
export async function serveUntilStopped(viewer: Viewer): Promise<void> {
  await new Promise((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, resolve);
    print(`the viewer is at ${viewer.url} (Ctrl-C stops it)`);
  });
  await viewer.close();
}

/**
 * Opens the URL with the program that BROWSER names, or else, in a terminal, with the system's browser. A failure does
 * not matter, since the URL is printed too.
 */
export function openInBrowser(url: string): void {
  const openers: Record<string, string> = { darwin: "open", win32: "explorer" };
  const systems = openers[process.platform] ?? "xdg-open";
  const program = process.env.BROWSER || (process.stdout.isTTY ? systems : "none");
  if (program === "none") return;
  spawn(program, [url], { stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref();
}
