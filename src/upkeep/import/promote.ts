import { mkdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { timestamp } from "../../core/clock.ts";
import { describeDifferences } from "../../core/diff/diff-text.ts";
import { FlowtapeError, writeFailure } from "../../core/errors.ts";
import { temporaryName } from "../../core/fs/atomic-write.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { FLOWTAPE, flowtapeCommand } from "../../core/process/shell.ts";
import { indent } from "../../core/text.ts";
import { withSuperseded } from "../../replay/record/superseded.ts";
import { wayToProject } from "../../run/deck/open-deck.ts";
import type { Plan } from "../../run/plan/plan.ts";
import { finalAttempt } from "../../tape/contents.ts";
import { Deck } from "../../tape/deck.ts";
import { beginRecording } from "../../tape/deck-lock.ts";
import type { Manifest } from "../../tape/format.ts";
import { contentHash } from "../../tape/lineage.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { inTemporaryDirectory, ProjectDeck, type UpkeepOptions } from "../decks.ts";
import { hasEntry, launchQuietly, planDeckRun } from "../survey/deck-run.ts";
import { manifestForAdding, replaceable } from "./import.ts";
import { readPastRun } from "./past-run.ts";

export interface PromoteOptions extends UpkeepOptions {
  signal?: AbortSignal;
}

export interface PromoteReport {
  ok: true;
  deck: string;
  /** The run's id, and the commit that it ran on. */
  run: string;
  commit: string | null;
  tapes: { key: string; hash: string; replaced: string | null }[];
}

export async function promote(
  runDirectory: string,
  directory: string,
  options: PromoteOptions = {},
): Promise<PromoteReport> {
  const cwd = resolve(options.cwd ?? ".");
  const { info, manifest, project, capture, tasks, traffic } = readPastRun(resolve(cwd, runDirectory), "promote");
  const refuse = (cause: string, next = "run the flow live again, and promote that run") =>
    new FlowtapeError("promote_refused", `cannot promote ${runDirectory}: ${cause}`, `nothing was changed; ${next}`);
  if (info.mode === "record-missing") throw refuse("it was partly replayed");
  if (!info.ok)
    throw refuse(
      info.finishedAt ? "the run failed" : "the run has not ended",
      `${FLOWTAPE} import takes the tasks that did finish`,
    );
  if (!manifest || !hasEntry(manifest.run))
    throw refuse("it does not name its flow's file", `run it with ${FLOWTAPE} run file.ts:export`);
  const lacking = tasks.find(({ finished, tape, problem }) => problem !== undefined && (finished || tape));
  if (lacking) throw refuse(`${lacking.key} could not be replayed: ${lacking.problem}`);

  const deck = new ProjectDeck(directory, cwd);
  const existing = manifestForAdding(deck, project, "record");
  const date = timestamp();
  const tapes = [...tasks.flatMap(({ tape }) => tape ?? []), ...traffic].map((captured) => {
    const previous = replaceable(deck, captured);
    const tape = withSuperseded(previous, captured, { rewound: false });
    const { agent = null, model = null } = finalAttempt(tape);
    const hashes = { hash: contentHash(tape), replaced: previous ? contentHash(previous) : null };
    return { ...tape, lineage: { run: info.id, commit: info.commit, agent, model, date, ...hashes } };
  });

  const promoted = { ...manifest, root: wayToProject(deck.directory, project) };
  const fill = (target: Deck) => {
    target.writeManifest(promoted);
    target.writeUndeclared(capture.undeclared() ?? { created: [], modified: [], deleted: [] });
    for (const tape of tapes) target.write(tape, capture.blobs);
  };
  const { run } = manifest;
  const failure = await inTemporaryDirectory("trial", (trial) => {
    fill(new Deck(trial, { durable: false }));
    return trialFailure(planDeckRun(run, project, { replay: trial, strict: true }), run.entry, options.signal);
  });
  if (failure !== undefined) throw refuse(`a strict replay of it fails\n${indent(failure, "    ")}`);
  install(deck, existing ?? promoted, fill);
  return {
    ok: true,
    deck: deck.shown,
    run: info.id,
    commit: info.commit,
    tapes: tapes.map(({ key, lineage: { hash, replaced } }) => ({ key, hash, replaced })),
  };
}

async function trialFailure(plan: Plan, entry: string, signal?: AbortSignal): Promise<string | undefined> {
  // The trial deck is about to go, so neither a path nor a proposed command may name it.
  const result = await launchQuietly({ ...plan, recordWith: flowtapeCommand("run", entry) }, signal);
  const { ok, problems, error } = result.report;
  if (ok) return undefined;
  const calls = [result, ...Object.values(result.inner)].flatMap(({ decisions }) => decisions);
  const { key, why = [] } = calls.find(({ problem, match }) => problem && match !== "exact") ?? {};
  if (why.length > 0) return `${key} differs from its tape\n${indent(describeDifferences(why))}`;
  return key ? `${key} has no tape` : (problems[0] ?? error?.message ?? "it was interrupted");
}

/** Writes the new files to a temporary directory, then renames them into the deck, so a full disk leaves it as it was. */
function install(deck: Deck, manifest: Manifest, fill: (deck: Deck) => void): void {
  const end = beginRecording(deck);
  const staged = new Deck(join(deck.directory, temporaryName()));
  try {
    fill(staged);
    const blobs = staged.blobs.list().map((hash) => `_blobs/${hash.slice(0, 2)}/${hash}`);
    const names = [...blobs, ...staged.ids().map((id) => `${id}.json`), "undeclared.json", MANIFEST_FILE];
    for (const name of names) mkdirSync(dirname(join(deck.directory, name)), { recursive: true });
    deck.writeManifest({ ...manifest, complete: false }, { whole: true });
    for (const name of names) renameSync(join(staged.directory, name), join(deck.directory, name));
  } catch (error) {
    throw writeFailure(shownPath(deck.directory), error);
  } finally {
    rmSync(staged.directory, { recursive: true, force: true });
    end();
  }
}
