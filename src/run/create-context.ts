import { join } from "node:path";
import { Budget } from "../context/budget.ts";
import type { Stage } from "../context/run-context.ts";
import type { Config } from "../core/config/config.ts";
import { PathPlaceholders } from "../core/redact/path-placeholders.ts";
import { Redactor } from "../core/redact/redactor.ts";
import { currentScope } from "../core/scope.ts";
import type { RunEvent } from "../core/types/events.ts";
import { Codec } from "../fingerprint/codec.ts";
import { RunDirectory } from "../flow/journal/run-directory.ts";
import { Playback } from "../workspace/apply/playback.ts";
import { UndeclaredWatch } from "../workspace/capture/undeclared.ts";
import { Snapshots } from "../workspace/capture/watch.ts";
import { commitOf } from "../workspace/git.ts";
import { Workspace } from "../workspace/workspace.ts";
import { OpenDeck } from "./deck/open-deck.ts";
import { Findings } from "./findings.ts";
import { type Plan, shownDeck } from "./plan/plan.ts";
import { remediesFor } from "./plan/remedies.ts";

const DEFAULT_MAX_FILE_MB = 4;

export interface StageHooks {
  emit: (event: RunEvent) => void;
  /** Ends the run now. */
  abort: () => void;
  plays: boolean;
  /** A stand-in answers some tasks. */
  scripted?: boolean;
}

/** Makes the places that a run reads and writes: its workspace, deck and run directory. Nothing is written yet. */
export function setStage(plan: Plan, config: Config, { emit, abort, plays, scripted }: StageHooks) {
  const { project, copy, fixture, subject } = plan;
  const root = copy ?? project;
  const places = new PathPlaceholders(
    fixture === undefined ? { workspace: [root, project] } : { workspace: [root], project: [project] },
  );
  const codec = new Codec(new Redactor(config.redact), places);
  for (const { env = {} } of Object.values(config.services ?? {})) codec.redactor.learn(env);
  const findings = new Findings(codec, emit);
  const { warn, fail } = findings;

  const openDeck = plan.deck === undefined ? undefined : new OpenDeck(plan, plan.deck);
  const runsDirectory = copy === undefined ? plan.runsDirectory : join(copy, "runs");
  const origin = copy !== undefined && fixture === undefined ? project : undefined;
  const workspace = new Workspace(root, { runsDirectory, reserved: plan.deck ? [plan.deck] : [], origin });
  const directory = new RunDirectory({
    runsDirectory: plan.leavesNoTrace ? runsDirectory : plan.runsDirectory,
    project,
    about: { flow: plan.name, mode: plan.mode, deck: shownDeck(plan), scripted },
    commit: () => commitOf(project),
    codec,
    failed: (error) => fail(error.message),
  });
  const { restore } = places;
  const displacedDirectory = copy === undefined ? directory.displacedDirectory : undefined;
  const playing = { strict: plan.strict, restore, displacedDirectory, warn };

  const stage: Stage = {
    config,
    codec,
    workspace,
    snapshots: new Snapshots(workspace, (plan.recordMaxFileMb ?? DEFAULT_MAX_FILE_MB) * 2 ** 20),
    // Tests run side by side in one workspace, so none can tell whose a change is.
    undeclared: subject.type === "flow" ? new UndeclaredWatch(workspace) : undefined,
    budget: new Budget(plan, (costUsd) => emit({ event: "cost", costUsd }), currentScope()?.run?.budget),
    deck: openDeck?.deck,
    playback:
      openDeck && plays
        ? new Playback(workspace, { ...playing, history: openDeck.history(restore), blobs: openDeck.deck.blobs })
        : undefined,
    pace: plan.pace,
    remedies: remediesFor(plan, openDeck?.manifest?.run),
    warn,
    fail,
    abort: (message) => {
      fail(message);
      abort();
    },
  };
  return { stage, openDeck, findings, directory };
}
