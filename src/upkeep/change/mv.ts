import { existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { z } from "zod";
import { badOptions, FlowtapeError, UsageError } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { writing } from "../../core/fs/access.ts";
import { pathWithin, shownPath, toPosix } from "../../core/fs/paths.ts";
import { FLOWTAPE, flowtapeCommand } from "../../core/process/shell.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import { checkKind } from "../../flow/declare/definition.ts";
import { moveAnswerLogs } from "../../replay/resume/answer-log.ts";
import { storableName } from "../../run/owners/test/file/test-names.ts";
import { checkOptions } from "../../run/plan/options.ts";
import { withInner } from "../../tape/contents.ts";
import { Deck, isDeck } from "../../tape/deck.ts";
import { markDeck } from "../../tape/deck-lock.ts";
import type { Tape } from "../../tape/format.ts";
import { contentHash } from "../../tape/lineage.ts";
import { INNER_RUNS_DIRECTORY, idOf, portableName } from "../../tape/names.ts";
import { findDecks, ProjectDeck, requireDecks, type UpkeepOptions } from "../decks.ts";
import { attemptsIn } from "../read/snapshot.ts";
import { requireKnown } from "../selection.ts";
import { commandAfterMove } from "../survey/test-file.ts";
import { nameOf, needsProof, type Renaming, renamedTape } from "./renamed-tape.ts";

export interface MvOptions extends UpkeepOptions {
  /** What to rename: a task's kind, a key, or the name of a test or a command. With none, the deck itself moves. */
  kind?: string;
  key?: string;
  name?: string;
  /** The new kind, key or name, or the deck's new directory. */
  to: string;
}

export interface MvReport {
  ok: true;
  /** The tapes' files or the decks that moved, relative to `cwd`. */
  moved: { from: string; to: string }[];
  /** What proves the renamed tapes whose tasks may have used their old name. */
  commands: string[];
}

const text = z.string().min(1);
const optionsSchema = z.strictObject({ kind: text, key: text, name: text, cwd: text }).partial().extend({ to: text });

/**
 * Renames tapes in the decks under `directory`, or moves that deck. It replaces nothing. A tape is removed only once it
 * is stored under its new name, so after a kill the same call finishes the work.
 */
export async function mv(directory: string, options: MvOptions): Promise<MvReport> {
  checkOptions(optionsSchema, options, "mv");

  const [what, ...others] = (["kind", "key", "name"] as const).filter((one) => options[one] !== undefined);
  if (others.length > 0) throw badOptions("mv renames one thing at a time", "give one of --kind, --key and --name");
  if (!what) return { ok: true, moved: [moveDeck(new ProjectDeck(directory, options.cwd), options.to)], commands: [] };

  const normal = (name: string) => (what === "name" ? name : name.normalize("NFC"));
  const [from, to] = [normal(options[what] as string), normal(options.to)];
  if (what === "kind") checkKind(to);
  if (from === to) throw badOptions(`the ${what} is "${to}" already`, "give --to the new one");
  // A flow's own requests are on a tape whose name is fixed.
  const decks = requireDecks(directory, options).filter((deck) => what !== "name" || deck.manifest()?.type !== "flow");
  const releases = decks.map((deck) => markDeck(deck, "pruning"));
  const plans: ReturnType<typeof planRenaming>[] = [];
  try {
    for (const deck of decks) {
      refuseBusy(deck);
      const redactor = new Redactor((await deck.config()).redact);
      if (what !== "name" && redactor.text(to) !== to)
        throw badOptions(`the new ${what} holds a secret, which no tape may`, "choose another");
      const stored = (name: string) => (what === "name" ? storableName(name, redactor) : name);
      plans.push(planRenaming(deck, { what, from: stored(from), to: stored(to) }));
    }
    const known = plans.flatMap((plan) => plan.names);
    if (plans.every((plan) => plan.isEmpty)) requireKnown(what, [from], known);
    const moved = plans.flatMap((plan) => (plan.isEmpty ? [] : plan.carryOut()));
    return { ok: true, moved, commands: plans.flatMap((plan) => plan.commands) };
  } finally {
    for (const release of releases) release();
  }
}

/** What a renaming does to one deck. Planning it changes nothing, and throws if a new name is taken. */
function planRenaming(deck: ProjectDeck, renaming: Renaming) {
  const tapes = new Map(deck.ids().map((id) => [id, deck.read(id) as Tape]));
  const renamed = new Map([...tapes].map(([id, tape]) => [id, renamedTape(tape, renaming, deck.blobs)]));
  const newIds = new Map<string, string>();
  for (const [id, tape] of renamed) if (idOf(tape) !== id) newIds.set(id, idOf(tape) as string);
  const reordered = <Listing extends { order?: string[] }>(listing: Listing): Listing => {
    if (!listing.order?.some((id) => newIds.has(id))) return listing;
    return { ...listing, order: [...new Set(listing.order.map((id) => newIds.get(id) ?? id))] };
  };

  const written: Tape[] = [];
  const claimed = new Set<string>();
  for (const [id, named] of renamed) {
    const tape = reordered(named);
    if (tape === tapes.get(id)) continue;
    const target = newIds.get(id) ?? id;
    const there = target === id ? undefined : tapes.get(target);
    // A killed `mv` leaves a tape under both names, and a test's may then list only some of its tasks anew.
    const isCopy = there && contentHash({ ...there, order: undefined }) === contentHash({ ...tape, order: undefined });
    if ((there && !isCopy) || claimed.has(target) || hasInnerClash(tape)) throw taken(deck.shownFile(target));
    claimed.add(target);
    if (!there) written.push(tape);
  }
  const innerDecks = renaming.what === "name" ? innerDecksOf(deck, renaming) : [];
  for (const { to } of innerDecks) if (existsSync(to)) throw taken(shownPath(to, deck.cwd));

  const all = [...tapes.values()].flatMap(withInner);
  const isUnproved = (tape: Tape) =>
    nameOf(tape, renaming.what) === renaming.from && needsProof(tape, renaming, deck.blobs);
  const manifest = deck.manifest();
  return {
    /** All the deck's names of the sort that is renamed. */
    names: all.flatMap((tape) => nameOf(tape, renaming.what) ?? []),
    commands: manifest?.type === "flow" && all.some(isUnproved) ? [flowtapeCommand("refresh", deck.shown)] : [],
    isEmpty: written.length + newIds.size + innerDecks.length === 0,
    carryOut(): MvReport["moved"] {
      // The lists of tapes are rewritten after the tapes that they name.
      for (const tape of written.toSorted((a, b) => Number(!!a.order) - Number(!!b.order))) deck.write(tape);
      if (manifest && reordered(manifest) !== manifest) deck.writeManifest(reordered(manifest));
      const inner = innerDecks.map(({ from, to }) => moveDeck(from, to));
      const moved = [...newIds].map(([from, to]) => {
        moveAnswerLogs(deck.state, join(deck.directory, from), join(deck.directory, to));
        deck.remove(from);
        return { from: deck.shownFile(from), to: deck.shownFile(to) };
      });
      return [...moved, ...inner];
    },
  };
}

function hasInnerClash(tape: Tape): boolean {
  return attemptsIn(tape).some(({ tasks = [] }) => new Set(tasks.map(idOf)).size < tasks.length);
}

/** The decks of the flows that a test ran. Each is named after the test, the flow and the number of its run. */
function innerDecksOf(deck: ProjectDeck, { from, to }: Renaming) {
  const holder = join(deck.directory, INNER_RUNS_DIRECTORY);
  const decks = findDecks(holder, deck.cwd).filter(({ directory }) => dirname(directory) === holder);
  return decks.flatMap((inner) => {
    const nameIn = (test: string, index: number) => portableName(`${test}-${inner.manifest()?.run?.flow}-${index + 1}`);
    const index = decks.findIndex((_, at) => nameIn(from, at) === basename(inner.directory));
    return index < 0 ? [] : { from: inner, to: join(holder, nameIn(to, index)) };
  });
}

/** The move is one rename. Afterwards each `deck.json` is told the new way to its project, and its test file. */
function moveDeck({ directory: from, shown, cwd }: ProjectDeck, destination: string): MvReport["moved"][number] {
  const to = resolve(cwd, destination);
  const shownTo = shownPath(to, cwd);
  if (!isDeck(from)) throw new UsageError("no_decks", `${shown} is not a deck`, `list the decks: ${FLOWTAPE} show`);
  if (pathWithin(from, to) !== undefined)
    throw new UsageError("bad_deck", `${shown} cannot move into itself`, "name a directory outside it");
  if (existsSync(to) && orNothing(() => readdirSync(to).length) !== 0) throw taken(shownTo);
  const decks = findDecks(from, cwd).map((deck) => {
    refuseBusy(deck);
    return { deck, manifest: deck.manifest(), project: deck.project };
  });
  writing(shownTo, () => {
    mkdirSync(dirname(to), { recursive: true });
    renameSync(from, to);
  });
  for (const { deck, manifest, project } of decks) {
    const moved = new Deck(join(to, relative(from, deck.directory)));
    if (manifest?.root !== undefined) {
      const command = commandAfterMove(deck, manifest, project, moved.directory);
      moved.writeManifest({ ...manifest, command, root: toPosix(relative(moved.directory, project)) });
    }
    for (const id of moved.ids()) moveAnswerLogs(deck.state, join(deck.directory, id), join(moved.directory, id));
  }
  return { from: shown, to: shownTo };
}

function refuseBusy({ isBeingRecorded, shown }: ProjectDeck): void {
  if (isBeingRecorded) throw new FlowtapeError("deck_busy", `${shown} is being recorded`, "wait until that has ended");
}

function taken(path: string): FlowtapeError {
  return new FlowtapeError(
    "name_taken",
    `nothing was moved, since that would replace a tape or a file in ${path}`,
    "choose another name, or first rename or delete what is there",
  );
}
