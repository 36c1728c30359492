import { accessSync, constants, existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { sleep } from "../../../core/clock.ts";
import { UsageError, writeFailure } from "../../../core/errors.ts";
import { unlessError } from "../../../core/fallible.ts";
import { tryExclusiveLock } from "../../../core/fs/lock.ts";
import { shownPath } from "../../../core/fs/paths.ts";
import { sha256 } from "../../../core/hash.ts";
import { State } from "../../../core/state.ts";
import { spends } from "../../../flow/journal/run-format.ts";
import { Deck, isDeck } from "../../../tape/deck.ts";
import type { StoredCall } from "../../../tape/exchanges/format.ts";
import { joinExchanges, positionsByPart } from "../../../tape/exchanges/parts.ts";
import type { Tape } from "../../../tape/format.ts";
import { idOf } from "../../../tape/names.ts";
import { openingManifest, refuseOccupied } from "../../deck/deck-directory.ts";
import { type Miss, missesOf, readUsage, writeUsage } from "../../deck/usage.ts";
import type { Plan, ScopedSubject } from "../../plan/plan.ts";
import type { RunResult } from "../../report.ts";
import { testDecksIn } from "./tests/test-decks.ts";

const LOCK_WAIT_MS = 25;
const MOST_LOCK_WAITS = 2400;

/** `command` is a hash of the words of the command that missed. */
type CommandMiss = Miss & { command?: string };

/** What `exec` keeps up beside the tape: which command records the deck, and what a run of it used. */
export class CommandDeck {
  readonly #plan: Plan;
  readonly #subject: ScopedSubject;
  readonly #deck: Deck;
  readonly #isDecksOwn: boolean;
  readonly #commandHash: string;
  #ofTests: Tape[] | undefined;
  #unlock: (() => void) | undefined;

  /** `isDecksOwn` is false under `--name`. The deck may then hold other tapes, so this run says nothing about them. */
  constructor(plan: Plan, subject: ScopedSubject, isDecksOwn: boolean) {
    this.#plan = plan;
    this.#subject = subject;
    this.#deck = new Deck(plan.deck as string);
    this.#isDecksOwn = isDecksOwn;
    this.#commandHash = sha256(JSON.stringify(wordsOf(subject.command)));
  }

  #parts(): Tape[] {
    return this.#deck.parts(this.#subject.scope).flatMap((part) => unlessError(part) ?? []);
  }

  #tapesOfTests(): Tape[] {
    const { directory } = this.#deck;
    const isOwn = this.#isDecksOwn && isDeck(directory);
    this.#ofTests ??= isOwn ? testDecksIn(directory).flatMap((deck) => [...deck.readable().values()]) : [];
    return this.#ofTests;
  }

  /** The URLs on the tapes that the command's tests will play. */
  urlsOfTests(): string[] {
    const tapes = this.#plan.mode === "record" ? [] : this.#tapesOfTests();
    return callsOf(tapes).map(({ request }) => request.url);
  }

  /** How the requests of the command and its tests were made: through which variables, and whether under another tool. */
  origin(): { variables: string[]; isImported: boolean } {
    const parts = [...this.#parts(), ...this.#tapesOfTests()];
    const variables = callsOf(parts).flatMap(({ request }) => /^\$(\w+)/.exec(request.url)?.[1] ?? []);
    return { variables: [...new Set(variables)], isImported: parts.some((tape) => tape.imported) };
  }

  /** False where the calls of all tests are on the one tape: under `--name`, and in a deck from before format 3. */
  tapesEachTest(): boolean {
    const manifest = this.#deck.intactManifest();
    const isOlder = manifest !== undefined && manifest.format < 3 && this.#deck.parts(this.#subject.scope).length > 0;
    return this.#isDecksOwn && !isOlder;
  }

  /** Refuses a deck that could not take the recording, before anything is paid for. */
  begin(): void {
    const { project, mode, runsDirectory } = this.#plan;
    const { directory } = this.#deck;
    const manifest = openingManifest(directory, project, mode);
    if (!manifest) refuseOccupied(directory, { writes: spends(mode) });
    if (manifest?.type === "flow") {
      throw new UsageError(
        "bad_deck",
        `${shownPath(directory)} is a flow's deck`,
        "give the command a deck of its own",
      );
    }
    writeUsage(directory, runsDirectory, { whole: false, tapes: [], misses: this.#earlierMisses() });
    if (!spends(mode)) return;
    let existing = directory;
    while (!existsSync(existing)) existing = dirname(existing);
    try {
      accessSync(`${existing}/`, constants.W_OK);
    } catch (error) {
      const { problem, remedy } = writeFailure(shownPath(directory), error);
      throw new UsageError("bad_deck", problem, remedy);
    }
  }

  /** Commands that record side by side share one tape, so they take turns to merge their exchanges into it. */
  async lock(): Promise<void> {
    if (!spends(this.#plan.mode)) return;
    const state = new State(this.#plan.runsDirectory);
    const directory = state.path("locks", sha256(this.#deck.directory).slice(0, 16));
    try {
      state.create();
      mkdirSync(directory, { recursive: true });
      for (let waits = 0; waits < MOST_LOCK_WAITS; waits++) {
        this.#unlock = tryExclusiveLock(directory, "storing");
        if (this.#unlock) return;
        // Two processes that try at once both give way, so each waits for another length of time.
        await sleep(2 * LOCK_WAIT_MS * Math.random());
      }
    } catch {
      // Storing without the lock is better than not storing.
    }
  }

  unlock(): void {
    this.#unlock?.();
  }

  /**
   * Notes what the run used, and whether it was a whole run. Exit code 0 does not tell, since a run with a test filter
   * exits 0 too. So a run is whole only if it has the deck's own command, which is the last one that recorded and used
   * every exchange. If another command records, the deck forgets its own, unless the new one only adds words to it.
   * `recordWith` mends this run's misses.
   */
  finish(result: RunResult, exitedWell: boolean, recordWith: string[]): void {
    const { report, traffic } = result;
    const isStored = Boolean(report.recorded?.tapes.length);
    const manifest = report.problems.length === 0 || isStored ? this.#deck.intactManifest() : undefined;
    const used = traffic.used ?? [];
    const parts = this.#parts();
    const mine = wordsOf(this.#subject.command);
    let command = manifest?.type === "command" && this.#isDecksOwn ? manifest.command : undefined;
    if (manifest?.type === "command" && isStored) {
      if (this.#isDecksOwn && used.length === callsOf(parts).length) command = this.#subject.command;
      else if (!isWithin(wordsOf(command), mine)) command = undefined;
      if (JSON.stringify(command) !== JSON.stringify(manifest.command))
        this.#deck.writeManifest({ ...manifest, command });
    }
    const isOwnCommand = command !== undefined && JSON.stringify(wordsOf(command)) === JSON.stringify(mine);
    const whole =
      exitedWell && report.ok && used.length > 0 && isOwnCommand && this.#deck.ids().length === parts.length;
    // A part counts as used even if none of its exchanges was, so that only `prune --exchanges` can remove it.
    const tapes = used.length > 0 ? parts.flatMap((tape) => idOf(tape) ?? []) : [];
    const positions = positionsByPart(parts, used);
    const exchanges = Object.fromEntries(tapes.map((id, index) => [id, positions[index] ?? []]));
    const misses = this.#missesAfter(result, recordWith, { hasPassed: exitedWell && report.ok, isOwnCommand });
    writeUsage(this.#deck.directory, this.#plan.runsDirectory, { whole, tapes, exchanges, misses });
  }

  #earlierMisses(): CommandMiss[] {
    return readUsage(this.#deck.directory, this.#plan.runsDirectory)?.misses ?? [];
  }

  /** A miss stands until the command that met it, or the deck's own, passes. A filtered run therefore cannot hide it. */
  #missesAfter(result: RunResult, recordWith: string[], { hasPassed = false, isOwnCommand = false }): CommandMiss[] {
    const { scope } = this.#subject;
    const command = this.#commandHash;
    const met = missesOf(scope, result).map((miss) => ({ ...miss, command, recordWith }));
    const isSettled = (miss: CommandMiss) => {
      if (miss.scope !== scope) return false;
      return met.length > 0 ? miss.command === command : hasPassed && (isOwnCommand || miss.command === command);
    };
    return [...this.#earlierMisses().filter((miss) => !isSettled(miss)), ...met];
  }
}

function callsOf(parts: Tape[]): StoredCall[] {
  return joinExchanges(parts)?.calls ?? [];
}

/** The user's own part of a `flowtape exec` command. */
function wordsOf(command: readonly string[] = []): readonly string[] {
  return command.slice(command.indexOf("--") + 1);
}

/** Whether `longer` has all of `words`, in their order. */
function isWithin(words: readonly string[], longer: readonly string[]): boolean {
  return longer.reduce((found, word) => found + Number(word === words[found]), 0) === words.length;
}
