import { existsSync } from "node:fs";
import { deckOfFile } from "../../test/file/file-deck.ts";
import type { Outcome } from "../../test/file/file-results.ts";
import { type EnclosingCommand, FileRun, type TestTry } from "../../test/file/file-run.ts";
import type { FilePlace } from "../../test/file/test-file.ts";
import type { DeclaredTest } from "../../test/file/test-names.ts";

/** The first title of work that several tests share, such as a fixture or an import. */
export const SHARED_TITLE = "(shared)";

/** The tests of a file as one process has listed them, and the suites whose tests it has not. */
export interface Listing {
  tests: DeclaredTest[];
  unlisted: string[][];
}

/** One try of a test or of shared work. `listing` holds `test`. */
export interface Work {
  test: object;
  listing: Listing;
  isShared: boolean;
}

/**
 * A test file that the processes of a command run. Most tests and imports make no call, so the file is opened only
 * when one does, or when it has a deck.
 */
export class CommandFile {
  readonly #place: FilePlace;
  readonly #command: EnclosingCommand;
  readonly #deck: string;
  readonly #declared = new Set<Listing>();
  readonly #withoutCalls: [Work, Outcome][] = [];
  readonly #outcomes = new Map<object, Outcome>();
  /** By a tape's name, the end of the last try that waits for it or holds it. */
  readonly #turns = new Map<string, Promise<void>>();
  #taped: Promise<FileRun> | undefined;

  constructor(place: FilePlace, command: EnclosingCommand) {
    this.#place = place;
    this.#command = command;
    this.#deck = deckOfFile(place, { records: false });
  }

  async #open({ listing }: Work): Promise<FileRun> {
    this.#taped ??= FileRun.openInCommand(this.#place, this.#command);
    const taped = await this.#taped;
    if (!this.#declared.has(listing)) taped.declareMore(listing.tests);
    this.#declared.add(listing);
    return taped;
  }

  async hasTape(work: Work): Promise<boolean> {
    return existsSync(this.#deck) && (await this.#open(work)).hasTape(work.test);
  }

  /**
   * With `takesTurns`, waits for any other try of the same tape. That one's answers are then played to this one, so
   * that two workers which set up one fixture pay once, and both go on from the answers that are stored.
   */
  async beginTry(work: Work, { takesTurns }: { takesTurns: boolean }): Promise<TestTry> {
    const taped = await this.#open(work);
    const endTurn = takesTurns ? await this.#turn(taped.nameOf(work.test)) : () => {};
    try {
      const attempt = taped.beginTry(work.test);
      const end: TestTry["end"] = (outcome, options) => {
        this.#outcomes.set(work.test, outcome);
        return attempt.end(outcome, options).finally(endTurn);
      };
      return { scope: attempt.scope, end };
    } catch (error) {
      endTurn();
      throw error;
    }
  }

  async #turn(name: string): Promise<() => void> {
    const earlier = this.#turns.get(name);
    let end = () => {};
    this.#turns.set(
      name,
      new Promise((resolve) => {
        end = resolve;
      }),
    );
    await earlier;
    return end;
  }

  noteWithoutCalls(work: Work, outcome: Outcome): void {
    this.#outcomes.set(work.test, outcome);
    // Shared work that failed may have been about to make its calls.
    if (!work.isShared || outcome === "passed") this.#withoutCalls.push([work, outcome]);
  }

  /** Gives what went wrong outside any try. */
  async close(): Promise<string | undefined> {
    if (!this.#taped && !existsSync(this.#deck)) return undefined;
    // Of a test that was tried again, the last outcome counts.
    for (const [work, outcome] of this.#withoutCalls.reverse())
      (await this.#open(work)).noteWithoutCalls(work.test, outcome);
    return (await (await this.#taped)?.close({ broken: false, skippedSuites: this.#skippedSuites() }))?.message;
  }

  /** What may own tapes though it did not run. Shared work is among that unless all the file's tests have passed. */
  #skippedSuites(): string[][] {
    const listings = [...this.#declared].filter(({ tests }) => tests.some(([, [first]]) => first !== SHARED_TITLE));
    // With no test begun, nothing is known of the file's tests.
    if (listings.length === 0) return [[]];
    const unlisted = listings.flatMap((listing) => listing.unlisted);
    const tests = listings.flatMap((listing) => listing.tests);
    const passed = new Set(tests.flatMap(([test, titles]) => (this.#hasPassed(test) ? JSON.stringify(titles) : [])));
    const isWhole = unlisted.length === 0 && tests.every(([, titles]) => passed.has(JSON.stringify(titles)));
    return isWhole ? [] : [...unlisted, [SHARED_TITLE]];
  }

  #hasPassed(test: object): boolean {
    return this.#outcomes.get(test) === "passed";
  }
}
