/** A deck against a git revision: which tapes differ, and one tape's two recordings side by side. */

import { FlowtapeError } from "../../core/errors.ts";
import { orNothing, unlessError } from "../../core/fallible.ts";
import type { Deck } from "../../tape/deck.ts";
import type { Tape } from "../../tape/format.ts";
import { type Recording, RecordingComparison } from "../../upkeep/read/comparison.ts";
import { diffTapes } from "../../upkeep/read/diff.ts";
import { hunksOf } from "../../upkeep/read/file-diff.ts";
import { summaryOf } from "../../upkeep/read/outcome-lines.ts";
import { outcomesOf } from "../../upkeep/read/outcomes.ts";
import { type CommittedSnapshot, requireCommit, snapshotOf, snapshotsAt } from "../../upkeep/read/snapshot.ts";
import { asText, asYaml } from "../../upkeep/read/value-text.ts";
import { commitOf } from "../../workspace/git.ts";
import { notShown } from "../catalog.ts";
import type { Problem } from "../protocol.ts";
import { fileView } from "./files.ts";
import { type TapeSummary, tapeSummary } from "./tape.ts";
import { field, gistOf } from "./text.ts";

export class Revisions {
  readonly #cwd: string;
  readonly #against: string;
  #hasCommit = false;
  #last: { deck: string; snapshot: CommittedSnapshot } | undefined;
  #fixed: Map<Deck, CommittedSnapshot> | undefined;

  constructor(cwd: string, against: string | undefined) {
    this.#cwd = cwd;
    this.#against = against ?? "HEAD";
    if (against !== undefined) requireCommit(cwd, against);
  }

  /** The revision that the page offers first. Undefined until the project has a commit. */
  get first(): string | undefined {
    this.#hasCommit ||= commitOf(this.#cwd, this.#against) !== undefined;
    return this.#hasCommit ? this.#against : undefined;
  }

  /** For a page that is written once: reads all its decks now, so that no later answer starts git. */
  fix(decks: Deck[]): void {
    // If one of them has no such revision, each answers for itself.
    this.#fixed = orNothing(() => snapshotsAt(decks, this.#against));
  }

  /** Those that lost something come first. */
  changes(deck: Deck, against: string) {
    const snapshot = this.#at(deck, against);
    const today = snapshotOf(deck);
    const diffs = diffTapes(snapshot, today);
    const rows = diffs.map((diff) => {
      const change = diff.outcomes?.lost.length ? "lost" : diff.status;
      const summary = diff.outcomes ? summaryOf([diff]) : gistOf(diff.problem ?? "");
      return { id: diff.id, key: diff.key, change, summary };
    });
    return {
      commit: snapshot.commit.slice(0, 12),
      unchanged: today.tapes.size - diffs.filter(({ status }) => status !== "removed").length,
      tapes: rows.sort((a, b) => Number(b.change === "lost") - Number(a.change === "lost")),
    };
  }

  compare(deck: Deck, id: string, against: string) {
    const snapshot = this.#at(deck, against);

    const old = snapshot.tapes.get(id);
    const current = deck.tryRead(id);
    if (!old && !current) throw notShown(`The tape ${id}`);
    const view = comparisonView(
      { tape: unlessError(old), blobs: snapshot.blobs },
      { tape: unlessError(current), blobs: deck.blobs },
    );
    return { ...view, before: sideOf(old), after: sideOf(current) };
  }

  #at(deck: Deck, against: string): CommittedSnapshot {
    const fixed = against === this.#against && this.#fixed?.get(deck);
    if (fixed) return fixed;
    const commit = requireCommit(deck.directory, against);
    if (this.#last?.deck !== deck.directory || this.#last.snapshot.commit !== commit)
      this.#last = { deck: deck.directory, snapshot: snapshotsAt([deck], commit).get(deck) as CommittedSnapshot };
    return this.#last.snapshot;
  }
}

function sideOf(tape: Tape | FlowtapeError | undefined): TapeSummary | Problem | undefined {
  return tape instanceof FlowtapeError ? { problem: tape.message } : tape && tapeSummary(tape);
}

export function comparisonView(old: Recording, current: Recording) {
  const { sections, files, conversations, same } = new RecordingComparison(old, current);
  const titleOf = (name: string) => name.charAt(0).toUpperCase() + name.slice(1);
  const textOf = (value: unknown, other: unknown) => {
    if (value === undefined) return "";
    // A string is quoted beside another type, or "1" and 1 would look the same.
    return other === undefined || typeof other === "string" ? asText(value) : asYaml(value);
  };
  return {
    outcomes: old.tape && current.tape && outcomesOf({ ...old, tape: old.tape }, { ...current, tape: current.tape }),
    sections: sections.map(({ name, group, before, after }) => ({
      title: titleOf(name),
      isDetail: group === "details",
      patch: field(patchOf(textOf(before, after), textOf(after, before))),
    })),
    files: files.map(fileView),
    conversations: conversations.map(({ name, partsAt, turns }) => ({
      title: titleOf(name),
      partsAt,
      turns: turns.map(({ before, after, isSame }) => ({
        before: before?.turn,
        after: after?.turn,
        isSame,
        gist: gistOf((after ?? before)?.text.replace(/\s+/g, " ") ?? ""),
        text: field(isSame ? (after?.text ?? "") : patchOf(before?.text ?? "", after?.text ?? "")),
      })),
    })),
    same,
  };
}

function patchOf(before: string, after: string): string {
  const ended = (text: string) => (text === "" || text.endsWith("\n") ? text : `${text}\n`);
  // A missing final line end is ignored, unless it is the only difference.
  return ended(before) === ended(after) ? hunksOf(before, after, 8) : hunksOf(ended(before), ended(after), 8);
}
