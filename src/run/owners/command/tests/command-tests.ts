import { join, resolve } from "node:path";
import { FlowtapeError, messageOf } from "../../../../core/errors.ts";
import { getOrInsert } from "../../../../core/memo.ts";
import type { Environment } from "../../../../core/process/child-process.ts";
import { learnFromCommand, redactCommand } from "../../../../core/redact/arguments.ts";
import { clip, plural } from "../../../../core/text.ts";
import { RELAY_VARIABLE, type Relay, type RelayRequest } from "../../../../core/types/relay.ts";
import { jsonReply, type Reply, refusal } from "../../../../http/call.ts";
import { learnFromRequest } from "../../../../http/record/credentials.ts";
import type { OwnerTraffic } from "../../../../http/traffic.ts";
import type { Run } from "../../../create-run.ts";
import { RecordedEnvironment } from "../../../deck/recorded-environment.ts";
import type { ScopedSubject } from "../../../plan/plan.ts";
import type { EndedRun } from "../../../run.ts";
import { type RunScope, runScope } from "../../../run-scope.ts";
import type { EnclosingCommand } from "../../test/file/file-run.ts";
import type { TapeMode } from "../../test/mode.ts";
import type { CommandDeck } from "../command-deck.ts";
import { CommandFile } from "./command-file.ts";
import { badMessage, endlessReply, type Message, type Posted, parseMessage } from "./protocol.ts";
import { PytestPlugin } from "./pytest-plugin.ts";
import { RunnerProcess, type Suite } from "./runner-process.ts";
import { SESSION_DECK } from "./test-decks.ts";

const NOT_LOADED =
  "pytest did not load flowtape's plugin, so its tests share one tape\n  if the command sets PYTHONPATH, keep the old value, as in PYTHONPATH=src:$PYTHONPATH";

/**
 * Gives each test of a command a tape of its own. A runner's process asks for a relay of its own, and tells it which
 * test begins and ends. Each test file has a deck inside the command's, at the file's path.
 */
export class CommandTests {
  /** The exchanges of all the tests, and how many of those that were sent are stored. */
  readonly counts = { played: 0, sent: 0, recorded: 0 };
  readonly #run: Run;
  readonly #traffic = runScope.current()?.traffic as OwnerTraffic;
  readonly #enclosing: EnclosingCommand;
  readonly #suite: Suite;
  readonly #files = new Map<string, CommandFile>();
  readonly #processes: RunnerProcess[] = [];
  readonly #relays: Promise<Relay>[] = [];
  readonly #environments: Environment[] = [];
  readonly #underWay = new Set<Promise<unknown>>();
  readonly #failed = new Set<string>();
  readonly #isPerTest: boolean;
  readonly #namesPytest: boolean;
  #plugin: PytestPlugin | undefined;

  /** It is made in the scope of the command's run. */
  constructor(run: Run, command: readonly string[], recordingWords: string[], deck: CommandDeck) {
    const { plan, openDeck } = run;
    const wayToRoot = openDeck?.manifest?.root;
    this.#run = run;
    this.#isPerTest = deck.tapesEachTest();
    this.#namesPytest = command.some((word) => /(^|[\s/\\])pytest(\s|$)/.test(word));
    this.#enclosing = {
      mode: plan.mode as TapeMode,
      config: run.config,
      scope: runScope.current() as RunScope,
      told: () => {
        // A request may have shown that a word of the command is a secret.
        plan.subject.command = redactCommand(recordingWords, run.codec.redactor);
        return { command: plan.subject.command, remedy: (plan.subject as ScopedSubject).remedy };
      },
      hooks: {
        onEvent: (event) => event.event === "warning" && run.warn(event.message),
        teachSecrets: (redactor) => {
          learnFromCommand(command, redactor);
          for (const env of this.#environments) redactor.learn(env);
        },
      },
      onTry: (result) => this.#count(result),
    };
    const own = this.#traffic.asRelayOwner();
    this.#suite = {
      // The decks are found from whichever directory the command is run in.
      root: wayToRoot === undefined ? plan.project : resolve(plan.deck as string, wayToRoot),
      command: { ...own, tapedUrls: () => [...own.tapedUrls(), ...deck.urlsOfTests()] },
      learnFrom: (call) => learnFromRequest(call.url, call.headers(), run.codec.redactor),
      fileAt: (path) => this.#fileAt(path),
      noteFailure: ({ place, label, work }, problems) => {
        if (!work.isShared) this.#failed.add(label);
        for (const problem of problems) run.fail(`${place}: ${problem}`);
      },
    };
    this.#traffic.beforeClose(() => this.close());
  }

  /** What to add to the command's environment `env`, so that the runners which flowtape knows tell of their tests. */
  variables(env: Environment): Record<string, string> {
    if (!this.#isPerTest) return {};
    this.#plugin ??= new PytestPlugin();
    return this.#plugin.variables(env);
  }

  /** Starts the relay of the command itself, or of one of its runner's processes. */
  relay(request: RelayRequest, process?: RunnerProcess): Promise<Relay> {
    const hearRunner = (path: string, body: Buffer) =>
      this.#track(this.#hear(() => parseMessage(path, body), { request, relay, process }));
    const owner = { ...(process?.asRelayOwner() ?? this.#suite.command), hearRunner };
    const relay: Promise<Relay> = import("../../../../http/proxy/proxy.ts").then(({ startProxy }) =>
      startProxy(request, owner, this.#enclosing.scope.sealed),
    );
    this.#relays.push(relay);
    return relay;
  }

  #track<T>(work: Promise<T>): Promise<T> {
    const done: Promise<unknown> = work
      .catch((error) => this.#run.fail(messageOf(error)))
      .then(() => this.#underWay.delete(done));
    this.#underWay.add(done);
    return work;
  }

  async #hear(read: () => Message, at: Listener): Promise<Reply> {
    try {
      const message = read();
      const { process } = at;
      if (message.name === "open") return jsonReply(await this.#open(at, message.environment));
      if (!process) throw badMessage(message.name, `post it to the ${RELAY_VARIABLE} that tests/open gives`);
      if (message.name === "watch") return endlessReply(() => void this.#track(process.abandon()));
      if (message.name === "check") return jsonReply({ problems: await process.check() });
      if (message.name === "end") return jsonReply({ problems: await process.end(message.outcome) });
      if (message.name === "begin") process.begin(message);
      else this.#declare(process, message);
      return jsonReply({});
    } catch (error) {
      if (!(error instanceof FlowtapeError)) throw error;
      this.#run.fail(error.message);
      return refusal(error.message);
    }
  }

  #declare(process: RunnerProcess, message: Posted<"declare">): void {
    const { root } = this.#suite;
    const listed = { ...message, file: resolve(root, message.file) };
    process.declare(listed);
    this.#enclosing.scope.onListed?.(listed, root);
  }

  /** The variables that lead to a new process's relay. A runner that a test starts gets none: its calls are that test's. */
  async #open({ request, relay, process }: Listener, env: Environment | undefined) {
    if (!this.#isPerTest || process?.isInTest) return {};
    const opened = new RunnerProcess(this.#suite);
    this.#processes.push(opened);
    if (env) this.#environments.push(env);
    const [outer, own] = [await relay, await this.relay(request, opened)];
    // A variable that the process has been given another value for, as by a Makefile, keeps that.
    const isInherited = (name: string) => !env || name === RELAY_VARIABLE || env[name] === outer.variables[name];
    const differing = Object.entries(own.variables).filter(([name, value]) => value !== outer.variables[name]);
    const variables = Object.fromEntries(differing.filter(([name]) => isInherited(name)));
    return { variables, root: this.#suite.root, listOnly: this.#enclosing.scope.onListed !== undefined };
  }

  #fileAt(given: string | undefined): CommandFile {
    const { root } = this.#suite;
    const path = given ?? join(root, SESSION_DECK);
    const { deck: tapes, runsDirectory: runsDir, pace, keepFailures } = this.#run.plan;
    const place = { path, root, options: { tapes, runsDir, pace, keepFailures } };
    return getOrInsert(this.#files, path, () => new CommandFile(place, this.#enclosing));
  }

  #count({ traffic, report }: EndedRun): void {
    this.counts.played += traffic.played;
    this.counts.sent += traffic.sent;
    if (!report.recorded?.tapes.length) return;
    this.counts.recorded += traffic.sent;
    // The command's deck holds the environment of a replay, also where it has no tape of its own.
    this.#run.openDeck?.begin(undefined, new RecordedEnvironment(this.#run), this.#run.say);
  }

  /** Ends what is still open, once the command has ended, and fails its run for each test that failed on its tape. */
  async close(): Promise<void> {
    await Promise.allSettled(this.#relays.splice(0).map(async (relay) => (await relay).close()));
    for (const process of this.#processes) void this.#track(process.abandon());
    await Promise.all(this.#underWay);
    this.#plugin?.remove();
    for (const file of this.#files.values()) {
      const problem = await file.close().catch(messageOf);
      if (problem !== undefined) this.#run.fail(problem);
    }
    this.#files.clear();
    if (this.#isPerTest && this.#namesPytest && this.#processes.length === 0) this.#run.warn(NOT_LOADED);
    const failed = [...this.#failed];
    if (failed.length > 0)
      this.#run.fail(`${plural(failed.length, "test")} could not be taped or played: ${clip(failed.join(", "), 400)}`);
  }
}

/** The relay that a message came to. */
interface Listener {
  request: RelayRequest;
  relay: Promise<Relay>;
  /** Undefined at the command's own. */
  process: RunnerProcess | undefined;
}
