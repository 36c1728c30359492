import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import type { FaultPlan } from "../../context/faults.ts";
import type { Config } from "../../core/config/config.ts";
import { pathWithin, shownPath } from "../../core/fs/paths.ts";
import { type Mode, spends } from "../../flow/journal/run-format.ts";
import type { EarlierCalls } from "../../http/models/cost-limit.ts";
import type { AcceptRequest, RefreshRequest } from "../../replay/choose/policy.ts";
import type { DeckRun } from "../../tape/format.ts";
import type { CopyTime } from "../../workspace/copy/copy.ts";
import { runScope } from "../run-scope.ts";
import type { Entry } from "./entry.ts";
import type { RunOptions } from "./options.ts";

/** All that decides a run, with absolute paths. It is plain data, so that a child process can be given it. */
export interface Plan
  extends Pick<
    RunOptions,
    | "maxCost"
    | "maxLaunches"
    | "concurrency"
    | "agent"
    | "verbose"
    | "model"
    | "recordMaxFileMb"
    | "keepFailures"
    | "preflight"
    | "pace"
  > {
  mode: Mode;
  name: string;
  project: string;
  runsDirectory: string;
  deck?: string;
  config?: string | Config;
  strict: boolean;
  allowStale?: boolean;
  execute: readonly string[];
  /** What owns the deck. */
  subject: FlowSubject | ScopedSubject;
  /** The tasks get a throwaway copy of the project, or of `fixture`. */
  scratch: boolean;
  fixture?: string;
  /** The scratch copy is made a git repository with a local remote. */
  git?: true;
  /** The command that records the deck, where that is not `flowtape run`. */
  recordWith?: string;
  /** The scratch copy's directory, once it has been made. */
  copy?: string;
  copied?: CopyTime;
  /** What `rerecord`, `refresh` and `accept` ask of the run. The runs inside it inherit these. */
  redo?: Redo;
  refresh?: RefreshRequest;
  accepts?: AcceptRequest;
  faults?: FaultPlan;
  /** For one of several runs that share a `--max-cost`: what the earlier ones learnt. */
  earlierCalls?: EarlierCalls;
  /** The run is a step of another command, and keeps its run directory in its scratch copy. */
  leavesNoTrace?: boolean;
}

/** A tape is named here by its deck's directory and its id, joined. */
export interface Redo {
  /** The tapes to record again even if they match. */
  forced: string[];
  /** The fingerprints of calls that must stay unrecorded. */
  notAsked: string[];
  /** By tape: how many of its answers are given again. Default: all that still match. */
  kept: Record<string, number>;
  /** No answer from before this time, in milliseconds since 1970, is given again. */
  oldest?: number;
  /** No earlier answer is given again, not even one that a failed recording has just paid for. */
  fromStart?: boolean;
  /** A test that passes loses the exchanges that it did not make, whether or not its tape is forced. */
  dropsUnplayed?: boolean;
  /** The command that goes on with the same tapes. */
  command?: string;
}

/** The flow, test or command that is run. `ownerOf` gives the rules for its type. */
interface Subject {
  /** For a flow: where it is exported. */
  entry?: Entry;
  /** For a flow given as a function: the file that called `runFlow`. For a test: its file. */
  caller?: string;
  /** For a flow that another run started: its deck lies inside that run's, and only that run can repeat it. */
  isInner?: boolean;
  /** For a test or a command: its name, which sets its tapes apart from the others in the deck. */
  scope?: string;
  /** For a test or a command: the command line that records it. */
  command?: string[];
  /** The caller has sealed the process already. Sealing again would overwrite the variables that tests have set. */
  sealedAlready?: boolean;
  /** The run of a test file, which may end only as its process does. An idle process does not mean that it is stuck. */
  lastsUntilExit?: boolean;
  /** Set before the body ends, if part of it failed or did not run. Exchanges of earlier recordings are then kept. */
  partial?: boolean;
}

export interface FlowSubject extends Subject {
  type: "flow";
  /** Absent to take the deck's. */
  kwargs?: { value: unknown };
  /** For a stub run, which opens no deck: the kwargs that the flow's default deck holds, in their stored form. */
  storedKwargs?: DeckRun["kwargs"];
}

/** A test or a command: one of several names in its deck. */
export interface ScopedSubject extends Subject {
  type: "test" | "command";
  scope: string;
  /** What a message proposes, after words such as "record it:". */
  remedy: string;
  /** As `remedy`, for recording a test with none of its old answers. */
  fromStart?: string;
}

/** The deck, as reports name it. */
export function shownDeck({ deck, project }: Plan): string | null {
  return deck === undefined ? null : shownPath(deck, project);
}

/** In a scratch copy the flow's own file is the copy's, so that paths relative to it stay inside too. */
export function fileInCopy({ project, copy, fixture }: Plan, file: string): string {
  const way = copy === undefined || fixture !== undefined ? undefined : pathWithin(project, file);
  const copied = way === undefined ? file : join(copy as string, way);
  return existsSync(copied) ? copied : file;
}

/** The mode that a run really gets. Inside a run that cannot spend, a mode that would spend becomes a replay. */
export function narrowed(mode: Mode): Mode {
  const outer = runScope.current();
  if (!outer?.sealed || !spends(mode)) return mode;
  return outer.run?.mode === "stub" && mode === "live" ? "stub" : "replay";
}

export function projectOf({ cwd }: Pick<RunOptions, "cwd">): string {
  return cwd === undefined ? (runScope.current()?.run?.project ?? process.cwd()) : resolve(cwd);
}
