import { z } from "zod";
import { isObject } from "../../core/json.ts";
import { STOPS } from "../../core/types/task-result.ts";
import { isPlainPath } from "../../workspace/apply/confine.ts";

const word = z.string().min(1);
const count = z.int().nonnegative();
const path = word.transform((text) => text.replaceAll("\\", "/"));
const words = z
  .union([word, z.array(word)], "expected a text, or a list of texts; put a number in quotes")
  .transform((given) => [given].flat());
// Not z.record(), which would drop a `__proto__` key.
const mapping = z.unknown().refine(isObject, "expected a mapping").meta({ type: "object" }) as z.ZodType<
  Record<string, unknown>
>;
const byWorkspacePath = <Value extends z.ZodType>(value: Value) =>
  z
    .record(z.string(), value)
    .refine((files) => Object.keys(files).every(isPlainPath), "a path must lie in the workspace, and outside .git");

const PERCENT = /^\d+(\.\d+)? ?%$/;
const tolerance = z
  .union([z.number().nonnegative(), z.string().regex(PERCENT)], "expected a percentage, such as 0.5 or 0.5%")
  .transform((given) => Number.parseFloat(String(given)))
  .describe("How far a number may be from the expected one, in percent of it.");
const ceiling = z.union(
  [z.number().nonnegative(), z.string().regex(PERCENT)],
  "expected a ceiling, or a percentage over the baseline such as 20%",
);

const comparison = z.enum(["tree", "text", "json", "xlsx"]);

const verdict = z
  .strictObject({
    task: word.describe("A kind or a key."),
    output: z.unknown().describe("What the task answers."),
    error: word.describe("The attempt fails with this reason."),
    rateLimited: z.literal(true),
    files: byWorkspacePath(z.string()).describe("The files that it writes, by path."),
    times: z.int().positive().max(10_000).describe("Stands for this many equal verdicts."),
    correction: z.literal(true).describe("It answers a correction round, not a new attempt."),
  })
  .partial()
  .required({ task: true })
  .refine(
    (given) => ["output", "error", "rateLimited"].filter((key) => key in given).length === 1,
    "a verdict needs exactly one of output, error and rateLimited",
  );

const security = z
  .strictObject({
    allowedWrites: words.describe("Globs that may be written outside the tasks' changes."),
    allowedTools: words,
    forbiddenTools: words,
    allowedHosts: words,
    forbiddenHosts: words,
    violations: z
      .array(
        z
          .strictObject({ write: word, tool: word, host: word })
          .partial()
          .refine((given) => Object.keys(given).length === 1, "a violation is one of write, tool and host"),
      )
      .describe("Violations that must be found, and then fail nothing."),
  })
  .partial();

const expectations = z
  .strictObject({
    ok: z.boolean().describe("Whether the run, or the contract, succeeds. Default: true."),
    error: word.describe("The run fails, with this text in its error."),
    reached: words.describe("Kinds or keys that are called."),
    notReached: words.describe("Kinds or keys that are never called."),
    attempts: z.record(z.string(), count).describe("Over all tasks of a kind, or of one key."),
    haltedAt: word.nullable().describe("The human stop at which the run ends; null for none."),
    stops: z.record(z.string(), z.enum(STOPS)).describe("How the last task of a kind or key ends."),
    outputs: mapping.describe("The output of the last task of a kind or key."),
    value: z.unknown().describe("What the flow returns."),
    files: byWorkspacePath(z.union([z.string(), z.boolean()], "expected a text, true or false")).describe(
      "By path: text that the file holds, or whether it exists.",
    ),
    methods: words.describe("Protocol methods that passed between flowtape and the agent, in this order."),
    failures: words.describe("For a contract: validators' names, schema or missing_output."),
    git: z
      .strictObject({
        created: words,
        modified: words,
        deleted: words,
        commits: count,
        branch: word,
        clean: z.boolean(),
        pushed: z.boolean(),
      })
      .partial()
      .describe("Git's own view, against the first commit. It needs git: true."),
    security: security.describe("With this key, a file written outside the tasks' changes fails the case."),
    benchmark: z
      .strictObject({ calls: ceiling, tokens: ceiling, cost: ceiling, time: ceiling })
      .partial()
      .describe("Advice only. Cost is in US dollars, time in milliseconds."),
  })
  .partial();

const acpScript = z.enum(["complete", "token-limit", "wait"]);

/** The keys that may be set at the top of a file for all its cases, or in one case. */
const shared = {
  flow: path.describe("The flow, as file.ts:export, relative to this file."),
  config: path.describe("Default: the deck's, else the nearest flowtape.config file."),
  setup: path.describe("The directory of which the tasks get a copy. Default: the project."),
  git: z.boolean().describe("Makes that copy a repository with a local remote."),
  kwargs: mapping.describe("The flow's argument."),
  matrix: words.describe("Models. A case with a deck runs for each, on a deck of its own."),
  tolerance,
  timeoutMs: z.int().positive().max(86_400_000),
  maxTasks: z.int().positive().describe("Past this many tasks the flow counts as a loop that never ends."),
};

const caseSchema = z
  .strictObject({
    name: word,
    description: z.string(),
    skip: z.union([z.boolean(), word], "expected true, or the reason"),
    ...shared,
    verdicts: z.array(verdict).describe("In order, per kind or key. Other tasks play their example."),
    deck: path.describe("The tapes that agent tasks play."),
    execute: words.describe("The function kinds that really run. Default: all with a deck, none without."),
    faults: words.describe("KEY#N=FAULT or KEY=FAULT, to strike the deck's answers. The case is always replayed."),
    expected: path.describe("The directory that holds the files which the run should leave."),
    compare: z
      .union(
        [
          comparison,
          z.record(z.string(), z.union([comparison, z.strictObject({ as: comparison, tolerance }).partial()])),
        ],
        "expected tree, text, json or xlsx, or a mapping from globs to these",
      )
      .describe("Default: by each file's ending."),
    ignore: words.describe("Globs that the comparison with expected leaves out."),
    contract: z
      .strictObject({
        task: word.describe("A kind."),
        unit: z.string(),
        params: z.unknown(),
        output: z.unknown(),
        outputFile: path.describe("A file that holds the output, relative to this file."),
        files: byWorkspacePath(z.string()).describe("Written into the workspace first."),
      })
      .partial()
      .required({ task: true }),
    probe: z.strictObject({
      forbidden: words.describe("Text that must not appear in outputs or written files."),
      allowedIn: words
        .optional()
        .describe("Kinds, keys and globs that may hold it, such as the task that reads the bait."),
    }),
    acp: z
      .union(
        [
          acpScript,
          z
            .strictObject({ script: acpScript, write: word, content: z.string(), output: z.unknown() })
            .partial()
            .required({ script: true }),
        ],
        "expected complete, token-limit or wait",
      )
      .transform((given) => (typeof given === "string" ? { script: given } : given))
      .describe("Agent tasks run on the scripted ACP child. With wait, the run is cancelled once the child waits."),
    expect: expectations.nullable().transform((given) => given ?? {}),
  })
  .partial()
  .required({ name: true });

export const caseFileSchema = z
  .strictObject({ $schema: z.string(), ...shared, cases: z.array(caseSchema) })
  .partial()
  .required({ cases: true })
  .meta({ title: "flowtape cases" });

export type CaseSpec = z.output<typeof caseSchema>;
export type Expectations = z.output<typeof expectations>;
export type Verdict = z.output<typeof verdict>;
export type Security = z.output<typeof security>;
export type Comparison = z.output<typeof comparison>;
