import { z } from "zod";
import { UsageError } from "../../core/errors.ts";
import { loadModule } from "../../core/load/load-module.ts";
import { schemaProblems } from "../../core/schema-problems.ts";
import { AgentOutput } from "../../flow/attempt/agent-output.ts";
import { checkOutput, refusal, type Verdict } from "../../flow/attempt/check-output.ts";
import type { Definition } from "../../flow/declare/definition.ts";
import { allDeclared } from "../../flow/declare/inspection.ts";
import { defaultKey } from "../../tape/names.ts";
import { writeFiles } from "../../testing/stub-agent.ts";
import type { CaseSpec } from "../load/case-schema.ts";
import { beside, type Case } from "../load/cases.ts";
import { unknownNames } from "../load/names.ts";

type Contract = NonNullable<CaseSpec["contract"]>;

export type ContractResult = { failedChecks: string[]; problems: string[] };

/** Takes a contract's output through the task's schema and validators, in a workspace that holds its files. */
export async function checkContract(subject: Case, cwd: string, signal: AbortSignal): Promise<ContractResult> {
  const contract = subject.spec.contract as Contract;
  await loadModule(subject.flowFile, "the flow");
  const definition = allDeclared().findLast(({ kind }) => kind === contract.task);
  if (!definition) throw new UsageError("bad_cases", unknownNames(subject.spec, allDeclared()).join("\n"));
  const { kind, problems } = definition;
  if (problems.length > 0)
    throw new UsageError("bad_declaration", `the declaration of ${kind} is wrong: ${problems.join("; ")}`);
  writeFiles(contract.files ?? {}, cwd);
  const call = { kind, unit: contract.unit ?? "", key: defaultKey(kind, contract.unit ?? null), cwd };
  const context = { ...call, params: await paramsOf(contract, definition), attempt: 1, signal, log() {}, save() {} };
  const read = await givenOutput(subject, contract, definition);
  const verdict = read.ok ? await checkOutput(definition, read.given, context) : read;
  return verdict.ok ? { failedChecks: [], problems: [] } : verdict;
}

/** Params may be left out, since most validators never look at them. */
async function paramsOf({ params }: Contract, { options }: Definition): Promise<unknown> {
  if (!options.params) return params;
  const parsed = await z.safeParseAsync(options.params, params ?? {});
  if (parsed.success || params === undefined) return parsed.data ?? {};
  throw new UsageError("bad_cases", schemaProblems(options.params, parsed.error, "contract.params").join("\n"));
}

async function givenOutput(subject: Case, contract: Contract, { type, options }: Definition) {
  const mayBeEmpty = options.changes !== undefined;
  if (contract.outputFile !== undefined)
    return new AgentOutput(options.output, "file", mayBeEmpty).read(beside(subject, contract.outputFile), "");
  const isNeeded = options.output !== undefined || (type === "agent" && !mayBeEmpty);
  if (contract.output === undefined && isNeeded) return refusal("missing_output", "there is no output");
  const given = contract.output === undefined && type === "agent" ? "" : contract.output;
  return { ok: true, given, value: given } satisfies Verdict;
}
