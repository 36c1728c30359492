import stableStringify from "fast-json-stable-stringify";
import type { Closed, OpenTask, Outcome, TaskCall, Work } from "../../context/task-backend.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import type { Guard } from "../../core/process/activity.ts";
import { joinLines, someOf } from "../../core/text.ts";
import type { Fingerprinted } from "../../core/types/fingerprint.ts";
import { isOk, type Stop } from "../../core/types/task-result.ts";
import type { withRequests } from "../../http/record/store.ts";
import { holdsSealedAddress } from "../../http/seal/environment.ts";
import { answerCount, blobOf, finalAttempt, finalStates, tapeBlobs, tapeChanges } from "../../tape/contents.ts";
import { byList } from "../../tape/exchanges/parts.ts";
import { type Attempt, type FileChange, type Tape, withOutputMarks } from "../../tape/format.ts";
import { contentHash, withLineageOf } from "../../tape/lineage.ts";
import type { BackendParts } from "../backend-parts.ts";
import type { RefreshRequest } from "../choose/policy.ts";
import { Execution } from "../execute/execution.ts";
import { shownCommand } from "../observe/programs.ts";
import { attemptOf } from "../play/play.ts";
import { redactTape } from "../record/redact-tape.ts";
import { withSuperseded } from "../record/superseded.ts";
import { RecordedAnswers } from "../resume/recorded-answers.ts";
import { withDivergence, workspaceHash } from "./divergence.ts";
import { callsServer, mayBeServersWork } from "./played-servers.ts";
import { HISTORY, needsConsent, OUTPUT, type Proved, resultDifferences } from "./proved.ts";

export interface ProofOptions {
  /** Absent for a new function task inside the one that is being proved. */
  tape: Tape | undefined;
  /** It differs in more than the finding of an earlier proof. */
  isStale: boolean;
  /** What its recording used, and this checkout lacks. */
  absent: string[];
  /** Answers the call as a replay would, so that the flow can go on after a tape that stays. */
  otherwise(): OpenTask;
  report(proved: Proved): void;
}

/** Runs a task for real against its recorded answers, sealed, and mends its tape if no new answer is needed. */
export class Proof {
  readonly #parts: BackendParts;
  readonly #call: TaskCall;
  readonly #options: ProofOptions;
  /** Taken as the task is called, which is when a replay compares its tape. */
  readonly #workspaceHash: string | undefined;
  readonly #tapeKey: string;
  #answers: RecordedAnswers;
  #execution: Execution;
  /** The first run's tape, while a second run checks it. */
  #first: Tape | undefined;
  #fallback: OpenTask | undefined;
  /** Loaded only under `accept`, since a replay does without the code that stores exchanges. */
  #withRequests: typeof withRequests | undefined;

  constructor(parts: BackendParts, call: TaskCall, options: ProofOptions) {
    this.#parts = parts;
    this.#call = call;
    this.#options = options;
    this.#workspaceHash = options.tape?.workspaceHash && workspaceHash(parts.run);
    const previous = options.tape;
    const tapeKey = parts.parentKey ?? previous?.key ?? call.key;
    this.#tapeKey = tapeKey;
    this.#answers = this.#allAnswers();
    const consent = this.#consentGuard(tapeKey);
    const pairs = parts.policy.accepts !== undefined;
    this.#execution = new Execution(parts, call, {
      onMiss: "disprove",
      makesTape: true,
      tapeKey,
      previous,
      consent,
      pairs,
    });
  }

  #allAnswers(): RecordedAnswers {
    return RecordedAnswers.all(this.#options.tape?.attempts ?? [], this.#parts.run.deck?.blobs);
  }

  async attempt(number: number, work: Work): Promise<Outcome> {
    if (this.#fallback) return this.#fallback.attempt(number, work);
    if (this.#parts.policy.accepts) this.#withRequests = (await import("../../http/record/store.ts")).withRequests;
    const { tape } = this.#options;
    const outer = this.#parts.policy;
    const policy = { ...outer, strict: true, refresh: { ...(outer.refresh as RefreshRequest), all: true, kinds: [] } };
    const tapes = tape?.attempts[number - 1]?.tasks ?? [];
    return this.#execution.attempt(work, {
      recorded: attemptOf(tape, number),
      answers: this.#answers,
      inner: (enclosing) => this.#parts.inner(tapes, { policy, enclosing, parentKey: this.#tapeKey }),
    });
  }

  /** An edit may have given the task a program that its tape does not show. A task that every replay runs needs no consent. */
  #consentGuard(tapeKey: string): Guard {
    const { run, policy } = this.#parts;
    const { mayStartPrograms, keys } = policy.refresh as RefreshRequest;
    if (mayStartPrograms || keys.includes(tapeKey) || this.#call.alwaysRun) return {};
    return {
      program: (words) => {
        const proved = needsConsent([`ran \`${shownCommand(words, run)}\``]);
        this.#execution.disproved ??= proved;
        throw new FlowtapeError("needs_consent", proved.problem as string);
      },
    };
  }

  /** Judges a finished run of the task. It starts over to be checked by a second run, or to be played after all. */
  startsOver(stop: Stop): boolean {
    if (this.#fallback || stop === "cancelled") return false;
    const { run, enclosing } = this.#parts;
    const { tape, isStale, otherwise, report } = this.#options;
    const answeredAt = tape ? [tape.recordedAt] : [];
    const made = this.#execution.tape(this.#call.fingerprint as Fingerprinted, stop, answeredAt) as Tape;
    Object.assign(made, { scope: tape?.scope, accepted: tape?.accepted });
    let proved = this.#explainedByPlace(this.#judge(made), made);
    if (enclosing) {
      if (proved.outcome === "diverged" || proved.outcome === "unprovable") enclosing.disprove(proved);
      else
        enclosing.tapes.push({
          ...this.#withTodaysRequests(tape && proved.outcome === "same" ? amended(tape, made) : made),
          key: made.key,
        });
      return false;
    }
    if (proved.outcome === "updated" && !isStale && !this.#first) {
      this.#first = made;
      this.#execution = this.#execution.startOver();
      this.#answers = this.#allAnswers();
      return true;
    }
    const unsteady =
      this.#first && ["same", "updated"].includes(proved.outcome) ? resultDifferences(this.#first, made) : [];
    if (unsteady.length > 0) {
      proved = { outcome: "unprovable", problem: `two runs on the same answers differ in ${unsteady.join(", ")}` };
      run.warn(`${made.key}: ${proved.problem}, so its tape stays`, "unsteady");
    }
    if (proved.outcome === "same" || proved.outcome === "updated") {
      const mended = this.#mended(tape as Tape, made, proved.outcome);
      report(this.#parts.policy.accepts ? { ...proved, mended: this.#offer(mended) } : proved);
      this.#write(tape as Tape, mended);
      return false;
    }
    report(proved);
    if (tape && !isStale && proved.outcome === "diverged" && !proved.needsSetting && !this.#call.alwaysRun) {
      const problem = run.codec.text(proved.problem as string);
      this.#write(tape, withLineageOf(tape, withDivergence(tape, problem, this.#workspaceHash)));
    }
    this.#execution.takeBack();
    this.#fallback = otherwise();
    return true;
  }

  #judge(made: Tape): Proved {
    const { tape } = this.#options;
    const { disproved, untapeable } = this.#execution;
    const { stop, reason = stop, agent, agentVersion } = finalAttempt(made);
    if (disproved) {
      const recorded = tape && finalAttempt(tape).agentVersion;
      const isOtherVersion = disproved.outcome === "diverged" && recorded && agentVersion && recorded !== agentVersion;
      const cause = isOtherVersion
        ? `\n  it was recorded with ${agent} ${recorded} and ran with ${agentVersion}, which may be the cause`
        : "";
      return { ...disproved, problem: disproved.problem + cause, reused: this.#answers.played.length };
    }
    if (untapeable)
      return {
        outcome: isOk(stop) || this.#call.type === "agent" ? "unprovable" : "failed",
        problem: untapeable.problem,
      };
    const updated = tape ? resultDifferences(tape, made) : [OUTPUT];
    if (!isOk(stop) && (updated.includes(OUTPUT) || tape?.failed)) return { outcome: "failed", problem: reason };
    const isAsMany =
      answerCount(made) === (tape && answerCount(tape)) && made.attempts.length === tape?.attempts.length;
    if (this.#execution.paired.length > 0 && !isAsMany)
      return { outcome: "diverged", problem: "it no longer makes all its requests, so their answers may be mixed up" };
    const changed = tape?.attempts.some(callsServer) ? [...finalStates(tape).keys(), HISTORY] : [];
    const doubted = updated.filter((part) => changed.includes(part));
    if (doubted.length > 0) return { outcome: "unprovable", problem: mayBeServersWork(doubted) };
    return updated.length > 0 ? { outcome: "updated", updated } : { outcome: "same" };
  }

  /** A task may differ from its tape only because of where it ran. That says nothing of the tape, which then stays. */
  #explainedByPlace(proved: Proved, made: Tape): Proved {
    const { tape, absent } = this.#options;
    if (proved.outcome === "same" || proved.outcome === "unprovable") return proved;
    if (absent.length > 0) {
      const problem = joinLines(
        proved.problem ?? `it changes ${proved.updated?.join(", ")}`,
        `  it ran without ${someOf(absent, 12)}, which its recording had`,
        `  run this where they are present; or, if they are gone for good: ${this.#parts.run.remedies.again(this.#tapeKey)}`,
      );
      return { outcome: proved.outcome === "diverged" ? "diverged" : "failed", problem, needsSetting: true };
    }
    if (proved.outcome !== "updated" || !this.#showsSeal(made) || (tape && this.#showsSeal(tape))) return proved;
    const problem = "its result holds the proxy or the address by which a replay keeps it from spending";
    return { outcome: "unprovable", problem };
  }

  #showsSeal(tape: Tape): boolean {
    const results = tape.attempts.map(({ output, reason, logs, saves }) => [output, reason, logs, saves]);
    const files = tapeChanges(tape).flatMap(({ after }) => blobOf(after) ?? []);
    const texts = files.map((hash) => this.#execution.blobs.get(hash).toString("latin1"));
    return [JSON.stringify(results), ...texts].some(holdsSealedAddress);
  }

  #mended(tape: Tape, made: Tape, outcome: "same" | "updated"): Tape {
    const clean = redactTape(made, this.#parts.run.codec.redactor);
    // A fresh tape keeps its hash, or each edit to the workspace would rewrite it.
    const { workspaceHash } = this.#options.isStale ? clean : tape;
    if (outcome === "same")
      return withLineageOf(tape, this.#withTodaysRequests({ ...amended(tape, clean), workspaceHash }));
    return withSuperseded(tape, this.#withTodaysRequests({ ...clean, key: tape.key }), { rewound: true });
  }

  /** Gives `next` the recorded answers, each with the request that has taken it over. */
  #withTodaysRequests(next: Tape): Tape {
    const { paired, blobs } = this.#execution;
    const recorded = this.#options.tape?.attempts ?? [];
    if (paired.length === 0 || recorded.length !== next.attempts.length) return next;
    const lists = byList(
      recorded.map(({ exchanges }) => exchanges?.calls.length ?? 0),
      paired,
    );
    const attempts = next.attempts.map((attempt, at) => {
      const { exchanges } = recorded[at] as Attempt;
      const requests = new Map(lists[at]?.map(({ position, request }) => [position, request]));
      return { ...attempt, exchanges: exchanges && this.#withRequests?.(exchanges, requests, blobs) };
    });
    return { ...next, attempts };
  }

  #offer(tape: Tape): Proved["mended"] {
    const { blobs, requestChanges } = this.#execution;
    const lacking = tapeBlobs(tape).filter((hash) => !this.#parts.run.deck?.blobs.has(hash));
    return { tape, blobs: lacking.map((hash) => blobs.get(hash)), requestChanges };
  }

  #write(tape: Tape, next: Tape): void {
    const { run, policy } = this.#parts;
    if (policy.refresh?.check || contentHash(next) === contentHash(tape)) return;
    const failure = orError(() => run.deck?.write(next, this.#execution.blobs));
    if (failure instanceof FlowtapeError) run.abort(failure.message);
  }

  close(end: Parameters<OpenTask["close"]>[0]): Promise<Closed> | Closed {
    return this.#fallback?.close(end) ?? {};
  }
}

/** A tape with today's fingerprint and observations. Its answers and timings stay, so its diff shows only what changed. */
function amended(tape: Tape, made: Tape): Tape {
  if (tape.attempts.length !== made.attempts.length) return { ...made, key: tape.key };
  const attempts = tape.attempts.map((attempt, index) => {
    const { files, unkept, tasks, error, agentVersion = attempt.agentVersion } = made.attempts[index] as Attempt;
    const kept = sameFiles(attempt.files, files) ? attempt.files : files;
    return { ...attempt, files: kept, unkept, tasks, error, agentVersion };
  });
  const { key, accepted, lineage, superseded, supersededCommits } = tape;
  return { ...made, key, accepted, lineage, superseded, supersededCommits, attempts: withOutputMarks(attempts) };
}

/** Whether a directory had to be made depends on the copy that the task ran in, so directories are not compared. */
function sameFiles(...sides: [FileChange[] | undefined, FileChange[] | undefined]): boolean {
  const [a, b] = sides.map((files = []) => files.filter(({ after }) => after?.type !== "directory"));
  return stableStringify(a) === stableStringify(b);
}
