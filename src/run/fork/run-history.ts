import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { orNothing } from "../../core/fallible.ts";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { sha256 } from "../../core/hash.ts";
import { unobserved } from "../../core/process/activity.ts";
import { State } from "../../core/state.ts";
import type { Tape } from "../../tape/format.ts";
import { git } from "../../workspace/git.ts";
import { decksOf, stateBeforeRun, tracesOf } from "../../workspace/history/before-run.ts";
import { exclusionsFor, Repository } from "../../workspace/history/repository.ts";
import { WorkspaceHistory } from "../../workspace/history/workspace-history.ts";
import type { Plan } from "../plan/plan.ts";

/** The repository of a run's own workspace, set up so that the decks are no part of what git shows a task. */
export function runHistory(plan: Plan, tapes: readonly Tape[], ready?: () => Repository | undefined): WorkspaceHistory {
  const { project, copy, fixture, deck } = plan;
  const traces = tracesOf(tapes);
  const find = () => unobserved(() => Repository.around(copy ?? project));
  const open = ready ?? (copy !== undefined && fixture === undefined ? () => prepared(find()) : find);
  const history = new WorkspaceHistory(open, {
    isOwned: copy !== undefined,
    traces,
  });

  /** A scratch copy has the project's history, but not its decks. */
  function prepared(repository: Repository | undefined): Repository | undefined {
    const original = repository && Repository.around(project);
    if (!repository || !original) return repository;
    const decks = decksOf(original, deck);
    repository.hide(decks);
    repository.keepMarksOf(original);
    const state = repository.state();
    const earlier = stateBeforeRun(repository.git, state, traces, decks);
    const isAtSameCommit = earlier.head === state.head && earlier.branch === state.branch;
    const isSame = isAtSameCommit && earlier.refs.size === state.refs.size && earlier.staged.size === state.staged.size;
    if (!isSame) repository.moveTo(earlier);
    return repository;
  }

  let ignoreFile: { path: string | undefined } | undefined;
  if (copy === undefined && deck !== undefined) {
    history.childVariables = (env): Record<string, string> => {
      if (!ignoreFile) {
        // Finding the decks starts git, which asks for these variables too.
        ignoreFile = { path: undefined };
        ignoreFile.path = orNothing(() => unobserved(() => writeIgnoreFile(history.repository, plan)));
      }
      if (ignoreFile.path === undefined) return {};
      // GIT_CONFIG_KEY_0 would not do, since agents hide a variable with KEY in its name from their commands.
      const setting = `'core.excludesFile=${ignoreFile.path.replaceAll("'", "'\\''")}'`;
      return { GIT_CONFIG_PARAMETERS: `${env.GIT_CONFIG_PARAMETERS ?? ""} ${setting}`.trim() };
    };
  }
  return history;
}

/** The user's own repository must not be changed, so there git is given a file of the user's ignore rules and the decks. */
function writeIgnoreFile(repository: Repository | undefined, { deck, runsDirectory }: Plan): string | undefined {
  if (!repository) return undefined;
  const configured = git(repository.top, "config", "--type=path", "core.excludesFile");
  const usual = join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git/ignore");
  const text = `${orNothing(() => readFileSync(configured ?? usual, "utf8")) ?? ""}\n${exclusionsFor(decksOf(repository, deck))}`;
  const state = new State(runsDirectory);
  const path = state.path("ignore", sha256(text).slice(0, 16));
  state.create();
  if (!existsSync(path)) writeAtomically(path, text, { durable: false });
  return path;
}
