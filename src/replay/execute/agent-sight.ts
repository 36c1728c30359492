/** What lies in an agent's workspace and is no part of the project. */

import { existsSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { entriesOf } from "../../core/fs/access.ts";
import { isInAny, isLitter, pathWithin } from "../../core/fs/paths.ts";
import { RUNS_DIRECTORY, STATE_DIRECTORY } from "../../core/state.ts";
import type { Sight } from "../../core/types/relay.ts";
import { Deck, isDeck } from "../../tape/deck.ts";
import type { Attempt } from "../../tape/format.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { git, gitPaths } from "../../workspace/git.ts";
import { decksAmong } from "../../workspace/history/before-run.ts";
import type { ReplayContext } from "../observe/observer.ts";

/** As an attempt starts. `recorded` is the tape that answers it, whose own checkout does not count either. */
export function sightOf(run: ReplayContext, recorded: readonly Attempt[]): Sight {
  const { root } = run.workspace;
  const hidden = hiddenIn(run);
  const prefix = git(root, "rev-parse", "--show-prefix") ?? "";
  const status = ["status", "--porcelain", "-z", "--no-renames", "--ignored=matching", "-unormal"];
  const entries = (gitPaths(root, "--no-optional-locks", ...status) ?? [])
    .map((line) => ({ isIgnored: line.startsWith("!!"), path: posix.relative(`/${prefix}`, `/${line.slice(3)}`) }))
    .filter(({ path }) => !isInAny(hidden, path));
  // What an earlier task of this run has newly made is a change that the agent should be seen to notice.
  const isNew = (path: string) => recorded.length > 0 && run.observer.files.writtenAt(path) !== undefined;
  const listed = (name: "ignored" | "uncommitted") => {
    const today = entries.filter(({ isIgnored, path }) => isIgnored === (name === "ignored") && !isNew(path));
    return [
      ...new Set([...today.map(({ path }) => path), ...recorded.flatMap(({ local }) => local?.[name] ?? [])]),
    ].sort();
  };
  return { hidden, ignored: listed("ignored"), uncommitted: listed("uncommitted") };
}

/** What a tape keeps of it: the paths whose names are in `sent` anyway. */
export function localOnTape({ ignored, uncommitted }: Sight, sent: () => string): Attempt["local"] {
  const text = ignored.length + uncommitted.length > 0 ? sent() : "";
  const named = (paths: string[]) => paths.filter((path) => text.includes(posix.basename(path)));
  const kept = Object.entries({ ignored: named(ignored), uncommitted: named(uncommitted) }).filter(
    ([, paths]) => paths.length > 0,
  );
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** The decks, the folders that hold nothing else, and the runs. They are looked up in the project, since a copy lacks them. */
function hiddenIn(run: ReplayContext): string[] {
  const { projectRoot: project, deck } = run;
  const manifests = gitPaths(project, "ls-files", "-z", "-co", "--exclude-standard", "--", `*/${MANIFEST_FILE}`) ?? [];
  const decks = decksAmong(project, manifests, deck?.directory);
  const holdsOnlyDecks = (folder: string): boolean =>
    decks.includes(folder) ||
    isDeck(join(project, folder)) ||
    (decks.some((one) => one.startsWith(`${folder}/`)) &&
      entriesOf(join(project, folder)).every((name) => isLitter(name) || holdsOnlyDecks(`${folder}/${name}`)));
  const widest = (path: string): string =>
    posix.dirname(path) !== "." && holdsOnlyDecks(posix.dirname(path)) ? widest(posix.dirname(path)) : path;
  const runs = dirname(run.workspace.state.directory);
  const inside = pathWithin(run.workspace.root, runs) || pathWithin(project, runs) || RUNS_DIRECTORY;
  // A folder that flowtape did not make has no `.gitignore` of its making, and may hold the user's own files.
  const isOwn = existsSync(join(project, inside, ".gitignore")) || !existsSync(join(project, inside));
  const ownRuns = entriesOf(join(project, inside)).filter((name) =>
    existsSync(join(project, inside, name, "run.json")),
  );
  const hiddenRuns = isOwn ? [inside] : [STATE_DIRECTORY, ...ownRuns].map((name) => `${inside}/${name}`);
  return [...new Set([...decks.map(widest), ...hiddenRuns])];
}

/** Keeps the decks in a workspace out of the searches that agents make with ripgrep. */
export function hideDecksFromSearches({ workspace }: ReplayContext, { hidden }: Sight): void {
  const hide = (directory: string): void => {
    if (isDeck(directory)) new Deck(directory).hideFromSearches();
    else if (!existsSync(join(directory, ".gitignore")))
      for (const name of entriesOf(directory)) hide(join(directory, name));
  };
  for (const path of hidden) hide(join(workspace.root, path));
}
