import { z } from "zod";
import type { Config } from "../../core/config/config.ts";
import { badOptions } from "../../core/errors.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { schemaProblems } from "../../core/schema-problems.ts";
import { indent } from "../../core/text.ts";
import type { RunEvent } from "../../core/types/events.ts";
import { TASK_STUB, type TaskStubSource } from "../../flow/attempt/task-stub.ts";

const name = z.string().min(1);
const deck = z.union([z.boolean(), name], "expected true or a directory");

export const runOptionsSchema = z
  .strictObject({
    /** A deck's directory; `true` is `tapes/<flow>`. */
    record: deck,
    replay: deck,
    recordMissing: deck,
    /** Every task gives its example, and nothing is spent. */
    stub: z.boolean(),
    /** Lists every task and tape. In a stub run, a `notice` event describes each launch that an example stands in for. */
    verbose: z.boolean(),
    /** From `flowtape/testing`: answers in place of every agent, and of the functions that it scripts. */
    stubAgent: z.custom<TaskStubSource>(
      (value) => TASK_STUB in Object(value),
      "expected what stubAgent() from flowtape/testing gives",
    ),
    /** A stale tape is not played. Under `recordMissing` it is recorded again. */
    strict: z.boolean(),
    /** A stale tape plays with a warning. By default it plays and fails the run. */
    allowStale: z.boolean(),
    /** The kinds that really run in a replay or a stub run. A glob selects function kinds; an agent kind is named exactly. */
    execute: z.union([name, z.array(name).readonly()], "expected a kind, or a list of kinds"),
    /** For a replay: `KEY#N=FAULT` strikes a task's N-th call, and `KEY=FAULT` its first attempt. */
    fault: z.union([z.string(), z.array(z.string()).readonly()], "expected KEY#N=FAULT, or a list of them"),
    scratch: z.boolean(),
    /** A fixture directory or `git:REF`, of which the tasks get a throwaway copy. */
    workspace: name,
    /** In US dollars. */
    maxCost: z.number().nonnegative(),
    maxLaunches: z.int().nonnegative(),
    concurrency: z.int().positive(),
    /** A config file, or the config itself. */
    config: z.custom<string | Config>(),
    /** Replaces the agent of every agent task. A model that was set for another agent is dropped. */
    agent: name,
    /** Replaces the model of every agent task. */
    model: name,
    recordMaxFileMb: z.number().nonnegative().max(256),
    /** Lets a failed task replace an ok tape. */
    keepFailures: z.boolean(),
    /** Probes each route before its first launch. */
    preflight: z.boolean(),
    /** 1 plays exchanges at their recorded speed. */
    pace: z.number().nonnegative(),
    /** Default: `runs`. */
    runsDir: name,
    /** The project's directory. Default: the process's. */
    cwd: name,
    /** Names the deck and the run directory. Default: the flow's own name. */
    name,
    signal: z.instanceof(AbortSignal),
    /** Takes the place of the warnings that otherwise go to stderr. */
    onEvent: z.custom<(event: RunEvent) => void>((value) => typeof value === "function", "expected a function"),
  })
  .partial();

/** The flags of `flowtape run`, in camelCase, and what only a program can pass. */
export interface RunOptions extends z.infer<typeof runOptionsSchema> {}

/** Refuses a mistyped option, which could otherwise turn a replay into a live run. */
export function checkOptions(schema: z.ZodType, options: unknown, of: string): void {
  const { error } = schema.safeParse(options, { jitless: true });
  if (!error) return;
  const problems = indent(schemaProblems(schema, error).join("\n"));
  throw badOptions(`the options of ${of} do not fit\n${problems}`, `the options: ${FLOWTAPE} docs reference`);
}
