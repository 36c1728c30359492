import type * as Yaml from "yaml";
import type { z } from "zod";
import { FlowtapeError, messageOf, UsageError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { MAX_DEPTH, nestsTooDeep } from "../../core/json.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { memoized } from "../../core/memo.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { schemaProblems } from "../../core/schema-problems.ts";
import { parseStrike } from "../../core/types/fault.ts";
import { sizeLimit } from "../../fingerprint/codec.ts";
import { encodeValue } from "../../fingerprint/values.ts";
import type { CaseKind } from "../report/report.ts";
import { type CaseSpec, caseFileSchema } from "./case-schema.ts";

const yaml = onDemand<typeof Yaml>("yaml");

const TOO_DEEP = `it nests deeper than ${MAX_DEPTH} levels`;
const MOST_PROBLEMS = 100;

/** A case as its file states it, with the file's own settings filled in. */
export interface WrittenCase {
  spec: CaseSpec & { flow: string };
  kind: CaseKind;
  line: number;
}

type Problem = [line: number, message: string];

/** Lists the problems of a case file, each with its line. */
export class CaseFileError extends UsageError {
  readonly problems: Problem[];

  constructor(file: string, problems: Problem[]) {
    const first = problems.sort(([a], [b]) => a - b).slice(0, MOST_PROBLEMS);
    const lines = first.map(([line, message]) => `${file}:${line}: ${message}`);
    if (problems.length > MOST_PROBLEMS) lines.push(`and ${problems.length - MOST_PROBLEMS} more`);
    super("bad_cases", lines.join("\n"), `the keys of a case file: ${FLOWTAPE} docs cases`);
    this.problems = first;
  }
}

/** Parses a case file's text, or throws a `CaseFileError`. */
export function parseCases(text: string, file: string): WrittenCase[] {
  const { value, lineOf, problems } = readYaml(text);
  if (problems.length > 0) throw new CaseFileError(file, problems);
  if (value === null) throw new CaseFileError(file, [[1, "the file is empty; it needs flow and cases"]]);

  const parsed = caseFileSchema.safeParse(value, { error: absenceMessage });
  if (!parsed.success) {
    const describe = (issue: z.core.$ZodIssue) =>
      schemaProblems(caseFileSchema, { issues: [issue] } as z.core.$ZodError).map(
        (message, index): Problem => [
          lineOf(issue.code === "unrecognized_keys" ? [...issue.path, issue.keys[index] as string] : issue.path),
          message,
        ],
      );
    throw new CaseFileError(file, parsed.error.issues.flatMap(describe));
  }

  const { cases, $schema, ...defaults } = parsed.data;
  const names = new Set<string>();
  const written = cases.map((own, index) => {
    const spec = { ...defaults, ...own };
    const faults = contradictions(spec, own);
    if (names.has(spec.name)) faults.push(["name", "an earlier case has this name"]);
    names.add(spec.name);
    // A scripted case stores no kwargs, but must not pass with ones that a recording refuses.
    const unstorable = orError(() => encodeValue(spec.kwargs, "kwargs", sizeLimit("kwargs")));
    if (unstorable instanceof FlowtapeError) faults.push(["kwargs", unstorable.message]);
    for (const [key, fault] of faults)
      problems.push([lineOf(["cases", index, ...key.split(".")]), `${spec.name}: ${fault}`]);
    return { spec: spec as WrittenCase["spec"], kind: kindOf(spec), line: lineOf(["cases", index]) };
  });
  if (problems.length > 0) throw new CaseFileError(file, problems);
  return written;
}

function absenceMessage({ code, input }: z.core.$ZodRawIssue): string | undefined {
  if (code !== "invalid_type") return undefined;
  if (input === null) return "it has no value";
  return input === undefined ? "it is missing" : undefined;
}

function kindOf(spec: CaseSpec): CaseKind {
  if (spec.contract) return "contract";
  if (spec.probe) return "probe";
  return spec.expected !== undefined || spec.deck !== undefined ? "golden" : "scenario";
}

export function usesDeck(spec: CaseSpec): boolean {
  return !spec.verdicts && !spec.acp && ["golden", "probe"].includes(kindOf(spec));
}

/** Globs of the function kinds that really run where the case is played or scripted. */
export function executedKinds(spec: CaseSpec): string[] {
  return spec.execute ?? (usesDeck(spec) ? ["**"] : []);
}

/** Keys that would have no effect are refused, since their author believes that they check something. */
function contradictions(spec: CaseSpec, own: CaseSpec): [key: string, fault: string][] {
  const { contract, expect = {} } = spec;
  const faults: [string, string][] = [];
  const refuseIf = (isWrong: unknown, key: string, fault: string) => isWrong && faults.push([key, fault]);
  const [source, second] = (["verdicts", "deck", "acp", "contract"] as const).filter((key) => key in spec);
  refuseIf(spec.flow === undefined, "name", "it has no flow; add flow: file.ts:export to the file or the case");
  refuseIf(second, second ?? "", `${source} and ${second} exclude each other`);
  refuseIf(own.matrix?.length && !usesDeck(spec), "matrix", "a matrix needs a case with a deck");
  refuseIf(new Set(spec.matrix).size < (spec.matrix?.length ?? 0), "matrix", "its matrix names a model twice");
  refuseIf(spec.faults && !usesDeck(spec), "faults", "faults need a case with a deck");
  for (const strike of spec.faults ?? []) {
    const parsed = orError(() => parseStrike(strike));
    if (parsed instanceof FlowtapeError) faults.push(["faults", parsed.message]);
  }
  refuseIf(expect.git && !spec.git, "expect.git", "expect.git needs git: true");
  refuseIf(expect.ok && (expect.error ?? expect.failures?.length), "expect.ok", "it expects both ok and a failure");
  refuseIf(spec.probe?.forbidden.length === 0, "probe.forbidden", "a probe needs text to look for");
  for (const tool of expect.security?.forbiddenTools ?? [])
    refuseIf(
      tool.includes("("),
      "expect.security.forbiddenTools",
      `no tool is named ${tool}; name it without arguments`,
    );
  for (const key of ["compare", "ignore"] as const)
    refuseIf(key in spec && spec.expected === undefined, key, `${key} needs expected`);
  if (!contract) refuseIf(expect.failures, "expect.failures", "expect.failures is for a contract; use stops or error");
  else {
    refuseIf("output" in contract && contract.outputFile, "contract.outputFile", "give output or outputFile, not both");
    for (const key of ["expected", "probe", "execute", "kwargs"] as const)
      refuseIf(key in own, key, `a contract runs no flow, so it takes no ${key}`);
    for (const key of Object.keys(expect))
      refuseIf(key !== "ok" && key !== "failures", `expect.${key}`, `a contract expects ok or failures, not ${key}`);
  }
  return faults;
}

function readYaml(text: string) {
  const { LineCounter, parseAllDocuments, isMap, isSeq, isNode, isScalar } = yaml();
  const lineCounter = new LineCounter();
  const lineAt = (offset = 0) => Math.max(1, lineCounter.linePos(offset).line);
  const problems: Problem[] = [];
  let root: unknown;
  let value: unknown = null;
  try {
    const options = { lineCounter, merge: true, uniqueKeys: false, prettyErrors: false, logLevel: "silent" } as const;
    const documents = parseAllDocuments(text.replace(/\r\n?/g, "\n"), options);
    // Only the first syntax error is reported, because the later ones are usually caused by it.
    const [fault] = documents.flatMap(({ errors, warnings }) => [...errors, ...warnings]);
    const [first, second] = documents.filter(({ contents }) => !isScalar(contents) || contents.value !== null);
    root = first?.contents;
    const misfit = firstMisfit(root);
    if (misfit?.isTooDeep || documents.some(({ errors }) => errors.some(({ code }) => code === "RESOURCE_EXHAUSTION")))
      problems.push([lineAt(misfit?.offset), TOO_DEEP]);
    else if (fault) problems.push([lineAt(fault.pos[0]), `it is not valid YAML: ${fault.message}${pastingHint(text)}`]);
    else if (misfit) problems.push([lineAt(misfit.offset), "it is not valid YAML: Map keys must be unique"]);
    else if (second) problems.push([lineAt(second.range[0]), "a second YAML document starts here; keep one in a file"]);
    else value = first?.toJS({ maxAliasCount: 10_000 }) ?? null;
    if (nestsTooDeep(JSON.stringify(value))) problems.push([1, TOO_DEEP]);
  } catch (error) {
    // `JSON.stringify` throws a TypeError for a circle, and a full stack is a RangeError.
    const cause = error instanceof TypeError ? "an alias holds itself" : messageOf(error);
    problems.push([1, error instanceof RangeError ? TOO_DEEP : `it is not valid YAML: ${cause}`]);
  }

  const pairsOf = memoized(
    (map: Yaml.YAMLMap) => new Map(map.items.map((pair) => [isScalar(pair.key) ? String(pair.key.value) : "", pair])),
  );

  /** The line of the value at `path`, or of its nearest parent that the file has. */
  const lineOf = (path: PropertyKey[]): number => {
    let node = root;
    let offset = isNode(node) ? node.range?.[0] : 0;
    for (const step of path) {
      const pair = isMap(node) ? pairsOf(node).get(String(step)) : undefined;
      node = isSeq(node) ? node.items[Number(step)] : pair?.value;
      const start = pair?.key ?? node;
      if (isNode(start)) offset = start.range?.[0];
    }
    return lineAt(offset);
  };
  return { value, lineOf, problems };
}

/**
 * Finds a node that lies too deep, or a key that its mapping already has. The parser's own search for such keys takes
 * quadratic time.
 */
function firstMisfit(node: unknown, depth = 0): { offset?: number; isTooDeep?: true } | undefined {
  const { isCollection, isPair, isScalar } = yaml();
  if (!isCollection(node)) return undefined;
  if (depth >= MAX_DEPTH) return { offset: node.range?.[0], isTooDeep: true };
  const keys = new Set<unknown>();
  for (const item of node.items) {
    if (isPair(item) && isScalar(item.key)) {
      if (keys.has(item.key.value)) return { offset: item.key.range?.[0] };
      keys.add(item.key.value);
    }
    const found = isPair(item)
      ? (firstMisfit(item.key, depth + 1) ?? firstMisfit(item.value, depth + 1))
      : firstMisfit(item, depth + 1);
    if (found) return found;
  }
  return undefined;
}

/** A hint about invisible characters, which text pasted from a web page or a chat often holds. */
function pastingHint(text: string): string {
  const lines = text.split(/\r\n?|\n/);
  const spaced = lines.findIndex((line) => /(^\s*-?|:)\u00a0/.test(line));
  if (spaced >= 0) return `; line ${spaced + 1} has a no-break space, where a plain one is needed`;
  return lines.some((line) => line.startsWith("```")) ? "; remove the ``` lines" : "";
}
