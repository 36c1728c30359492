import type { Command } from "commander";
import { withJson } from "../flags.ts";
import { respond } from "../print/respond.ts";

export function define(command: Command): void {
  withJson(command).action(({ json }: { json?: boolean }) =>
    respond(
      json,
      async (signal) => (await import("../demo.ts")).runDemo(signal, json),
      ({ ok }) => (ok ? "\nstart on your own project: flowtape init" : ""),
    ),
  );
}
