/** What a test runner posts under `tests/` at its relay. docs/other-languages.md is the contract. */

import { z } from "zod";
import { badOptions, messageOf, type UsageError } from "../../../../core/errors.ts";
import { FLOWTAPE } from "../../../../core/process/shell.ts";
import type { Reply } from "../../../../http/call.ts";

const titles = z.array(z.string()).min(1);
const path = z.string().min(1);

const SCHEMAS = {
  open: z.object({ environment: z.record(z.string(), z.string()).optional() }),
  watch: z.object({}),
  declare: z.object({
    file: path,
    tests: z.array(titles),
    unlisted: z.array(titles).default([]),
    sources: z.array(z.string()).optional(),
  }),
  begin: z
    .object({
      file: path.optional(),
      titles,
      shared: z.boolean().optional(),
      source: path.nullish(),
      varies: z.boolean().optional(),
    })
    .refine(({ file, shared }) => shared || file !== undefined, "a test needs its file"),
  check: z.object({}),
  end: z.object({ outcome: z.enum(["passed", "failed", "skipped"]) }),
};

type Name = keyof typeof SCHEMAS;
export type Posted<N extends Name> = z.infer<(typeof SCHEMAS)[N]>;
export type Message = { [N in Name]: { name: N } & Posted<N> }[Name];

export function parseMessage(name: string, body: Buffer): Message {
  if (!Object.hasOwn(SCHEMAS, name)) throw badMessage(name, `the messages are ${Object.keys(SCHEMAS).join(", ")}`);
  try {
    return { ...SCHEMAS[name as Name].parse(JSON.parse(body.toString() || "{}")), name } as Message;
  } catch (error) {
    throw badMessage(name, error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error));
  }
}

export function badMessage(name: string, cause: string): UsageError {
  return badOptions(
    `a test runner's tests/${name} is refused: ${cause}`,
    `the protocol: ${FLOWTAPE} docs other-languages`,
  );
}

/** A reply that never ends. `onGone` is called when its connection closes. */
export function endlessReply(onGone: () => void): Reply {
  let end = (_: undefined) => {};
  const ended = new Promise<undefined>((resolve) => {
    end = resolve;
  });
  const cancel = () => {
    end(undefined);
    onGone();
  };
  return { status: 200, headers: [], body: { read: () => ended, cancel } };
}
