import { z } from "zod";
import { runProgram } from "../core/child-process.ts";
import { messageOf } from "../core/errors.ts";
import { schemaProblems } from "../core/schema-problems.ts";
import { encodeValue } from "../fingerprint/values.ts";
import type { Definition } from "./definition.ts";
import type { TaskContext, Validator } from "./options.ts";
import { fillIn } from "./templates.ts";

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
export async function checkOutput({ options }: Definition, given: unknown, context: TaskContext): Promise<Verdict> {
  let value = given;
  if (options.output) {
    const parsed = await z.safeParseAsync(options.output, given);
    if (!parsed.success) return refusal("schema", ...schemaProblems(options.output, parsed.error, "output"));
    value = parsed.data;
  }
  const refused: Refusal = { ok: false, failedChecks: [], problems: [] };
  for (const [name, validator] of Object.entries(options.validators ?? {})) {
    const problems = await objections(validator, value, context);
    if (problems.length > 0) refused.failedChecks.push(name);
    refused.problems.push(...problems.map((problem) => `${name}: ${problem}`));
  }
  return refused.problems.length > 0 ? refused : { ok: true, given, value };
}

async function objections(
  validator: Validator<unknown, unknown>,
  value: unknown,
  context: TaskContext,
): Promise<string[]> {
  if (typeof validator !== "function") {
    const { code, signal, stdout, stderr } = await runProgram({
      command: validator.command.map((word) => fillIn(word, context)),
      cwd: context.cwd,
      input: JSON.stringify(value === undefined ? null : encodeValue(value, "output")),
      signal: context.signal,
    });
    return code === 0
      ? []
      : [`${stdout}${stderr}`.trim().slice(-4000) || `it ended with ${signal ?? `exit code ${code}`}`];
  }
  try {
    const said: unknown = await validator(value, context);
    if (Array.isArray(said)) return said.map(messageOf);
    // Untyped code says these too, and none may pass by mistake.
    if (said === undefined || said === null || said === true || said === "") return [];
    return [said === false ? "it returned false" : messageOf(said)];
  } catch (error) {
    return [messageOf(error)];
  }
}
