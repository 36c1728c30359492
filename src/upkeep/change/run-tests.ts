/** Runs the command of `rerecord -- COMMAND` or `accept -- COMMAND`: under `exec`, where that is what tapes its tests. */

import { basename, resolve } from "node:path";
import { badOptions, UsageError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import { FLOWTAPE, flag, flowtapeCommand, shellCommand } from "../../core/process/shell.ts";
import { type CommandExit, requireProgram, runCommand } from "../../run/owners/command/command-process.ts";
import { PytestPlugin } from "../../run/owners/command/tests/pytest-plugin.ts";
import { commandDeckOf, execWordsOf } from "../../run/owners/command/tests/test-decks.ts";
import { ProjectDeck, requireDecks } from "../decks.ts";
import type { DeckRunOptions } from "../survey/deck-run.ts";

/** A command's deck, with the flags of `exec` that it was recorded with. */
interface ExecDeck {
  deck: ProjectDeck;
  flags: string[];
}

/** The user's command, and the decks that it may play. Making it runs nothing, and throws if the command is unfit. */
export class TestCommand {
  readonly decks: ProjectDeck[];
  /** The directory that holds those decks. */
  readonly directory: string;
  readonly shown: string;
  /** The deck that holds those of its tests, if `exec` tapes them. Absent for tests that tape themselves, as Vitest's do. */
  readonly outer: ExecDeck | undefined;
  readonly #words: readonly string[];
  readonly #verb: "rerecord" | "accept";
  readonly #cwd: string;

  constructor(
    verb: "rerecord" | "accept",
    directory: string | undefined,
    words: readonly string[],
    options: DeckRunOptions,
  ) {
    if (!Array.isArray(words) || !words[0] || words.some((word) => typeof word !== "string"))
      throw badOptions("the command must be a list of words", `for example: ${FLOWTAPE} ${verb} -- npm test`);
    if (options.config !== undefined)
      throw badOptions("--config does not reach a test command", "name the config in the runner's options");
    this.#words = words;
    this.#verb = verb;
    this.#cwd = resolve(options.cwd ?? ".");
    requireProgram(words, this.#cwd);
    this.decks = requireDecks(directory, options);
    this.directory = resolve(this.#cwd, directory ?? "tapes");
    this.shown = shellCommand(...words);
    this.outer = this.isExec ? undefined : this.#findOuter();
  }

  get isExec(): boolean {
    return this.#words.some((word, at) => word === "exec" && basename(this.#words[at - 1] ?? "") === "flowtape");
  }

  /** The deck that holds all its calls on one tape, if it has such a deck. */
  get whole(): ExecDeck | undefined {
    const ofCommands = this.decks.filter(({ type }) => type === "command");
    const own = ofCommands.find((deck) => this.#startsWith(execWordsOf(deck.intactManifest())?.command));
    const deck = own ?? (this.decks.some(({ type }) => type === "test") ? undefined : ofCommands[0]);
    return deck && { deck, flags: execWordsOf(deck.intactManifest())?.flags ?? [] };
  }

  #startsWith(recorded: string[] | undefined): boolean | undefined {
    return recorded?.every((word, at) => word === this.#words[at]);
  }

  #findOuter(): ExecDeck | undefined {
    const ofTests = this.decks.filter(({ type }) => type === "test");
    const all = ofTests.flatMap((deck) => {
      const [outer, words] = [commandDeckOf(deck), execWordsOf(deck.intactManifest())];
      return outer && words ? { deck: new ProjectDeck(outer.directory, deck.cwd), ...words } : [];
    });
    const alike = all.filter(
      ({ command }) => (isPytest(command) && isPytest(this.#words)) || this.#startsWith(command),
    );
    const candidates = alike.length > 0 || all.length < ofTests.length ? alike : all;
    const [one, other] = new Set(candidates.map(({ deck }) => deck.shown));
    if (other === undefined) return candidates[0];
    const naming = flowtapeCommand(this.#verb, one, "--", this.#words);
    throw new UsageError("bad_deck", `both ${one} and ${other} may be this command's deck`, `name one: ${naming}`);
  }

  /** With `under`, it runs under `exec`, on that deck. */
  async run(under: ExecDeck | undefined, { maxCost, ...given }: RunSettings): Promise<CommandExit> {
    const options = { ...given, cwd: this.#cwd };
    if (under) {
      const exec = [
        ...[process.execPath, builtProgram("../cli/main.js"), "exec", "--allow-empty", ...under.flags],
        ...flag(this.#verb === "accept" ? "--replay" : "--record-missing", under.deck.shown),
        ...flag("--max-cost", maxCost),
      ];
      return runCommand([...exec, "--", ...this.#words], options);
    }
    const other = this.decks.map(commandDeckOf).find(Boolean);
    if (!other) return runCommand(this.#words, options);

    // If the command runs pytest after all, its calls would be paid for and not kept.
    const again = flowtapeCommand(this.#verb, shownPath(other.directory, this.#cwd), "--", this.#words);
    const plugin = new PytestPlugin();
    const variables = {
      ...options.variables,
      ...plugin.variables(process.env),
      FLOWTAPE_REFUSE_TESTS: `flowtape: ${this.#verb} cannot tell that this command runs pytest\n  name its deck: ${again}`,
    };
    return runCommand(this.#words, { ...options, variables }).finally(() => plugin.remove());
  }
}

type RunSettings = Omit<Parameters<typeof runCommand>[1], "cwd"> & { maxCost?: number };

function isPytest(words: readonly string[]): boolean {
  return words.some((word) => /^py\.?test(\.exe)?$/.test(basename(word)));
}
