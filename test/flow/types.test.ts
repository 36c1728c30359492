import { expect, test } from "vitest";
import { createProject, REPOSITORY } from "../support/project.ts";

const CALLS = `import { agentTask, halt, partial, runFlow, type Stop, task, withTape } from "flowtape";
import { z } from "zod";

/** True only for the very same type, so \`any\` never passes. */
type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function typeOf<Actual>(value: Actual): <Expected>(...wrong: Same<Actual, Expected> extends true ? [] : [never]) => void;
// @ts-expect-error
typeOf(1 as any)<number>();

const prepare = task("prepare", {
  params: z.object({ file: z.string(), depth: z.number().default(1) }),
  output: z.object({ size: z.string().transform(Number) }),
  inputs: ({ params }) => [params.file],
  validators: { small: (value, { params }) => (typeOf(value)<{ size: number }>(), typeOf(params.depth)<number>(), []) },
  run: ({ params, unit, attempt }) => {
    typeOf(params)<{ file: string; depth: number }>();
    return attempt > 1 ? partial({ size: unit }, "short") : { size: "1" };
  },
});
typeOf(await prepare("u", { file: "a" }))<{ size: number }>();
typeOf(await prepare({ file: "a" }, { key: "k", signal: AbortSignal.abort() }))<{ size: number }>();
// @ts-expect-error: declared params are required
prepare("u");
// @ts-expect-error
prepare();
// @ts-expect-error
prepare("u", { file: 1 });
// @ts-expect-error
prepare("u", { file: "a", dept: 2 });
// @ts-expect-error
prepare("u", { file: "a" }, { kye: "k" });
// @ts-expect-error
prepare.settle("u");

const result = await prepare.settle("u", { file: "a" });
if (result.ok) typeOf(result.output)<{ size: number }>();
else typeOf(result.stop)<Exclude<Stop, "completed" | "partial">>();

const inferred = task("inferred", { run: async ({ params }) => (typeOf(params)<unknown>(), { n: 1 }) });
typeOf(await inferred())<{ n: number }>();
typeOf(await inferred("u", { signal: AbortSignal.abort() }))<{ n: number }>();
typeOf(await task("half", { run: ({ attempt }) => (attempt > 1 ? partial([1], "short") : [1, 2]) })("u"))<number[]>();
typeOf(await task("checked", { run: () => "text", validators: { full: (text) => (text.length > 0 ? [] : ["empty"]) } })())<string>();
task("optional", { params: z.object({ n: z.number().optional() }), run() {} })("u");
// @ts-expect-error: run must give the output
task("wrong", { output: z.number(), run: () => "text" });
// @ts-expect-error
task("wrong", { output: z.number(), run: () => partial("text", "short") });
// @ts-expect-error
task("wrong", { run() {}, retrys: 1 });

typeOf(await agentTask("text", { instructions: "Say" })("u"))<string>();
const review = agentTask("review", {
  params: z.object({ text: z.string() }),
  output: z.object({ approved: z.boolean() }),
  instructions: ({ params }) => (typeOf(params)<{ text: string }>(), params.text),
  validators: { yes: (value) => (typeOf(value)<{ approved: boolean }>(), []), lint: { command: ["lint"] } },
});
typeOf(await review("u", { text: "a" }))<{ approved: boolean }>();
// @ts-expect-error
review("u");

const flow = async ({ units }: { units: string[] }) => (units.length > 0 ? units.length : halt("empty"));
typeOf((await runFlow(flow, { units: [] }, { replay: true })).value)<number | null>();
typeOf((await runFlow("flow.ts:docs")).value)<unknown>();
typeOf(await withTape({ deck: "d", name: "n" }, async () => 1))<number>();
// @ts-expect-error
runFlow(flow, { units: 1 });
// @ts-expect-error
runFlow(flow, { units: [] }, { replya: true });
`;

test("the types require declared params, infer outputs, and give no any", async () => {
  const compilerOptions = {
    module: "nodenext",
    target: "es2023",
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    types: ["node"],
  };
  const project = createProject(
    { "calls.ts": CALLS, "tsconfig.json": { compilerOptions } },
    { packages: ["@types/node"] },
  );
  expect(await project.node([`${REPOSITORY}/node_modules/typescript/bin/tsc`])).toMatchObject({ stdout: "", code: 0 });
});
