import type { Outcome, TaskBackend, TaskCall, Work } from "../../context/task-backend.ts";
import { isOk, type Stop } from "../../core/types/task-result.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import type { Tape } from "../../tape/format.ts";
import type { BackendParts } from "../backend-parts.ts";
import { LIVE, resumingInside } from "../choose/policy.ts";
import type { Enclosing } from "../execute/enclosing.ts";
import { Execution } from "../execute/execution.ts";
import { callsServer } from "../refresh/played-servers.ts";
import type { AnswerLog, LoggedAnswers } from "../resume/answer-log.ts";
import { RecordedAnswers } from "../resume/recorded-answers.ts";

/** Where a live task's paid answers are logged. `task` is "" for a flow's own task, and a path for one inside it. */
export interface LogPlace {
  log: AnswerLog;
  task: string;
}

export interface LiveTaskOptions {
  /** The key of the tape that will hold it. */
  tapeKey: string;
  /** The tape that it will replace. */
  previous?: Tape;
  /** The tape whose answers it goes on from, and how many of them it keeps. */
  resumed?: { tape: Tape; kept: number };
  asksServers: boolean;
  logPlace?: LogPlace;
}

/** A failure of these kinds is not the recorded answers' doing. */
const CIRCUMSTANCES: readonly Stop[] = ["cancelled", "deferred", "rate_limited", "timeout"];

/** A task that may spend. It is given its recorded answers while its requests still match, and pays for the others. */
export class LiveTask {
  execution: Execution;
  readonly #parts: BackendParts;
  readonly #call: TaskCall;
  readonly #options: LiveTaskOptions;
  #resumed: LiveTaskOptions["resumed"];
  #logged: LoggedAnswers[];
  #answers: RecordedAnswers;

  constructor(parts: BackendParts, call: TaskCall, options: LiveTaskOptions) {
    this.#parts = parts;
    this.#call = call;
    this.#options = options;
    this.#resumed = options.resumed;
    this.#logged = options.logPlace?.log.earlier(options.logPlace.task) ?? [];
    this.#answers = this.#gatherAnswers();
    this.execution = new Execution(parts, call, { ...options, onMiss: "send", makesTape: true });
  }

  #gatherAnswers(): RecordedAnswers {
    const { tape, kept = 0 } = this.#resumed ?? {};
    const blobs = this.#parts.run.deck?.blobs as BlobSource;
    // A played server would not make its changes again. A log does not say what its servers read or changed.
    const mayHaveChangedFiles = tape?.attempts.some(
      (attempt) => (attempt.files ?? attempt.git) && callsServer(attempt),
    );
    const asksServers = this.#options.asksServers || mayHaveChangedFiles || this.#logged.length > 0;
    return RecordedAnswers.reusable(tape, blobs, kept, this.#logged, asksServers);
  }

  attempt(number: number, work: Work): Promise<Outcome> {
    const { logPlace } = this.#options;
    return this.execution.attempt(work, {
      answers: this.#answers,
      paidAnswers: logPlace?.log.writer(logPlace.task),
      inner: (enclosing) => this.#inner(number, enclosing),
    });
  }

  /** The tasks inside a first attempt go on from their own tapes. A later attempt follows a failure, so it asks anew. */
  #inner(number: number, enclosing: Enclosing): TaskBackend {
    const { tape, kept } = this.#resumed ?? {};
    const mayResume = tape && number === 1 && kept === Number.POSITIVE_INFINITY;
    const tapes = (mayResume && tape.attempts.findLast(({ tasks }) => tasks)?.tasks) || [];
    return this.#parts.inner(tapes, {
      policy: tape && tapes.length > 0 ? resumingInside(tape) : LIVE,
      enclosing,
      parentKey: this.#options.tapeKey,
      logPlace: number === 1 ? this.#options.logPlace : undefined,
    });
  }

  /** Starts over where going on has proved wrong or useless: first without the tape's answers, then without any. */
  startsOver(stop: Stop): boolean {
    const { run } = this.#parts;
    const { hasReused, hasPaid, cannotResume, untapeable } = this.execution;
    const hasOwnAnswers = this.#resumed !== undefined || this.#logged.length > 0;
    if (isOk(stop) || CIRCUMSTANCES.includes(stop) || untapeable || !hasReused || !hasOwnAnswers) return false;
    if (hasPaid && cannotResume === undefined) return false;
    const why = cannotResume ?? "it failed again on its recorded answers alone";
    run.say(`${this.#call.key}: ${why}, so it starts over`);
    if (!this.#resumed || this.#answers.played.some(({ isLogged }) => isLogged)) this.#logged = [];
    this.#resumed = undefined;
    this.execution = this.execution.startOver();
    this.#answers = this.#gatherAnswers();
    return true;
  }

  /** Undefined for a task that made no attempt, or has no fingerprint. */
  tape(stop: Stop): Tape | undefined {
    const { fingerprint } = this.#call;
    const { played } = this.#answers;
    const { logPlace } = this.#options;
    if (logPlace && played.some(({ isLogged }) => isLogged)) logPlace.log.wasPlayed = true;
    const answeredAt = played.map(({ recordedAt }) => recordedAt);
    const tape = typeof fingerprint === "string" ? undefined : this.execution.tape(fingerprint, stop, answeredAt);
    // If it reused answers from a tape that `accept` changed, the new tape is marked as accepted too.
    if (tape && played.some(({ isLogged }) => !isLogged)) tape.accepted = this.#resumed?.tape.accepted;
    return tape;
  }
}
