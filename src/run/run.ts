import { type Awaitable, isPending } from "../core/awaitable.ts";
import { type Config, checkConfig } from "../core/config/config.ts";
import { FlowtapeError } from "../core/errors.ts";
import { shownPath } from "../core/fs/paths.ts";
import { type Guard, guardsWith } from "../core/process/activity.ts";
import { watchActivity } from "../core/process/watch-activity.ts";
import { plural } from "../core/text.ts";
import { TaskGroup } from "../flow/call/task-group.ts";
import { spends } from "../flow/journal/run-format.ts";
import { intercept } from "../http/intercept/intercept.ts";
import { seal } from "../http/seal/seal.ts";
import { TapeIndex } from "../replay/choose/tape-index.ts";
import { copyGuard } from "../replay/effects/copy-guard.ts";
import { ignoredForPrograms } from "../replay/effects/ignored-for-programs.ts";
import { shownCommand } from "../replay/observe/programs.ts";
import { needsConsent } from "../replay/refresh/proved.ts";
import { TapeBackend } from "../replay/tape-backend.ts";
import { conclude } from "./conclude.ts";
import { createRun, type Run, type RunHooks } from "./create-run.ts";
import { DeckWriter } from "./deck/deck-writer.ts";
import { replayEnvironment } from "./deck/replay-environment.ts";
import { RootTraffic } from "./deck/root-traffic.ts";
import { type Ending, endedWell, FlowInvocation } from "./flow-invocation.ts";
import { innerDecks } from "./owners/flow/nested.ts";
import { type Plan, shownDeck } from "./plan/plan.ts";
import { loadSealedConfig } from "./plan/sealed-config.ts";
import type { RunResult } from "./report.ts";
import { type RunScope, runScope } from "./run-scope.ts";
import { onStall } from "./stall.ts";
import { prepareWorkspace } from "./starting-files.ts";

/** What the body of a run is given. */
export interface RunControls {
  run: Run;
  /** Notes a flow's kwargs for `deck.json`, before the flow can change them. */
  noteKwargs(kwargs: unknown): void;
  /** The flow has loaded. From here on the run has a directory, and a throw is its result. */
  begin(): void;
}

/** `ending` is how the body itself ended, with what it threw. */
export type EndedRun = RunResult & { ending: Ending };

/**
 * Runs `body` with its tasks and HTTP calls answered as the plan says. It rejects only when the run could not start,
 * which includes a flow's body that throws before it has called `begin`. If the plan holds its config and is no stub run,
 * `body` is called before this returns.
 */
export async function startRun(plan: Plan, hooks: RunHooks, body: Body): Promise<EndedRun> {
  const stopIntercepting = intercept();
  try {
    const stubAgent = hooks.stubAgent ?? runScope.current()?.run?.stubAgent;
    const config = configOf(plan);
    const run = createRun(plan, isPending(config) ? await config : config, { ...hooks, stubAgent });
    return await perform(run, { ...hooks, stubAgent }, body);
  } finally {
    stopIntercepting();
  }
}

type Body = (controls: RunControls) => unknown;

export function configOf({ config, mode }: Plan): Awaitable<Config> {
  return typeof config === "object"
    ? checkConfig(config, "the config")
    : loadSealedConfig(config, { maySpend: spends(mode) });
}

async function perform(run: Run, { signal, stubAgent, scheduleWrite }: RunHooks, body: Body): Promise<EndedRun> {
  const { plan, policy, owner, openDeck, directory } = run;
  const tapeIndex = new TapeIndex(openDeck?.tapes ?? [], plan.subject.scope);
  const writer = policy.spends ? new DeckWriter(run, tapeIndex, scheduleWrite) : undefined;
  const own = new RootTraffic(run);
  const backend = new TapeBackend({ run, policy, tapeIndex, order: openDeck?.order ?? [], recorder: writer?.recorder });
  const stubs = plan.mode === "stub" ? await import("../testing/stub-backend.ts") : undefined;
  const group = new TaskGroup(run, stubs ? new stubs.StubBackend({ run, policy, verbose: plan.verbose }) : backend);
  const flowDirectory = plan.fixture === undefined ? run.workspace.root : plan.project;
  const invocation = new FlowInvocation({ placesFrom: plan.mode === "stub" ? flowDirectory : undefined });

  let hasBegun = !owner.loadsFlow;
  const controls: RunControls = {
    run,
    noteKwargs(kwargs) {
      run.observer.kwargs = kwargs;
      writer?.describe(kwargs);
    },
    begin() {
      run.codec.redactor.learn();
      if (run.journal) void directory.path;
      writer?.begin();
      hasBegun = true;
      if (!policy.plays && policy.spends) run.undeclared?.begin();
    },
  };
  const inner: RunResult["inner"] = {};
  watchActivity();
  const sharesFaults = run.faults === runScope.current()?.run?.sharedFaults;
  const scope = scopeOf(run, { group, traffic: own.traffic, isUnderWay: () => hasBegun }, { inner, stubAgent });

  const needsSeal = !policy.spends && !plan.subject.sealedAlready;
  const unseal = needsSeal
    ? seal(run.config.http, { recorded: replayEnvironment([openDeck?.manifest], plan.project) })
    : undefined;
  if (signal?.aborted) run.interrupt();
  signal?.addEventListener("abort", run.interrupt);
  let hasStalled = false;
  const stopWatchingForStall = onStall(() => {
    hasStalled = !plan.subject.lastsUntilExit;
    if (hasStalled) run.abort("the flow never ended: it waits for a promise that nothing will settle");
  });
  // A flow that calls `process.exit` must not leave the files reset.
  const putFilesBack = () => run.playback?.finish();
  if (owner.ownsWorkspace) process.on("exit", putFilesBack);
  try {
    prepareWorkspace(run);
    const ending = await runScope.with(scope, () => invocation.run(() => body(controls), run.interrupted));
    if (group.running > 0 && policy.spends && !run.interrupted.aborted) {
      run.say("the flow has ended; waiting for the tasks that are under way, so that their results are kept");
    }
    await group.close({ dropWaiting: !("value" in ending) });
    if (!hasBegun && "thrown" in ending) throw ending.thrown;
    const interrupted = signal?.aborted === true;
    const traffic = await own.close({ whole: endedWell(ending) && !interrupted });
    await run.stopServices();
    run.forks.close();
    run.observer.reportUnchecked();
    run.observer.code.saveHashes();
    const { decisions } = backend;
    if (!sharesFaults && !interrupted) reportFaults(run);
    await writer?.recorder.prepareToHide();
    const report = conclude(run, { invocation, writer, ending, interrupted, own, traffic, decisions });
    return {
      ending,
      report,
      events: invocation.tasks,
      inner,
      decisions,
      earlierCalls: run.budget.limit.earlierCalls,
      codedWarnings: run.findings.coded,
      ...(plan.faults?.sweep && {
        swept: { ...run.faults.log, hasStruck: run.faults.hasStruck, hasStalled, outputs: run.outputs },
      }),
      traffic,
    };
  } finally {
    await run.stopServices();
    run.forks.close();
    await run.answerLogs?.close();
    process.off("exit", putFilesBack);
    putFilesBack();
    stopWatchingForStall();
    signal?.removeEventListener("abort", run.interrupt);
    unseal?.();
    openDeck?.close();
    run.snapshots.close();
  }
}

/** What the code that runs inside a run finds in its scope. The results of inner runs go into `inner`. */
function scopeOf(
  run: Run,
  parts: Required<Pick<RunScope, "group" | "traffic" | "isUnderWay">>,
  { inner, stubAgent }: Pick<RunResult, "inner"> & Pick<RunHooks, "stubAgent">,
): Partial<RunScope> {
  const { plan, policy, directory } = run;
  // A replay outside a copy watches reads only while modules load. They load once, and a later recording in this
  // process needs those reads.
  const watchesBody = policy.spends || plan.copy !== undefined;
  const isCaseReplay = plan.recordWith !== undefined && plan.mode === "replay";
  const isOnlyCheck = plan.copy !== undefined && (plan.leavesNoTrace || plan.mode === "stub" || isCaseReplay);
  const standsInForProject =
    plan.copy !== undefined && plan.fixture === undefined && (plan.leavesNoTrace || plan.refresh || plan.redo);
  const outerFaults = runScope.current()?.run?.sharedFaults;
  const { sweep } = plan.faults ?? {};
  return {
    ...parts,
    activity: () => (watchesBody || !parts.isUnderWay() || run.observer.effects.hasLacks ? run.observer : undefined),
    guards: guardsWith({
      effects: run.observer.effects,
      ...(sweep && !sweep.mayStartPrograms && { consent: refusingPrograms(run) }),
      ...(isOnlyCheck && { copy: copyGuard(run, { isRefresh: plan.refresh !== undefined }) }),
      ...(standsInForProject && { ignored: ignoredForPrograms(run, run.openDeck?.readable ?? []) }),
    }),
    sealed: !policy.spends,
    run: {
      ...plan,
      sharedFaults: plan.faults ? run.faults : outerFaults,
      budget: run.budget,
      remedies: run.remedies,
      innerDeck: innerDecks(plan),
      noteInner: (deck, result) => Object.assign(inner, result.inner, { [deck]: result }),
      fail: run.fail,
      stubAgent,
      deck: shownDeck(plan),
      runDir: () => shownPath(directory.path, plan.project),
    },
  };
}

function reportFaults({ faults, fail, say }: Run): void {
  for (const problem of faults.problems()) fail(problem);
  for (const [effect, { count }] of Object.entries(faults.log.effects))
    say(`with the fault, ${effect} was made ${plural(count, "time")}, besides what the played tasks stand for`);
}

/** A fault may lead the code to a program that no tape shows, and it would get damaged data. */
function refusingPrograms(run: Run): Guard {
  return {
    program(words) {
      const started = `ran \`${shownCommand(words, run)}\``;
      run.faults.log.starts.push(started);
      throw new FlowtapeError("needs_consent", needsConsent([started]).problem as string);
    },
  };
}
