import type { z } from "zod";
import type { Awaitable } from "../../core/awaitable.ts";
import type { McpServer } from "../../core/config/agent-config.ts";
import type { ObserveOption } from "../../core/config/observe-config.ts";
import type { Stop, TaskResult } from "../../core/types/task-result.ts";

/** The types with which tasks are declared and called. */

export type Schema = z.core.$ZodType;

export type ParamsOf<S> = S extends Schema ? z.output<S> : unknown;

/** What is known of a call before it runs. */
export interface CallContext<Params = unknown> {
  kind: string;
  /** `""` for a call with no unit. */
  unit: string;
  key: string;
  params: Params;
  /** The workspace. Resolve paths against it: in a scratch run it is not the process's directory. */
  cwd: string;
}

export interface TaskContext<Params = unknown> extends CallContext<Params> {
  /** From 1. */
  attempt: number;
  /** Aborts on a timeout and on cancellation. */
  signal: AbortSignal;
  /** Appends a row to `pipeline/<name>.jsonl` in the run directory. */
  log(name: string, row: unknown): void;
  /** Writes `pipeline/<name>.json` in the run directory. */
  save(name: string, value: unknown): void;
}

/** Globs relative to the workspace. In a list, `{unit}`, `{key}`, `{kind}` and `{params.x}` are filled in. */
export type Globs<Params> = readonly string[] | ((context: CallContext<Params>) => readonly string[]);

/** Gives what is wrong with an output; nothing means that it passes. A command gets it as JSON on stdin and must exit 0. */
export type Validator<Output, Params> =
  ((value: Output, context: TaskContext<Params>) => Awaitable<readonly string[]>) | { command: readonly string[] };

export interface SharedOptions<P, O, Output> {
  params?: P;
  output?: O;
  /** The files that it reads. Their content joins the fingerprint. */
  inputs?: Globs<ParamsOf<P>>;
  /** The files that it may write or delete. A replay brings those changes back. */
  changes?: Globs<ParamsOf<P>>;
  /** Helper and prompt files that belong to the definition. */
  sources?: Globs<ParamsOf<P>>;
  validators?: Record<string, Validator<Output, ParamsOf<P>>>;
  /** Further attempts after a failed one. Default 0. */
  retries?: number;
  /** For each attempt. */
  timeoutMs?: number;
  /** Stands in the fingerprint for the task's code. */
  version?: string | number;
  /** Its value joins the fingerprint: a database's schema version, a tool's release. */
  outsideState?: (context: CallContext<ParamsOf<P>>) => unknown;
  /** The params as they count for the fingerprint, without timings and ids. */
  normalize?: (params: ParamsOf<P>) => unknown;
  /** What to leave out of the dependencies that flowtape observes, on top of the config's. `false` leaves out all. */
  observe?: ObserveOption;
  /** `false` keeps `flowtape refresh` from running it unless `--key` names it, as for a task that deploys or sends mail. */
  refresh?: boolean;
  /** Services of the config that must be up while it really runs. */
  services?: readonly string[];
  /** The stops after which a valid output counts as `partial`. */
  partialOn?: readonly Stop[];
}

export const PARTIAL: unique symbol = Symbol.for("flowtape.partial");

export interface PartialOutput<Value> {
  readonly [PARTIAL]: true;
  readonly value: Value;
  readonly reason: string;
}

export interface TaskOptions<P, O, Returned>
  extends SharedOptions<P, O, O extends Schema ? z.output<O> : NoInfer<Returned>> {
  run(context: TaskContext<ParamsOf<P>>): Awaitable<Returned | PartialOutput<Returned>>;
  /** Which throws are retried. Default: any. */
  retryOn?: (error: unknown) => boolean;
  /** Executes it in every replay, as a test or a build step needs. */
  alwaysRun?: boolean;
}

export interface AgentTaskOptions<P, O> extends SharedOptions<P, O, O extends Schema ? z.output<O> : string> {
  instructions?: string | ((context: CallContext<ParamsOf<P>>) => Awaitable<string>);
  /** A directory in Claude Code's plugin format. `agents/<role>.md` in it comes before `instructions`. */
  plugin?: string;
  role?: string;
  agent?: string;
  model?: string;
  maxTurns?: number;
  /** How often a refused output is sent back within one attempt. Default 2. */
  corrections?: number;
  mcpServers?: Record<string, McpServer>;
  /** `"file"` is the default with an output schema. `"message"` takes the final message, or the JSON in it. */
  outputFrom?: "file" | "message";
}

export interface CallOptions {
  /** Replaces `<kind>-<unit>`. */
  key?: string;
  signal?: AbortSignal;
}

type Calls<P, Result> = P extends Schema
  ? Record<never, never> extends z.input<P>
    ? OptionalCalls<z.input<P>, Result>
    : RequiredCalls<z.input<P>, Result>
  : OptionalCalls<unknown, Result>;

interface RequiredCalls<Params, Result> {
  (params: Exclude<Params, string>, options?: CallOptions): Promise<Result>;
  (unit: string, params: Params, options?: CallOptions): Promise<Result>;
}

interface OptionalCalls<Params, Result> {
  (params?: Params, options?: CallOptions): Promise<Result>;
  (unit: string, params?: Params, options?: CallOptions): Promise<Result>;
}

/** A declared kind. A call resolves to the output or rejects with `TaskError`; `settle` resolves to the result either way. */
export type Task<P, Output> = Calls<P, Output> & {
  readonly kind: string;
  readonly settle: Calls<P, TaskResult<Output>>;
};
