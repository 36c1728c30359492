import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { findConfig } from "../../core/config/find-config.ts";
import { readConfig } from "../../core/config/load-config.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { userFrame } from "../../core/load/own-files.ts";
import { getOrInsert } from "../../core/memo.ts";
import { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import { runsDirectoryOf } from "../../core/state.ts";
import type { CallerFrame } from "../../fingerprint/code/source-files.ts";
import { Codec } from "../../fingerprint/codec.ts";
import type { Module } from "../../fingerprint/observed/module.ts";
import { ModuleGraph } from "../../fingerprint/observed/module-graph.ts";
import type { Definition } from "../../flow/declare/definition.ts";
import { declaredBy } from "../../flow/declare/inspection.ts";
import { intercept } from "../../http/intercept/intercept.ts";
import { seal, whileSealed } from "../../http/seal/seal.ts";
import { OwnerTraffic } from "../../http/traffic.ts";
import { pinFixture } from "../../workspace/copy/scratch.ts";
import { isFile } from "../../workspace/disk.ts";
import { Workspace } from "../../workspace/workspace.ts";
import { describeThrow } from "../flow-invocation.ts";
import { checkIsFlow, type Flow, loadFlow, parseEntry } from "../plan/entry.ts";
import { checkOptions, type RunOptions, runOptionsSchema } from "../plan/options.ts";
import { projectOf } from "../plan/plan.ts";
import { recordedRun } from "../plan/recorded-run.ts";
import { runScope } from "../run-scope.ts";
import { checkAgentTask } from "./agents.ts";
import { checkTaskEntries, usableConfig } from "./config.ts";
import { checkExamples } from "./examples.ts";
import { FlowStart } from "./flow-start.ts";
import { checkPaths } from "./paths.ts";
import { checkServices, checkValidators } from "./programs.ts";
import { type CheckedKind, type CheckReport, Faults } from "./report.ts";
import { type CheckContext, checkCalls, checkDuplicates, subjectOf } from "./subject.ts";
import { checkUnusedValidators } from "./unused-validators.ts";

export type CheckOptions = Pick<RunOptions, "config" | "workspace" | "cwd">;

const { config, workspace, cwd } = runOptionsSchema.shape;
const optionsSchema = z.strictObject({ config, workspace, cwd });

/** `caller` is the user's code that called `check`. Kinds that it declares count as the flow's. */
export async function checkFlow(
  flow: Flow<unknown> | string,
  kwargs: unknown,
  options: CheckOptions,
  caller?: CallerFrame,
): Promise<CheckReport> {
  checkOptions(optionsSchema, options, "the check");
  checkIsFlow(flow, "check");
  const stopIntercepting = intercept();
  try {
    return await runScope.with({ writesNothing: true }, () => inspect(flow, kwargs, options, caller));
  } finally {
    stopIntercepting();
  }
}

async function inspect(flow: Flow<unknown> | string, kwargs: unknown, options: CheckOptions, caller?: CallerFrame) {
  const root = projectOf(options);
  const entry = typeof flow === "string" ? parseEntry(flow, root) : undefined;
  const recorded = entry && recordedRun(entry, root);
  const faults = new Faults();
  const given = options.config ?? recorded?.run.config ?? findConfig(root) ?? {};
  const configAt = typeof given === "string" ? shownPath(resolve(root, given), root) : null;
  const sound = usableConfig(
    typeof given === "string" ? await whileSealed(() => readConfig(resolve(root, given))) : given,
    configAt,
    faults,
  );
  const fixture = options.workspace ?? recorded?.run.workspace ?? ".";
  const at = (directory: string) => new Workspace(directory, { runsDirectory: runsDirectoryOf(root) });
  const workspace = fixture.startsWith("git:") ? undefined : at(resolve(root, pinFixture(root, fixture)));
  const remembered = { agent: recorded?.run.agent, model: recorded?.run.model };
  const checkContext: CheckContext = { ...sound, faults, project: at(root), workspace, remembered };

  const { http, redact } = sound.config;
  const codec = new Codec(new Redactor(redact), new PathPlaceholders({ workspace: [root] }));
  const { redactor, places } = codec;
  const owner = "the flow's own request was refused, as a check sends none";
  const traffic = new OwnerTraffic({ owner, remedy: () => "", redactor, places, http, warn: () => {} });
  const flowStart = new FlowStart(root);
  redactor.learn();
  const unseal = seal(http);
  try {
    return await runScope.with({ sealed: true, traffic, inspector: flowStart, group: undefined }, async () => {
      const body = entry ? await loadFlow(entry) : (flow as Flow<unknown>);
      const ending = await flowStart.run(() => body(kwargs ?? codec.decode(recorded?.run.kwargs) ?? {}));
      const [miss] = (await traffic.close()).misses;
      const hasKwargs = kwargs !== undefined || recorded !== undefined;
      reportEnding(ending, { miss, hasKwargs }, checkContext);
      const kinds = await checkKinds(flowStart, entry?.file, caller, checkContext);
      const names = kinds.map(({ kind }) => kind);
      checkTaskEntries(sound.config, names, configAt, faults);
      redactor.learn();
      const { problems, warnings } = faults;
      return redactor.json({ ok: problems.length === 0, problems, warnings, kinds, deck: recorded?.deck ?? null });
    });
  } finally {
    unseal();
  }
}

function reportEnding(
  ending: Awaited<ReturnType<FlowStart["run"]>>,
  { miss, hasKwargs }: { miss: string | undefined; hasKwargs: boolean },
  { faults, project }: CheckContext,
): void {
  if (miss !== undefined) faults.warning("request_refused", miss.split("\n")[0]);
  if ("aborted" in ending) faults.problem("flow_stalled", "the flow neither ended nor waited for a task");
  if (!("thrown" in ending)) return;
  const { name, message } = describeThrow(ending.thrown);
  const hint = !hasKwargs && name === "TypeError" ? "\n  it was given no kwargs; if it needs some, pass --kwargs" : "";
  const at = userFrame(ending.thrown, project.root);
  // After a refused request a throw is only a warning, since the check itself probably caused it.
  faults[miss === undefined ? "problem" : "warning"]("flow_threw", `the flow threw ${name}: ${message}${hint}`, { at });
}

async function checkKinds(
  flowStart: FlowStart,
  file: string | undefined,
  caller: CallerFrame | undefined,
  checkContext: CheckContext,
) {
  const seen = [...flowStart.definitions];
  const outermost = seen.map(({ site }) => site.frames.at(-1));
  const roots = file ? [file] : [...flowStart.files, ...outermost.flatMap((frame) => frame?.path ?? [])];
  const graph = new ModuleGraph();
  const modules = graph.loadedBy(graph.loadAll(roots.filter(isFile).map((path) => realpathSync(path))));
  const definitions = new Set([...seen, ...declaredIn(modules, [caller, ...outermost])]);
  const byDefinition = new Map([...definitions].map((definition) => [definition, subjectOf(definition, checkContext)]));
  await checkCalls([...flowStart.created], byDefinition);
  const subjects = [...byDefinition.values()];
  for (const subject of subjects) {
    await checkExamples(subject);
    await checkAgentTask(subject);
    checkValidators(subject);
    checkServices(subject);
  }
  checkPaths(subjects, checkContext);
  checkDuplicates(subjects);
  if (file) checkUnusedValidators(modules, graph, checkContext);

  const kinds = new Map<string, CheckedKind>();
  for (const { definition, place, keys } of subjects) {
    const { kind, type } = definition;
    getOrInsert(kinds, kind, () => ({ kind, type, at: place.at, created: [] })).created.push(...keys);
  }
  return [...kinds.values()];
}

/**
 * The kinds of these modules, which may have been loaded before the check. Of those declared inside a function, such as a
 * test, only the ones in `within` count: the others are another flow's.
 */
function declaredIn(modules: Module[], within: (CallerFrame | undefined)[]): Definition[] {
  const counts = (frame: CallerFrame | undefined) =>
    frame?.within === 1 || within.some((own) => own?.path === frame?.path && own?.within === frame?.within);
  return modules.flatMap(({ file }) => declaredBy(file.path)).filter(({ site }) => counts(site.frames.at(-1)));
}
