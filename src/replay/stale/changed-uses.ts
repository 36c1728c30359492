/** Compares all that a task was seen to use, besides code, with what is there today. */

import { type Change, diffLines } from "../../core/diff/diff.ts";
import { orNothing } from "../../core/fallible.ts";
import { isLitter } from "../../core/fs/paths.ts";
import { sha256 } from "../../core/hash.ts";
import { ownEntry } from "../../core/json.ts";
import { fitsRedacted } from "../../core/redact/marks.ts";
import { diffStored } from "../../fingerprint/compare.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { leftUnkept } from "../../tape/contents.ts";
import type { Tape } from "../../tape/format.ts";
import { ABSENT, GLOB_SEPARATOR, type Observed, observedFiles, PRESENT, workspaceFiles } from "../../tape/observed.ts";
import { dependenciesOn, KINDS, type Reading } from "../depends/dependencies.ts";
import { search, searchLabel } from "../depends/searches.ts";
import { declaresUnseen, workspaceDifferences } from "../depends/workspace-files.ts";
import { agentOfSetting, settingValue } from "../observe/agent-settings.ts";
import { earlierWork, storedListing } from "../observe/store.ts";
import { comparedValue } from "../observe/variables.ts";
import { gainsUnusedRules } from "./unreached-edits.ts";

/** One tape, as it is compared with one call. */
export interface Check extends Reading {
  tape: Tape;
  observed: Observed;
  blobs: BlobSource;
  /** Gathers what this checkout lacks, and so cannot compare. */
  unchecked: string[];
  /** Those of `unchecked` that the recording had, and that the task would lack if it ran here. */
  absent: string[];
}

export function changedUses(check: Check): Change[] {
  const detailed = [files, listings, variables, settings, earlier].flatMap((compare) => compare(check));
  // A search and the whole workspace can tell only that a file differs, so they leave out those that are explained.
  const counts = (path: string) => !check.ignored.path(path) && !detailed.some((one) => one.path === path);
  return [...detailed, ...searches(check, counts), ...dependencies(check), ...workspace(check, counts)];
}

function files(check: Check): Change[] {
  const { tape, observed, run, ignored, blobs } = check;
  const recorded = orNothing(() => observedFiles(observed, blobs));
  if (!recorded) return [difference("the list of files that it read", observed.filesBlob)];
  return Object.entries(recorded).flatMap(([path, before]) => {
    if (ignored.path(path)) return [];
    if (before === ABSENT && leftUnkept(tape, path)) {
      // The task made this file itself, as a cache, so it is no input. A scratch copy never fetches a path that is noted as
      // written. If it fetched this one, the task would find its cache there and make no request.
      run.workspace.noteWritten([path]);
      return [];
    }
    const after = run.observer.files.stateOf(path);
    if (isSameState(before, after)) return [];
    // Format 2 left a git-ignored file to the checkout that recorded the tape, and an upgrade makes no tape stale.
    if (before === ABSENT && tape.format < 3 && run.observer.files.isUnshared(path)) return cannotCompare(path, check);
    const lines = changedLines(path, before, check);
    return lines.length > 0 ? lines : difference(path, before, after);
  });
}

/** Empty unless the deck holds the text that had the hash `recorded`, and the file is still a short text. */
function changedLines(path: string, recorded: string, { observed, run, blobs }: Check): Change[] {
  const old = observed.texts?.includes(recorded) ? orNothing(() => blobs.get(recorded).toString()) : undefined;
  if (old === undefined) return [];
  const text = run.observer.files.shortText(path);
  return text === undefined ? [] : diffLines(path, old.split("\n"), run.codec.redactor.text(text).split("\n"));
}

function listings({ observed, run, ignored }: Check): Change[] {
  return Object.entries(observed.listings ?? {}).flatMap(([key, recorded]) => {
    if (ignored.path(key)) return [];
    const today = storedListing(run.observer.files.list(key.split(GLOB_SEPARATOR)).shared, ignored, run);
    if (typeof recorded === "string" || typeof today === "string") {
      const [before, after] = [recorded, today].map((one) => (typeof one === "string" ? one : sha256(one.join("\0"))));
      return before === after ? [] : difference(`the list of files in ${key}`, before, after);
    }
    const missing = (from: string[], to: string[]) =>
      from.filter((path) => !to.includes(path) && !ignored.path(path) && !isLitter(path));
    const gone = missing(recorded, today).filter((path) => !ownEntry(observed.files, path));
    return [
      ...missing(today, recorded).map((path) => difference(path, ABSENT, PRESENT)),
      ...gone.map((path) => difference(path, PRESENT, ABSENT)),
    ];
  });
}

/** The variables whose value is on the tape, or that were unset. Any other is among its `dependencies`. */
function variables(check: Check): Change[] {
  return Object.entries(check.observed.variables ?? {}).flatMap(([name, recorded]) => {
    const today = check.ignored.variable(name) ? undefined : comparedValue(name, process.env[name], check.run.codec);
    if (today === undefined || today === recorded) return [];
    if (typeof recorded === "string" && today && fitsRedacted(recorded, today)) return [];
    const path = `$${name}`;
    if (today === false) check.absent.push(path);
    if (recorded === true || today === false) return cannotCompare(path, check);
    // A value that is not on the tape must not reach a report either.
    return recorded ? { path, before: recorded, after: today } : { path, before: "(unset)", after: "(set)" };
  });
}

function settings({ tape, observed, call, run }: Check): Change[] {
  // A stub agent stands in for every agent, whatever the config says of them.
  if (run.taskStub) return [];
  return Object.entries(observed.settings ?? {}).flatMap(([name, recorded]) => {
    const today = settingValue(name, call, run);
    const agent = agentOfSetting(name);
    if (agent !== undefined && gainsUnusedRules(tape, agent, [recorded, today], run)) return [];
    return diffStored(name, recorded ?? undefined, today ?? undefined);
  });
}

function earlier({ observed, call, run, ignored }: Check): Change[] {
  if (!observed.earlier) return [];
  return changedEntries(observed.earlier, earlierWork(call, run))
    .filter(({ path }) => !ignored.path(path) && !ownEntry(observed.files, path))
    .map((found) => ({ ...found, path: `${found.path}, from earlier in the run` }));
}

function searches({ observed, run, blobs }: Check, counts: (path: string) => boolean): Change[] {
  return (observed.searches ?? []).flatMap((query) => {
    const recorded = orNothing(() => observedFiles(query, blobs));
    if (!recorded) return difference("the list of files that it found", query.filesBlob);
    return changedEntries(recorded, Object.fromEntries(search(query, run)))
      .filter(({ path, before }) => before !== PRESENT && counts(path))
      .map((found) => ({ ...found, path: searchLabel(found.path, query) }));
  });
}

function dependencies(check: Check): Change[] {
  return dependenciesOn(check.observed).flatMap((dependency) => {
    const { kind, state: before } = dependency;
    const { read, isIgnored, label, isShown } = KINDS[kind];
    if (isIgnored?.(dependency, check.ignored) || (check.run.taskStub && kind === "agentVariables")) return [];
    const path = label(dependency);
    if (before === undefined) return cannotCompare(path, check);
    const after = read(dependency, check);
    if (after === undefined && before === ABSENT) return [];
    if (after === undefined && kind !== "value")
      check.absent.push(kind === "dotenv" ? (dependency.from as string) : path);
    if (after === undefined) return cannotCompare(path, check);
    if (isSameState(before, after)) return [];
    return isShown ? difference(path, before, after) : { path, before: "(as recorded)", after: "(another)" };
  });
}

function workspace({ observed: { workspace }, call, run, blobs }: Check, counts: (path: string) => boolean): Change[] {
  if (!workspace || declaresUnseen(call, workspace.because)) return [];
  const recorded = orNothing(() => workspaceFiles(workspace.files, blobs));
  if (!recorded) return [difference("the list of its workspace's files", workspace.files)];
  // These states are short hashes, which `diff-text.ts` would print as a file's text. It recognises only a whole hash.
  const asHash = (state: string) => (state === ABSENT ? state : sha256(state));
  return workspaceDifferences(recorded, run)
    .filter(({ path }) => counts(path))
    .map(({ path, before, after }) => difference(path, asHash(before), asHash(after)));
}

function cannotCompare(name: string, { unchecked }: Check): [] {
  unchecked.push(name);
  return [];
}

function isSameState(recorded: string, today: string): boolean {
  return recorded === today || (recorded === PRESENT && today !== ABSENT);
}

function changedEntries(before: Record<string, string>, after: Record<string, string>): Change[] {
  return Object.keys({ ...before, ...after })
    .map((path) => ({ path, before: ownEntry(before, path) ?? null, after: ownEntry(after, path) ?? null }))
    .filter((found) => found.before !== found.after);
}

function difference(path: string, before = ABSENT, after = ABSENT): Change {
  return { path, before: before === ABSENT ? null : before, after: after === ABSENT ? null : after };
}
