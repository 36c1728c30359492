import type { Outcome, TaskBackend, Work } from "../../context/task-backend.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { plural } from "../../core/text.ts";
import { isOk } from "../../core/types/task-result.ts";
import { OwnerTraffic } from "../../http/traffic.ts";
import { trafficScope } from "../../http/traffic-scope.ts";
import type { Deck } from "../../tape/deck.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import type { GitRecord } from "../../tape/git-record.ts";
import { holdsRecord, playGit } from "../../workspace/history/play-git.ts";
import type { DecidedCall } from "../choose/decided-call.ts";
import type { Enclosing } from "../execute/enclosing.ts";
import { lackingHistory, leaveOutOfHistory, noteEarlierWork } from "../execute/history-capture.ts";
import type { ReplayContext } from "../observe/observer.ts";
import { trafficOptions } from "../record/run-traffic.ts";
import { notePlayedMarks } from "./played-marks.ts";

/** Attempts play in order, and further ones repeat the last. With no tape, an attempt has no answers. */
export function attemptOf(tape: Tape | undefined, number: number): Attempt {
  return tape?.attempts[Math.min(number, tape.attempts.length) - 1] ?? { stop: "completed" };
}

/** The outcome of a call that has nothing to play. It is not retried. */
export function refused(run: ReplayContext, reason: string): Outcome {
  return { record: { stop: "error", reason: run.codec.text(reason), retryable: false } };
}

interface Playing {
  decided: DecidedCall;
  /** The key of the tape that holds the attempt. */
  tapeKey: string;
  recorded: Attempt;
  inner: TaskBackend;
  enclosing?: Enclosing;
}

/** Plays one attempt: its files, then its output through the task's own checks. Throws a `FlowtapeError` when it cannot. */
export async function playAttempt(run: ReplayContext, playing: Playing, work: Work): Promise<Outcome> {
  const { decided, tapeKey, recorded, inner, enclosing } = playing;
  const { blobs } = run.deck as Deck;
  const transcript = recorded.transcript && blobs.get(recorded.transcript).toString();
  // An output that cannot be decoded must be found before any file is written.
  if (isOk(recorded.stop)) run.codec.decode(recorded.output);
  notePlayedMarks(run, recorded, { type: "task", key: tapeKey, tapeId: decided.id });
  if (recorded.files) {
    const unseen = run.playback?.apply(recorded.files) ?? [];
    if (unseen.length > 0) decided.unseen = unseen;
    const paths = recorded.files.map((change) => change.path);
    run.observer.files.noteWritten(paths);
    run.undeclared?.declared(paths);
    run.workspace.noteWritten(paths);
  }
  if (recorded.git) playHistory(run, decided.key, recorded.git, enclosing);
  noteEarlierWork(run, recorded);
  // The flow is about to learn where the fork lies, and may look there.
  if (run.fork && JSON.stringify([recorded.output, recorded.error]).includes("{{flowtape:workspace"))
    run.workspace.complete();
  // A validator may call a model; it is answered from the attempt's exchanges.
  const { exchanges } = recorded;
  const traffic = new OwnerTraffic({
    play: () => exchanges && { exchanges, blobs },
    captured: recorded.captured ?? [],
    ...trafficOptions(run, decided.key, () => run.remedies.again(tapeKey)),
  });
  const outcome = await trafficScope.with({ traffic, sealed: true }, () => work.play(recorded, inner, transcript));
  const [miss] = (await traffic.close()).misses;
  if (miss !== undefined) throw new FlowtapeError("http_miss", miss);
  return outcome;
}

/** Commits are replayed only in a copy. The user's own repository is left alone. */
function playHistory(run: ReplayContext, key: string, record: GitRecord, enclosing: Enclosing | undefined): void {
  const { history, deck, codec } = run;
  const { repository } = history;
  history.passed(record);
  history.hasPlayed = true;
  if (repository && history.isOwned) {
    playGit(repository, record, (deck as Deck).blobs, codec.places.restore);
    history.accountedFor(enclosing?.historyWatch);
  } else if (!repository || !holdsRecord(repository, record)) {
    leaveOutOfHistory(run, key, record.commits ? plural(record.commits.length, "commit") : "changes in git");
    if (enclosing && repository) throw new FlowtapeError("lacking_commits", lackingHistory(key));
  }
}
