import type { HttpConfig } from "../core/config/http-config.ts";
import { FlowtapeError } from "../core/errors.ts";
import { orError } from "../core/fallible.ts";
import { loadProblem } from "../core/load/on-demand.ts";
import { failProcess } from "../core/process/fail-process.ts";
import type { PathPlaceholders } from "../core/redact/path-placeholders.ts";
import { currentScope, isSealed, processState } from "../core/scope.ts";
import { printable } from "../core/text.ts";
import type { OpenRelay, Relay, RelayRequest } from "../core/types/relay.ts";
import { type Call, type Reply, refusal } from "./call.ts";
import { relayChild } from "./children/async-child.ts";
import type { Command } from "./children/command.ts";
import { relaySyncChild } from "./children/sync-child.ts";
import { ungroupAnyHeaders } from "./exchange.ts";
import type { ExchangeRouter } from "./exchange-router.ts";
import type { Striker } from "./faults/striker.ts";
import type { ThreadLimit } from "./models/thread-purse.ts";
import type { RelayOwner } from "./proxy/endpoint.ts";
import { learnFromRequest } from "./record/credentials.ts";
import type { MissDetails, Playable, Refuse, TrafficOptions, TrafficResult } from "./traffic-contract.ts";
import { trafficOf } from "./traffic-scope.ts";

/**
 * Answers and collects the HTTP calls of one owner: an attempt, a test or a command. Making one costs nothing until a
 * request arrives, since the code that matches, plays and stores is loaded only then.
 */
export class OwnerTraffic {
  readonly #options: TrafficOptions;
  readonly #misses: string[] = [];
  /** The traffic of the run, test or file around this owner. */
  readonly #outer = trafficOf(currentScope());
  /** The result has been handed over, so a further miss can no longer fail this owner. */
  #isClosed = false;
  #firstMiss: MissDetails | undefined;
  #warnings: Set<string> | undefined;

  #closers: (() => Promise<unknown>)[] | undefined;
  #playable: { value: Playable | undefined } | undefined;
  #loading: Promise<ExchangeRouter> | undefined;
  #striker: Promise<Striker> | undefined;
  #result: Promise<TrafficResult> | undefined;

  constructor(options: TrafficOptions) {
    this.#options = options;
  }

  get http(): HttpConfig | undefined {
    return this.#options.http;
  }

  /** What a thread needs in order to keep this owner's `--max-cost`. */
  get costLimit(): ThreadLimit | undefined {
    const limit = this.#options.purse?.limit.copy();
    return limit && { limit, prices: this.#options.prices };
  }

  get records(): boolean {
    return this.#options.record !== undefined;
  }

  get pairs(): boolean {
    return this.#options.pairs === true;
  }

  /** Whether a replay will rely on what is recorded now. */
  get recordsForDeck(): boolean {
    return this.records && this.#options.isForDeck !== false;
  }

  /** False, with a warning, under a tape from before MCP servers were taped. Their real answers are then used. */
  tapesMcp(): boolean {
    const { captured, remedy } = this.#options;
    if (!captured || captured.includes("mcp")) return true;
    this.warn(`its tape is from before flowtape taped MCP servers, so a server is really reached\n  ${remedy()}`);
    return false;
  }

  /** Warns in the owner's name, once for each text. */
  warn(problem: string): void {
    this.#warnings ??= new Set();
    if (this.#warnings.has(problem)) return;
    this.#warnings.add(problem);
    this.#options.warn(this.#inOwnName(problem));
  }

  /** Keeps the secrets among a child's variables off the tape. */
  learnSecrets(env: NodeJS.ProcessEnv): void {
    this.#options.redactor.learn(env);
  }

  /** A request that is not taped still shows what is a secret, which a task's params or output may hold. */
  learnFromUntaped(url: string, headers: unknown): void {
    if (this.records) learnFromRequest(url, ungroupAnyHeaders(headers), this.#options.redactor);
  }

  get owner(): string {
    return this.#options.owner;
  }

  get places(): PathPlaceholders {
    return this.#options.places;
  }

  get rerunsInReplay(): boolean {
    return this.#options.rerunsInReplay === true;
  }

  get isTest(): boolean {
    return this.#options.isTest === true;
  }

  /** Whether this records code that a replay will run again. */
  get isRecordedForReplay(): boolean {
    return this.recordsForDeck && this.rerunsInReplay;
  }

  get hasEnded(): boolean {
    return this.#result !== undefined;
  }

  get playable(): Playable | undefined {
    if (!this.#playable) {
      const given = this.#options.play?.();
      this.#playable = { value: given && { ...given, used: given.used ?? new Set() } };
    }
    return this.#playable.value;
  }

  asRelayOwner(): RelayOwner {
    return {
      records: this.records,
      http: this.http,
      tapedUrls: () => this.#tapedUrls(),
      tapesAllHosts: () => this.#options.captured?.includes("child-hosts") ?? true,
      answer: (call) => this.answer(call),
      ready: async () => this.#loading,
      hides: (directory) => this.places.hideAll(directory) !== directory,
      refuse: this.refuse,
      warn: (message) => this.warn(message),
    };
  }

  /** A damaged tape is reported at the first call. */
  #tapedUrls(): string[] {
    const playable = orError(() => this.playable);
    return playable instanceof FlowtapeError ? [] : (playable?.exchanges.calls.map(({ request }) => request.url) ?? []);
  }

  endOwner(): void {
    this.#options.endOwner?.(this.#misses[0]);
  }

  /** `close` waits for this, before it stores the exchanges. */
  beforeClose(closer: () => Promise<unknown>): void {
    this.#closers ??= [];
    this.#closers.push(closer);
  }

  answer(call: Call): Promise<Reply> {
    if (this.#result) {
      const late = `a ${call.method} request was made after the task or test had ended\n  await the work that makes it`;
      if (this.rerunsInReplay) return Promise.resolve(refusal(this.refuse(late)));
      // A task's result is settled by now, and the code of one that has timed out may well run on.
      this.warn(late);
      return Promise.resolve(refusal(`${this.owner}: ${late}`));
    }
    this.#loading ??= import("./exchange-router.ts").then(
      ({ ExchangeRouter }) => new ExchangeRouter({ ...this.#options, play: () => this.playable }, this.refuse),
      (error) => {
        this.#loading = undefined;
        throw new FlowtapeError("unloadable_module", this.refuse(loadProblem(error)));
      },
    );
    const { faults } = this.#options;
    if (!faults?.isActive()) {
      faults?.count();
      return this.#loading.then((router) => router.answer(call));
    }
    this.#striker ??= import("./faults/striker.ts").then(({ Striker }) => new Striker(this.#options, faults));
    return Promise.all([this.#loading, this.#striker]).then(([router, striker]) =>
      striker.answer(call, () => router.answer(call)),
    );
  }

  /** Records a miss, which fails the owner. */
  readonly refuse: Refuse = (problem, details) => {
    const message = this.#inOwnName(problem);
    if (this.#misses.length === 0) this.#firstMiss = details;
    this.#noteMiss(message);
    return message;
  };

  #inOwnName(problem: string): string {
    return printable(this.#options.redactor.text(`${this.owner}: ${problem}`));
  }

  #noteMiss(message: string): void {
    if (this.#misses.includes(message)) return;
    this.#misses.push(message);
    if (this.#isClosed) this.#passOn(message);
  }

  /** A miss that comes too late fails the nearest owner that is still open: a test's file, or else the process. */
  #passOn(message: string): void {
    const running = trafficOf(processState.ambient);
    if (this.#outer) this.#outer.#noteMiss(message);
    else if (running?.hasEnded === false) running.#noteMiss(message);
    else failProcess(message);
  }

  /** `children/spawning.ts` is loaded into every test file. It calls these through the owner, so that it need not import them. */
  relayChild(command: Command): ReturnType<typeof relayChild> {
    return relayChild(command, this);
  }

  relaySyncChild<T>(command: Command, run: (command: Command) => T): T {
    return relaySyncChild(command, this, run);
  }

  /** Starts a loopback proxy whose exchanges belong here. */
  get relay(): OpenRelay {
    return Object.assign((request: RelayRequest) => this.#startRelay(request), {
      tapesMcp: () => this.tapesMcp(),
      recordedRequestWith: async (text: string) => (await this.#loading)?.recordedRequestWith(text),
      tapedUrls: () => this.#tapedUrls(),
      hasRefused: () => this.#misses.length > 0,
    });
  }

  #startRelay(request: RelayRequest): Promise<Relay> {
    const sealed = isSealed();
    const relay = import("./proxy/proxy.ts").then(({ startProxy }) => startProxy(request, this.asRelayOwner(), sealed));
    this.beforeClose(async () => (await relay).close());
    return relay;
  }

  close(): Promise<TrafficResult> {
    this.#result ??= this.#close();
    return this.#result;
  }

  async #close(): Promise<TrafficResult> {
    if (this.#closers) await Promise.allSettled(this.#closers.map((close) => close()));
    const result = this.#loading ? await (await this.#loading).close() : { played: 0, sent: 0, used: [] };
    this.#isClosed = true;
    return { ...result, ...this.#firstMiss, misses: [...this.#misses] };
  }
}
