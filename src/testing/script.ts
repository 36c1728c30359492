import { z } from "zod";
import { FlowtapeError, UsageError } from "../core/errors.ts";
import { isObject } from "../core/json.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import { schemaProblems } from "../core/schema-problems.ts";
import { indent, plural } from "../core/text.ts";
import { usageSchema } from "../core/types/usage-schema.ts";

const bytesSchema: z.ZodType<Uint8Array, Uint8Array> = z.instanceof(Uint8Array);
const replySchema = z
  .strictObject({
    /** What an agent writes as its result, or a function returns. It is written before any `stop`. */
    output: z.unknown(),
    /** Files to write in the workspace; `null` deletes one. */
    files: z.record(z.string(), z.union([z.string(), bytesSchema, z.null()], "expected text or bytes")),
    /** Default: `completed`. Only a function can reply `partial`; an agent task becomes partial through `partialOn`. */
    stop: z.enum(["completed", "partial", "error", "rate_limited", "timeout"]),
    reason: z.string(),
    /** An agent's final message. */
    message: z.string(),
    /** The share of its quota that an agent reports as used. */
    quota: z.number().min(0).max(1),
    usage: usageSchema,
  })
  .partial();

/** What one launch does. `{}` completes and writes nothing. */
export type StubReply = z.input<typeof replySchema>;

/** One turn of an agent, or one attempt of a scripted function. */
export interface StubLaunch {
  type: "agent" | "function";
  key: string;
  kind: string;
  unit: string | null;
  attempt: number;
  params: unknown;
  /** The agent that the stub replaced. `agent`, `model` and `prompt` are null for a function task. */
  agent: string | null;
  model: string | null;
  prompt: string | null;
  /** 0 for the instructions, then the number of the correction. */
  round: number;
  correction: boolean;
}

export type StubReplier = StubReply | ((launch: StubLaunch) => StubReply | Promise<StubReply>);

/** Replies by kind or key. A single reply or function answers every launch; a list's items answer one launch each. */
export type StubScript = Record<string, StubReplier | readonly StubReplier[]>;

export interface UnusedReply {
  /** The kind or key, as the script has it. */
  task: string;
  /** Its place in the list; 0 for a single reply. */
  index: number;
}

function checked(reply: unknown, task: string): StubReply {
  const { error } = replySchema.safeParse(reply);
  if (!error) return reply as StubReply;
  throw new UsageError(
    "bad_script",
    `a reply for ${task} does not fit\n${indent(schemaProblems(replySchema, error).join("\n"))}`,
    `a task's result goes under output, as in { output: { … } }: ${FLOWTAPE} docs testing`,
  );
}

export interface ScriptEntry {
  task: string;
  replies: readonly StubReplier[];
  repeats: boolean;
  /** How many launches have asked it for a reply. */
  used: number;
}

/** Checks a script, and gives its entries by the names under which they are looked up. */
export function readScript(script: StubScript): Map<string, ScriptEntry> {
  if (!isObject(script))
    throw new UsageError(
      "bad_script",
      "a script is an object of replies by kind or key",
      `see: ${FLOWTAPE} docs testing`,
    );
  const entries = new Map<string, ScriptEntry>();
  for (const [task, given] of Object.entries(script)) {
    const replies: StubReplier[] = [given].flat();
    for (const reply of replies) if (typeof reply !== "function") checked(reply, task);
    entries.set(task.normalize("NFC"), { task, replies, repeats: !Array.isArray(given), used: 0 });
  }
  return entries;
}

/** Rejects when the entry's list has run out. */
export async function nextReply(entry: ScriptEntry, launch: StubLaunch): Promise<StubReply> {
  const { task, replies, repeats } = entry;
  const reply = replies[repeats ? 0 : entry.used];
  entry.used++;
  if (reply) return typeof reply === "function" ? checked(await reply(launch), task) : reply;
  throw new FlowtapeError(
    "script_ran_out",
    `the script of ${task} ran out after ${plural(replies.length, "reply", "replies")}`,
    `add one for this ${launch.correction ? "correction" : "launch"}`,
  );
}
