import { messageOf } from "../../../../core/errors.ts";
import { type Call, type Reply, refusal } from "../../../../http/call.ts";
import type { OwnerTraffic } from "../../../../http/traffic.ts";
import type { TestTry } from "../../test/file/file-run.ts";
import { problemsIn } from "../../test/file/open-run.ts";
import type { CommandFile, Work } from "./command-file.ts";
import type { Posted } from "./protocol.ts";

interface Settings {
  /** How a message names its file, and itself. */
  place: string;
  label: string;
  takesTurns: boolean;
  /** Other tries of its tape make other calls, so this one drops none. */
  varies: boolean;
}

/** A test or shared work in a runner's process, from its `begin` to its `end`. Its tape is opened at its first call. */
export class Part {
  readonly place: string;
  readonly label: string;
  readonly work: Work;
  readonly #file: CommandFile;
  readonly #settings: Settings;
  readonly #problems = new Set<string>();
  #told = 0;
  #try: Promise<TestTry | undefined> | undefined;

  constructor(file: CommandFile, work: Work, settings: Settings) {
    this.#file = file;
    this.work = work;
    this.place = settings.place;
    this.label = settings.label;
    this.#settings = settings;
  }

  #begin(): Promise<TestTry | undefined> {
    this.#try ??= this.#file.beginTry(this.work, this.#settings).catch((error) => void this.fail(messageOf(error)));
    return this.#try;
  }

  /** Undefined if the tape cannot be opened. The part then fails at its end, with the cause. */
  async #traffic(): Promise<OwnerTraffic | undefined> {
    return (await this.#begin())?.scope.traffic;
  }

  async answer(call: Call): Promise<Reply> {
    const traffic = await this.#traffic();
    if (!traffic) return refusal(`${this.label}: its tape cannot be opened`);
    const reply = await traffic.answer(call);
    if (reply.refused !== undefined) this.fail(reply.refused);
    return reply;
  }

  async ready(): Promise<void> {
    if (this.#try) await (await this.#traffic())?.asRelayOwner().ready();
  }

  async refuse(problem: string): Promise<void> {
    const traffic = await this.#traffic();
    if (traffic) this.fail(traffic.refuse(problem));
  }

  fail(problem: string): void {
    this.#problems.add(problem);
  }

  get hasProblems(): boolean {
    return this.#problems.size > 0;
  }

  /** The problems that no earlier call has given. */
  newProblems(): string[] {
    const fresh = [...this.#problems].slice(this.#told);
    this.#told = this.#problems.size;
    return fresh;
  }

  async end(told: Posted<"end">["outcome"]): Promise<void> {
    const outcome = this.hasProblems ? "failed" : told;
    if (!this.#try && !(outcome === "passed" && (await this.#leavesTapeUnplayed()))) {
      this.#file.noteWithoutCalls(this.work, outcome);
      return;
    }
    // A test that skips itself after a call makes that call in a replay too, so the call is kept.
    const partial = this.#settings.varies || outcome === "skipped";
    const failure = await (await this.#begin())?.end(outcome === "failed" ? "failed" : "passed", { partial });
    for (const problem of failure ? problemsIn(failure) : []) this.fail(problem);
  }

  /** Such a test may have passed on a fallback. Shared work need not: another worker may have done it for all. */
  async #leavesTapeUnplayed(): Promise<boolean> {
    return !this.work.isShared && (await this.#file.hasTape(this.work).catch(() => true));
  }
}
