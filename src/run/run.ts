import { setMaxListeners } from "node:events";
import type { Budget } from "../context/budget.ts";
import type { Stage } from "../context/run-context.ts";
import { type Config, checkConfig } from "../core/config/config.ts";
import { loadConfig } from "../core/config/load-config.ts";
import { shownPath } from "../core/fs/paths.ts";
import { currentScope, withScope } from "../core/scope.ts";
import { plural } from "../core/text.ts";
import type { RunEvent } from "../core/types/events.ts";
import { TASK_STUB, type TaskStubSource } from "../flow/attempt/task-stub.ts";
import { TaskGroup } from "../flow/call/task-group.ts";
import { allDeclared } from "../flow/declare/inspection.ts";
import type { RunDirectory } from "../flow/journal/run-directory.ts";
import { captureOf, spends } from "../flow/journal/run-format.ts";
import { intercept } from "../http/intercept/intercept.ts";
import { seal } from "../http/seal/seal.ts";
import { TapeIndex } from "../replay/choose/tape-index.ts";
import { TapeBackend } from "../replay/tape-backend.ts";
import { StubBackend } from "../testing/stub-backend.ts";
import { UndoLog } from "../workspace/apply/undo-log.ts";
import { Workspace } from "../workspace/workspace.ts";
import { conclude } from "./conclude.ts";
import { setStage } from "./create-context.ts";
import { DeckWriter } from "./deck/deck-writer.ts";
import type { OpenDeck } from "./deck/open-deck.ts";
import { OwnTraffic } from "./deck/own-traffic.ts";
import { type Findings, printWarnings } from "./findings.ts";
import { type Ending, endedWell, FlowInvocation } from "./flow-invocation.ts";
import { makeHost } from "./host.ts";
import { innerDecks } from "./owners/flow/nested.ts";
import { type Plan, shownDeck } from "./plan/plan.ts";
import { policyOf } from "./plan/policy.ts";
import type { RunResult } from "./report.ts";
import { onStall } from "./stall.ts";

declare module "../core/scope.ts" {
  interface Scope {
    /** What a run that starts here inherits. */
    readonly run?: Pick<Plan, "mode" | "project" | "strict" | "config" | "subject"> & {
      budget: Budget;
      deck: string | null;
      runDir(): string;
      innerDeck(name: string): string | undefined;
      fail(message: string): void;
      stubAgent?: TaskStubSource;
    };
  }
}

export interface RunHooks {
  signal?: AbortSignal;
  onEvent?: (event: RunEvent) => void;
  stubAgent?: TaskStubSource;
}

/** `ending` is how the body itself ended, with what it threw. */
export type EndedRun = RunResult & { ending: Ending };

/**
 * Runs `body` with its tasks and HTTP calls answered as the plan says. It rejects only when the run could not start:
 * a flow's body that throws before it has called `session.begin` counts as that.
 */
export async function startRun(plan: Plan, hooks: RunHooks, body: (session: Run) => unknown): Promise<EndedRun> {
  const stopIntercepting = intercept();
  try {
    return await new Run(plan, await configOf(plan), hooks).run(body);
  } finally {
    stopIntercepting();
  }
}

export async function configOf({ config }: Plan): Promise<Config> {
  return typeof config === "object" ? checkConfig(config, "the config") : loadConfig(config);
}

/** The parts of one run, wired together. */
export class Run {
  readonly plan: Plan;
  readonly stage: Stage;
  readonly openDeck: OpenDeck | undefined;
  /** Present in the modes that can spend. */
  readonly recording: DeckWriter | undefined;
  readonly frame: FlowInvocation;
  readonly #hooks: RunHooks;
  readonly #directory: RunDirectory;
  readonly #findings: Findings;
  readonly #ending = new AbortController();
  readonly #policy: ReturnType<typeof policyOf>;
  readonly #tapeIndex: TapeIndex;
  #begun = false;

  constructor(plan: Plan, config: Config, hooks: RunHooks) {
    const { project, copy, fixture, subject } = plan;
    this.plan = plan;
    this.#hooks = { ...hooks, stubAgent: hooks.stubAgent ?? currentScope()?.run?.stubAgent };
    setMaxListeners(0, this.#ending.signal);
    const root = copy ?? project;
    this.frame = new FlowInvocation({
      placesFrom: plan.mode !== "stub" ? undefined : fixture === undefined ? root : project,
    });
    this.#policy = policyOf(plan);
    const abort = () => this.#ending.abort();
    const scripted = this.#hooks.stubAgent && true;
    const { stage, openDeck, findings, directory } = setStage(plan, config, {
      emit: this.#emit,
      abort,
      scripted,
      plays: this.#policy.plays,
    });
    this.stage = stage;
    this.openDeck = openDeck;
    this.#findings = findings;
    this.#directory = directory;
    this.#tapeIndex = new TapeIndex(openDeck?.tapes ?? [], subject.type === "flow" ? undefined : subject.scope);
    const capture = () => captureOf(directory.path);
    this.recording = spends(plan.mode)
      ? new DeckWriter({ plan, stage: this.stage, openDeck, tapeIndex: this.#tapeIndex, capture, say: this.say })
      : undefined;
  }

  readonly #emit = (event: RunEvent): void => {
    if (this.#directory.exists || event.event === "task" || event.event === "attempt") this.#directory.journal(event);
    (this.#hooks.onEvent ?? printWarnings)(event);
  };

  readonly say = (message: string): void => {
    this.#emit({ event: "notice", message: this.stage.codec.redactor.text(message) });
  };

  /** The flow has loaded: from here on the run has a directory, and a failure is its result. */
  begin(): void {
    this.stage.codec.redactor.learn();
    void this.#directory.path;
    this.recording?.begin();
    this.#begun = true;
    if (!this.#policy.plays && spends(this.plan.mode)) this.stage.undeclared?.begin();
  }

  async run(body: (session: Run) => unknown): Promise<EndedRun> {
    const { plan, stage, openDeck } = this;
    const { workspace, playback, config, codec, budget } = stage;
    const directory = this.#directory;
    const { signal, stubAgent } = this.#hooks;
    const taskStub = stubAgent?.[TASK_STUB](stage.fail);
    const interrupt = () => this.#ending.abort();
    const stalled = () => stage.abort("the flow never ended: it waits for a promise that nothing will settle");
    const own = new OwnTraffic(plan, stage, openDeck);
    const backend = new TapeBackend({
      stage,
      policy: this.#policy,
      tapeIndex: this.#tapeIndex,
      order: openDeck?.order ?? [],
      recorder: this.recording?.recorder,
    });
    const sources =
      plan.fixture === undefined ? workspace : new Workspace(plan.project, { runsDirectory: plan.runsDirectory });
    // A flow given as a function shares its process, in which other flows have declared kinds too.
    const declared = () => (plan.subject.type === "flow" && plan.subject.entry ? allDeclared() : []);
    const host = makeHost(
      {
        config,
        workspace,
        sources,
        codec,
        projectRoot: plan.project,
        model: plan.model,
        interrupted: this.#ending.signal,
        emit: this.#emit,
        warn: stage.warn,
        keep: directory,
        taskStub,
      },
      { concurrency: plan.concurrency, preflight: plan.preflight ? { stage, declared } : undefined },
    );
    const group = new TaskGroup(
      host,
      plan.mode === "stub" ? new StubBackend({ stage, policy: this.#policy, taskStub }) : backend,
    );

    const isSealedAlready = plan.subject.type !== "flow" && plan.subject.sealedAlready;
    const unseal = spends(plan.mode) || isSealedAlready ? undefined : seal(config.http);
    if (signal?.aborted) interrupt();
    signal?.addEventListener("abort", interrupt);
    const stopWatchingForStall = onStall(stalled);
    try {
      const mended = UndoLog.mend(workspace);
      if (mended.length > 0)
        stage.warn(
          `put back ${plural(mended.length, "path")} that a killed replay had left changed, such as ${mended[0]}`,
        );
      playback?.rewind();
      const scope = {
        sealed: !spends(plan.mode),
        isUnderWay: () => this.#begun || plan.subject.type !== "flow",
        group,
        traffic: own.traffic,
        run: {
          ...plan,
          budget,
          innerDeck: innerDecks(plan),
          fail: stage.fail,
          stubAgent,
          deck: shownDeck(plan),
          runDir: () => shownPath(directory.path, plan.project),
        },
      };
      const ending = await withScope(scope, () => this.frame.run(() => body(this), this.#ending.signal));
      if (group.running > 0 && spends(plan.mode) && !this.#ending.signal.aborted) {
        this.say(`the flow has ended; waiting for the tasks that are under way, so that their results are kept`);
      }
      await group.close({ dropWaiting: !("value" in ending) });
      const isFlow = plan.subject.type === "flow";
      if (isFlow && !this.#begun && "thrown" in ending) throw ending.thrown;
      const interrupted = signal?.aborted === true;
      const traffic = await own.close({ whole: endedWell(ending) && !interrupted });
      await host.stop();
      const parts = { ...this, directory, findings: this.#findings, unmatched: this.#policy.unmatched };
      const report = conclude(parts, { ending, interrupted, own, traffic });
      const { played, sent, used, misses } = traffic;
      return {
        ending,
        report,
        events: this.frame.tasks,
        decisions: backend.decisions,
        traffic: { id: openDeck?.trafficId ?? "", played, sent, used, misses },
      };
    } finally {
      await host.stop();
      playback?.finish();
      stopWatchingForStall();
      signal?.removeEventListener("abort", interrupt);
      unseal?.();
      openDeck?.close();
      stage.snapshots.close();
    }
  }
}
