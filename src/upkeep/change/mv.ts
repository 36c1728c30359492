import { existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { z } from "zod";
import { badOptions, FlowtapeError, UsageError } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { pathWithin, shownPath, toPosix } from "../../core/fs/paths.ts";
import { FLOWTAPE, flowtapeCommand } from "../../core/process/shell.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import { runsDirectoryOf, State } from "../../core/state.ts";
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
import {
  configOfDeck,
  findDecks,
  isBeingRecorded,
  projectOfDeck,
  requireDecks,
  type UpkeepOptions,
  writing,
} from "../decks.ts";
import { attemptsIn } from "../read/snapshot.ts";
import { requireKnown } from "../selection.ts";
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
  const cwd = resolve(options.cwd ?? ".");
  const [what, ...others] = (["kind", "key", "name"] as const).filter((one) => options[one] !== undefined);
  if (others.length > 0) throw badOptions("mv renames one thing at a time", "give one of --kind, --key and --name");
  if (!what)
    return { ok: true, moved: [moveDeck(resolve(cwd, directory), resolve(cwd, options.to), cwd)], commands: [] };

  const normal = (name: string) => (what === "name" ? name : name.normalize("NFC"));
  const [from, to] = [normal(options[what] as string), normal(options.to)];
  if (what === "kind") checkKind(to);
  if (from === to) throw badOptions(`the ${what} is "${to}" already`, "give --to the new one");
  // A flow's own requests are on a tape whose name is fixed.
  const decks = requireDecks(directory, options).filter((deck) => what !== "name" || deck.manifest()?.type !== "flow");
  const releases = decks.map((deck) => markDeck(deck, "pruning"));
  const plans: DeckRenaming[] = [];
  try {
    for (const deck of decks) {
      refuseBusy(deck, cwd);
      const redactor = new Redactor((await configOfDeck(deck, cwd)).redact);
      if (what !== "name" && redactor.text(to) !== to)
        throw badOptions(`the new ${what} holds a secret, which no tape may`, "choose another");
      const stored = (name: string) => (what === "name" ? storableName(name, redactor) : name);
      plans.push(new DeckRenaming(deck, { what, from: stored(from), to: stored(to) }, cwd));
    }
    const known = plans.flatMap((plan) => plan.names);
    if (plans.every((plan) => plan.isEmpty)) requireKnown(what, [from], known);
    const moved = plans.flatMap((plan) => plan.carryOut());
    return { ok: true, moved, commands: plans.flatMap((plan) => plan.commands) };
  } finally {
    for (const release of releases) release();
  }
}

/** What a renaming does to one deck. Making it changes nothing, and throws if a new name is taken. */
class DeckRenaming {
  /** All the deck's names of the sort that is renamed. */
  readonly names: string[];
  readonly commands: string[];
  readonly #deck: Deck;
  readonly #cwd: string;
  readonly #written: Tape[] = [];
  /** By old id, the new one. */
  readonly #ids = new Map<string, string>();
  readonly #innerDecks: [from: string, to: string][];

  constructor(deck: Deck, renaming: Renaming, cwd: string) {
    this.#deck = deck;
    this.#cwd = cwd;
    const tapes = new Map(deck.ids().map((id) => [id, deck.read(id) as Tape]));
    const all = [...tapes.values()].flatMap(withInner);
    this.names = all.flatMap((tape) => nameOf(tape, renaming.what) ?? []);
    const renamed = new Map([...tapes].map(([id, tape]) => [id, renamedTape(tape, renaming, deck.blobs)]));
    for (const [id, tape] of renamed) if (idOf(tape) !== id) this.#ids.set(id, idOf(tape) as string);

    const claimed = new Set<string>();
    for (const [id, named] of renamed) {
      const tape = named.order?.some((one) => this.#ids.has(one))
        ? { ...named, order: this.#inOrder(named.order) }
        : named;
      if (tape === tapes.get(id)) continue;
      const target = idOf(tape) as string;
      const there = target === id ? undefined : tapes.get(target);
      // A killed `mv` leaves a tape under both names, and a test's may then list only some of its tasks anew.
      const isCopy =
        there && contentHash({ ...there, order: undefined }) === contentHash({ ...tape, order: undefined });
      if ((there && !isCopy) || claimed.has(target) || hasInnerClash(tape)) throw taken(deck.pathOf(target), cwd);
      claimed.add(target);
      if (!there) this.#written.push(tape);
    }
    this.#innerDecks = renaming.what === "name" ? innerDecksOf(deck, renaming) : [];
    for (const [, to] of this.#innerDecks) if (existsSync(to)) throw taken(to, cwd);
    const isUnproved = (tape: Tape) =>
      nameOf(tape, renaming.what) === renaming.from && needsProof(tape, renaming, deck.blobs);
    const mayRefresh = deck.manifest()?.type === "flow" && all.some(isUnproved);
    this.commands = mayRefresh ? [flowtapeCommand("refresh", shownPath(deck.directory, cwd))] : [];
  }

  get isEmpty(): boolean {
    return this.#written.length + this.#ids.size + this.#innerDecks.length === 0;
  }

  #inOrder(order: readonly string[]): string[] {
    return [...new Set(order.map((id) => this.#ids.get(id) ?? id))];
  }

  carryOut(): MvReport["moved"] {
    if (this.isEmpty) return [];
    const [deck, cwd] = [this.#deck, this.#cwd];
    // The lists of tapes are rewritten after the tapes that they name.
    for (const tape of this.#written.toSorted((a, b) => Number(!!a.order) - Number(!!b.order))) deck.write(tape);
    const manifest = deck.manifest();
    if (manifest?.order.some((id) => this.#ids.has(id)))
      deck.writeManifest({ ...manifest, order: this.#inOrder(manifest.order) });
    const inner = this.#innerDecks.map(([from, to]) => moveDeck(from, to, cwd));
    const state = stateOf(projectOf(deck, cwd));
    const moved = [...this.#ids].map(([from, to]) => {
      moveAnswerLogs(state, join(deck.directory, from), join(deck.directory, to));
      deck.remove(from);
      return { from: shownPath(deck.pathOf(from), cwd), to: shownPath(deck.pathOf(to), cwd) };
    });
    return [...moved, ...inner];
  }
}

function hasInnerClash(tape: Tape): boolean {
  return attemptsIn(tape).some(({ tasks = [] }) => new Set(tasks.map(idOf)).size < tasks.length);
}

/** The decks of the flows that a test ran. Each is named after the test, the flow and the number of its run. */
function innerDecksOf(deck: Deck, { from, to }: Renaming): [string, string][] {
  const holder = join(deck.directory, INNER_RUNS_DIRECTORY);
  const decks = findDecks(holder).filter(({ directory }) => dirname(directory) === holder);
  return decks.flatMap((inner) => {
    const nameIn = (test: string, index: number) => portableName(`${test}-${inner.manifest()?.run?.flow}-${index + 1}`);
    const index = decks.findIndex((_, at) => nameIn(from, at) === basename(inner.directory));
    return index < 0 ? [] : [[inner.directory, join(holder, nameIn(to, index))] as [string, string]];
  });
}

/** The move is one rename. Afterwards each `deck.json` is told the new way to its project. */
function moveDeck(from: string, to: string, cwd: string): MvReport["moved"][number] {
  const shown = { from: shownPath(from, cwd), to: shownPath(to, cwd) };
  if (!isDeck(from))
    throw new UsageError("no_decks", `${shown.from} is not a deck`, `list the decks: ${FLOWTAPE} show`);
  if (pathWithin(from, to) !== undefined)
    throw new UsageError("bad_deck", `${shown.from} cannot move into itself`, "name a directory outside it");
  if (existsSync(to) && orNothing(() => readdirSync(to).length) !== 0) throw taken(to, cwd);
  const decks = findDecks(from).map((deck) => {
    refuseBusy(deck, cwd);
    return { deck, manifest: deck.manifest(), project: projectOf(deck, cwd) };
  });
  writing(shown.to, () => {
    mkdirSync(dirname(to), { recursive: true });
    renameSync(from, to);
  });
  for (const { deck, manifest, project } of decks) {
    const moved = new Deck(join(to, relative(from, deck.directory)));
    if (manifest?.root !== undefined)
      moved.writeManifest({ ...manifest, root: toPosix(relative(moved.directory, project)) });
    for (const id of moved.ids()) moveAnswerLogs(stateOf(project), join(deck.directory, id), join(moved.directory, id));
  }
  return shown;
}

function projectOf(deck: Deck, cwd: string): string {
  return projectOfDeck(deck, deck.manifest(), cwd);
}

function stateOf(project: string): State {
  return new State(runsDirectoryOf(project));
}

function refuseBusy(deck: Deck, cwd: string): void {
  if (!isBeingRecorded(deck)) return;
  const problem = `${shownPath(deck.directory, cwd)} is being recorded`;
  throw new FlowtapeError("deck_busy", problem, "wait until that has ended");
}

function taken(path: string, cwd: string): FlowtapeError {
  return new FlowtapeError(
    "name_taken",
    `nothing was moved, since that would replace a tape or a file in ${shownPath(path, cwd)}`,
    "choose another name, or first rename or delete what is there",
  );
}
