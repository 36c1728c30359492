import type { Command } from "commander";
import { withJson } from "../flags.ts";
import { respond } from "../print/respond.ts";

const NEXT = `
next:
  npx flowtape run flow.ts:hello --stub      a dry run on examples, free
  npx flowtape run flow.ts:hello --record    once, on the real agent; then commit tapes/
  npx flowtape run flow.ts:hello --replay    from then on, with no key`;

export function define(command: Command): void {
  withJson(command)
    .argument("[dir]", "the project (default: here)")
    .action((directory: string | undefined, { json }: { json?: boolean }) =>
      respond(
        json,
        async () => (await import("../../src/upkeep/init/init.ts")).init(directory),
        ({ created, kept }) =>
          [
            ...created.map((file) => `created ${file}`),
            ...kept.map((file) => `kept ${file}, which was there already`),
            ...(created.some((file) => file.endsWith("flow.ts")) ? [NEXT] : []),
          ].join("\n"),
      ),
    );
}
