import { type Awaitable, andThen, recovering } from "../../core/awaitable.ts";
import { messageOf } from "../../core/errors.ts";
import { runProgram } from "../../core/process/child-process.ts";
import { encodeValue } from "../../fingerprint/values.ts";
import { parseWith } from "../call/parse.ts";
import { fillIn } from "../call/templates.ts";
import type { Definition } from "../declare/definition.ts";
import type { TaskContext, Validator } from "../declare/options.ts";

export interface Refusal {
  ok: false;
  /** Validators' names, or `schema`, or `missing_output`. */
  failedChecks: string[];
  problems: string[];
}

export type Verdict = { ok: true; given: unknown; value: unknown } | Refusal;

export function refusal(check: string, ...problems: string[]): Refusal {
  return { ok: false, failedChecks: [check], problems };
}

/** Takes an output through its schema, then through every validator. Throws when a validator's program cannot start. */
export function checkOutput({ options }: Definition, given: unknown, context: TaskContext): Awaitable<Verdict> {
  const { output, validators = {} } = options;
  const named = Object.entries(validators);
  const refused: Refusal = { ok: false, failedChecks: [], problems: [] };
  const validate = (value: unknown, index: number): Awaitable<Verdict> => {
    const [name = "", validator] = named[index] ?? [];
    if (!validator) return refused.problems.length > 0 ? refused : { ok: true, given, value };
    return andThen(objections(validator, value, context), (problems) => {
      if (problems.length > 0) refused.failedChecks.push(name);
      for (const problem of problems) refused.problems.push(`${name}: ${problem}`);
      return validate(value, index + 1);
    });
  };
  if (!output) return validate(given, 0);
  return andThen(parseWith(output, given, "output"), ({ value, problems }) =>
    problems.length > 0 ? refusal("schema", ...problems) : validate(value, 0),
  );
}

async function commandObjections(command: readonly string[], value: unknown, context: TaskContext): Promise<string[]> {
  const { code, signal, stdout, stderr } = await runProgram({
    command: command.map((word) => fillIn(word, context)),
    cwd: context.cwd,
    input: JSON.stringify(value === undefined ? null : encodeValue(value, "output")),
    signal: context.signal,
  });
  if (code === 0) return [];
  return [`${stdout}${stderr}`.trim().slice(-4000) || `it ended with ${signal ?? `exit code ${code}`}`];
}

function objections(validator: Validator<unknown, unknown>, value: unknown, context: TaskContext): Awaitable<string[]> {
  if (typeof validator !== "function") return commandObjections(validator.command, value, context);
  return recovering(
    () => andThen(validator(value, context), asProblems),
    (error) => [messageOf(error)],
  );
}

function asProblems(returned: unknown): string[] {
  if (Array.isArray(returned)) return returned.map(messageOf);
  // A validator in plain JavaScript may return something other than a list. Only these values mean that it passed.
  if (returned === undefined || returned === null || returned === true || returned === "") return [];
  return [returned === false ? "it returned false" : messageOf(returned)];
}
