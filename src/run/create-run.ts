import { setMaxListeners } from "node:events";
import { agentSettings } from "../agents/launch/settings.ts";
import { createAgent } from "../agents/registry.ts";
import { Router } from "../agents/routes.ts";
import { Budget } from "../context/budget.ts";
import { RunFaults } from "../context/faults.ts";
import { oneRemedy, type Remedies } from "../context/run-context.ts";
import type { Config } from "../core/config/config.ts";
import { PathPlaceholders } from "../core/redact/path-placeholders.ts";
import { Redactor } from "../core/redact/redactor.ts";
import { runsDirectoryOf, State } from "../core/state.ts";
import type { RunEvent } from "../core/types/events.ts";
import { Codec } from "../fingerprint/codec.ts";
import { CODE_FILE } from "../fingerprint/observed/module.ts";
import { TASK_STUB, type TaskStubSource } from "../flow/attempt/task-stub.ts";
import { RunDirectory } from "../flow/journal/run-directory.ts";
import { Observer } from "../replay/observe/observer.ts";
import { AnswerLogs } from "../replay/resume/answer-log.ts";
import { Deck } from "../tape/deck.ts";
import { Playback } from "../workspace/apply/playback.ts";
import { UndeclaredWatch } from "../workspace/capture/file-index.ts";
import { Snapshots } from "../workspace/capture/watch.ts";
import { ScratchWorkspace } from "../workspace/copy/copy.ts";
import { commitOf } from "../workspace/git.ts";
import type { Repository } from "../workspace/history/repository.ts";
import { Workspace } from "../workspace/workspace.ts";
import { OpenDeck } from "./deck/open-deck.ts";
import { Findings, printWarnings } from "./findings.ts";
import { type ForkingContext, Forks } from "./fork/forks.ts";
import { runHistory } from "./fork/run-history.ts";
import { type DeckOwner, ownerOf } from "./owners/deck-owner.ts";
import { fileInCopy, type Plan, shownDeck } from "./plan/plan.ts";
import { policyOf } from "./plan/policy.ts";
import { prober } from "./preflight.ts";
import { runScope } from "./run-scope.ts";
import type { Services } from "./services.ts";

const DEFAULT_MAX_FILE_MB = 4;

/** What a program can give a run, besides its plan. These cannot be sent to a child process. */
export interface RunHooks {
  signal?: AbortSignal;
  onEvent?: (event: RunEvent) => void;
  stubAgent?: TaskStubSource;
  /** For a copy that serves many runs: its deck, and its repository, which is set up already. */
  ready?: { deck: Deck; repository(): Repository | undefined };
  /** Tells the run's redactor of secrets that are not among this process's variables. */
  teachSecrets?: (redactor: Redactor) => void;
  /** Decides when a recording's last writes are made, which for a test are all of them. Default: as it ends. */
  scheduleWrite?: (write: () => void) => void;
}

/** The `RunContext`, with the parts that only this layer uses. */
export interface Run extends ForkingContext {
  readonly plan: Plan;
  readonly policy: ReturnType<typeof policyOf>;
  readonly owner: DeckOwner;
  readonly openDeck: OpenDeck | undefined;
  readonly findings: Findings;
  readonly directory: RunDirectory;
  /** Present in a run that records to a deck. */
  readonly answerLogs: AnswerLogs | undefined;
  /** Aborts `interrupted`. */
  interrupt(): void;
  stopServices(): Promise<void>;
}

/** Builds a run from its plan. It reads the deck, and writes nothing yet. */
export function createRun(plan: Plan, config: Config, hooks: RunHooks): Run {
  const { onEvent = printWarnings, stubAgent } = hooks;
  const { project, copy, fixture } = plan;
  // A mistyped --agent is refused before any task has spent.
  if (plan.agent !== undefined && plan.mode !== "replay" && !stubAgent) agentSettings(plan.agent, config);
  const owner = ownerOf(plan.subject);
  const policy = policyOf(plan);
  const codec = codecOf(plan, config, (doubt) => policy.spends && plan.deck !== undefined && findings.warn(doubt));
  hooks.teachSecrets?.(codec.redactor);

  const emit = (event: RunEvent): void => {
    if (journal && (journal.exists || ["task", "attempt", "fork"].includes(event.event))) journal.journal(event);
    onEvent(event);
  };
  const say = (message: string) => emit({ event: "notice", message: codec.redactor.text(message) });
  const findings = new Findings(codec, emit);
  const { warn, fail } = findings;
  const interruption = new AbortController();
  setMaxListeners(0, interruption.signal);

  const openDeck =
    plan.deck === undefined ? undefined : new OpenDeck(plan, owner, hooks.ready?.deck ?? new Deck(plan.deck));
  const workspace = workspaceOf(plan);
  const directory = new RunDirectory({
    runsDirectory: plan.leavesNoTrace && copy !== undefined ? runsDirectoryOf(copy) : plan.runsDirectory,
    project,
    about: { flow: plan.name, mode: plan.mode, deck: shownDeck(plan), scripted: stubAgent && true },
    commit: () => commitOf(project),
    codec,
    failed: (error) => fail(error.message),
  });
  // Nobody reads the journal of a trial.
  const journal = plan.faults?.sweep ? undefined : directory;
  const playback = openDeck && playbackOf(plan, openDeck, { workspace, codec, directory });

  const isOwnStub = stubAgent !== runScope.current()?.run?.stubAgent;
  const taskStub = stubAgent?.[TASK_STUB](fail, {
    playsAll: isOwnStub && plan.mode === "replay" && !plan.execute.length,
  });
  let services: Promise<Services> | undefined;
  const parts: Omit<Run, "observer" | "answerLogs"> = {
    ...{ plan, policy, owner, openDeck, findings, directory, config, codec, workspace, playback, taskStub },
    ...{ emit, say, warn, fail },
    playedStale: plan.allowStale
      ? (message, cause) => findings.warn(message, undefined, cause)
      : (message) => findings.stale.add(message),
    projectRoot: project,
    state: new State(plan.runsDirectory),
    sources: fixture === undefined ? workspace : new Workspace(project, { runsDirectory: plan.runsDirectory }),
    snapshots: new Snapshots(workspace, (plan.recordMaxFileMb ?? DEFAULT_MAX_FILE_MB) * 2 ** 20),
    history: runHistory(plan, openDeck?.readable ?? [], hooks.ready?.repository),
    forks: new Forks(plan),
    undeclared: owner.ownsWorkspace ? new UndeclaredWatch(workspace) : undefined,
    deck: openDeck?.deck,
    pace: plan.pace,
    remedies: remediesOf(plan, owner, openDeck),
    journal,
    outputs: new Map(),
    faults: (!plan.faults && runScope.current()?.run?.sharedFaults) || new RunFaults(plan.faults),
    budget: new Budget(plan, (costUsd) => emit({ event: "cost", costUsd }), runScope.current()?.run?.budget),
    concurrency: plan.concurrency ?? config.defaults?.concurrency,
    router: new Router(config, say),
    agent: plan.agent,
    model: plan.model,
    agentFor: (name) => taskStub?.agent(name) ?? createAgent(name, config),
    async requireServices(names, signal) {
      if (names.length === 0) return;
      services ??= import("./services.ts").then(({ Services }) => new Services(config, project, say));
      await (await services).require(names, signal);
    },
    stopServices: async () => (await services)?.stop(),
    interrupted: interruption.signal,
    interrupt: () => interruption.abort(),
    abort(message) {
      fail(message);
      interruption.abort();
    },
  };
  // The last two parts need the run itself.
  const run = parts as Run;
  Object.assign(run, {
    observer: observerOf(run),
    answerLogs:
      openDeck && policy.spends ? new AnswerLogs(run, policy, { fromStart: plan.redo?.fromStart }) : undefined,
  });
  if (plan.preflight) run.beforeLaunch = prober(run);
  return run;
}

function remediesOf(plan: Plan, owner: DeckOwner, openDeck: OpenDeck | undefined): Remedies {
  if (plan.mode === "stub")
    return oneRemedy(
      () => "a stub run sends no request: make it in a task that is not executed, or list its host in http.passthrough",
    );
  if (plan.faults?.strikes.length) return oneRemedy(() => "only if the replay fails without the fault too");
  return owner.remedies(plan, openDeck?.manifest?.run);
}

function codecOf({ project, copy = project, fixture }: Plan, config: Config, onDoubt: (doubt: string) => void): Codec {
  const paths: Record<string, string[]> =
    fixture === undefined ? { workspace: [copy, project] } : { workspace: [copy], project: [project] };
  const codec = new Codec(new Redactor(config.redact), new PathPlaceholders(paths, onDoubt));
  for (const { env = {} } of Object.values(config.services ?? {})) codec.redactor.learn(env);
  return codec;
}

function workspaceOf(plan: Plan): Workspace {
  const { project, copy, fixture, deck, runsDirectory } = plan;
  const reserved = deck ? [deck] : [];
  if (copy === undefined) return new Workspace(project, { runsDirectory, reserved });
  const options = { runsDirectory: runsDirectoryOf(copy), reserved };
  return fixture === undefined ? new ScratchWorkspace(copy, options, plan) : new Workspace(copy, options);
}

function playbackOf({ strict, copy }: Plan, openDeck: OpenDeck, run: Pick<Run, "workspace" | "codec" | "directory">) {
  const { restore } = run.codec.places;
  return new Playback(run.workspace, {
    history: openDeck.history(restore),
    blobs: openDeck.deck.blobs,
    // In a throwaway copy nothing can be lost.
    refusesUnseen: strict || copy === undefined,
    restore,
    displacedDirectory: copy === undefined ? run.directory.displacedDirectory : undefined,
  });
}

function observerOf(run: Run): Observer {
  const { plan, owner } = run;
  const { entry, caller } = plan.subject;
  const flowFile = entry?.file ?? (owner.loadsFlow ? caller : undefined);
  const configFile = typeof plan.config === "string" && CODE_FILE.test(plan.config) ? plan.config : undefined;
  return new Observer(run, {
    entries: [flowFile, configFile].flatMap((file) => (file === undefined ? [] : fileInCopy(plan, file))),
    flowName: entry?.name,
    loadsModules: entry !== undefined,
    testFile: owner.loadsFlow ? undefined : caller,
    writesNothing: plan.refresh?.check,
  });
}
