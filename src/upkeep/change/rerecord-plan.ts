import { rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { now } from "../../core/clock.ts";
import { type Cause, causesOf } from "../../core/diff/causes.ts";
import { badOptions, UsageError } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import { ownEntry } from "../../core/json.ts";
import { sumUsage } from "../../core/types/task-result.ts";
import type { Redo } from "../../run/plan/plan.ts";
import { answerCount } from "../../tape/contents.ts";
import { contentHash } from "../../tape/lineage.ts";
import { TRAFFIC_KIND } from "../../tape/names.ts";
import { parseStatuses, Selection } from "../selection.ts";
import { type Condition, DEFAULT_MAX_AGE_DAYS, FAILING, isFailing, meetsAny } from "../survey/statuses.ts";
import { type Finding, followers, needsRecording, type Standing, type Survey } from "../survey/survey.ts";
import type { RerecordOptions, RerecordReport } from "./rerecord.ts";

export interface PlannedTape extends Pick<Standing, "deck" | "key" | "status" | "costUsd" | "cause" | "accepted"> {
  /** How many of its recorded answers are given again, if their requests still match. */
  reusable: number;
}

export interface RerecordPlan {
  /** These run live. */
  tapes: PlannedTape[];
  /** Those of them that have changed, by the difference that they share. */
  causes: Cause[];
  /** These run live only if they are then stale. */
  mayFollow: PlannedTape[];
  /** Estimates from the recorded figures; null when there are none. The least leaves out the tapes that can resume. */
  leastUsd: number | null;
  mostUsd: number | null;
  /** What records the decks of tests and commands that are due. flowtape never runs these itself. */
  commands: string[];
  /** The test command that was given. It also pays for differences that no run has found yet. */
  tests?: string;
}

/** The options that choose tapes and answers, checked. */
export interface Choice extends Pick<RerecordOptions, "fromStart" | "fromCall"> {
  selection: Selection;
  only?: Condition[];
  /** An answer that is older than this has expired. With `--only`, age counts only if `expired` is among the statuses. */
  oldest?: number;
}

export function choiceOf(options: RerecordOptions): Choice {
  const { fromStart, fromCall, maxAge = DEFAULT_MAX_AGE_DAYS } = options;
  if (fromCall !== undefined && fromStart)
    throw badOptions("--from-start and --from-call exclude each other", "leave one out");
  if (fromCall !== undefined && !(Number.isInteger(fromCall) && fromCall >= 1))
    throw badOptions(`--from-call is ${fromCall}`, "count a tape's requests from 1");
  const only =
    options.only === undefined ? undefined : parseStatuses(options.only, "--only", [...FAILING, "expired", "accepted"]);
  const oldest = only && !only.includes("expired") ? undefined : now() - maxAge * 86_400_000;
  return { selection: new Selection(options), only, fromStart, fromCall, oldest };
}

const unfinishedSchema = z.object({
  /** By id, the hash that each named tape had when the command was first given. */
  named: z.record(z.string(), z.string()),
  /** The fingerprints of the calls that were not asked for. Released notes have them under this name. */
  spared: z.array(z.string()),
});

/** What to record again in one deck. */
export class DeckPlan {
  readonly survey: Survey;
  readonly chosen: Finding[];
  readonly following: Finding[];
  readonly #isChosen: Set<Finding>;
  readonly #choice: Choice;
  readonly #note: string;
  readonly #unfinished: z.infer<typeof unfinishedSchema>;

  /**
   * `--key` records even a fresh tape again, so repeating a command that failed halfway would pay twice. To prevent that,
   * a note of the command is kept until it succeeds. With the note, the same command skips the tapes that it has paid
   * for, and still records those that the new tapes have made stale.
   */
  constructor(survey: Survey, choice: Choice) {
    this.survey = survey;
    this.#choice = choice;
    const { findings, deck } = survey;
    const { selection, only } = choice;
    const { keys, kinds, isNarrowed } = selection;
    this.#note = deck.state.path(
      "rerecord",
      `${sha256(JSON.stringify([deck.directory, keys.toSorted(), kinds.toSorted()]))}.json`,
    );
    const isNamed = (finding: Finding) => selection.names(finding);
    const earlier = isNarrowed ? deck.state.read(this.#note, unfinishedSchema.parse) : undefined;
    const isLeftOut = (finding: Finding) => only !== undefined && !meetsAny(only, finding);
    const others = findings.filter(
      (finding) => isFailing(finding) && (isLeftOut(finding) || (isNarrowed && !isNamed(finding))),
    );
    const spared = others.flatMap(({ calls }) => calls.map((call) => call.fingerprint));
    const named = findings.filter(isNamed).map(({ id, tape }) => [id, tape ? contentHash(tape) : ""]);
    this.#unfinished = earlier ?? { named: Object.fromEntries(named), spared };
    const isSpared = new Set(this.#unfinished.spared);
    const isPaidFor = (finding: Finding) =>
      earlier &&
      !needsRecording(finding) &&
      finding.tape &&
      contentHash(finding.tape) !== ownEntry(earlier.named, finding.id);
    const due = findings.filter((finding) => {
      if (isLeftOut(finding)) return false;
      if (isNamed(finding)) return finding.status !== "unused" && !isPaidFor(finding);
      return (
        (needsRecording(finding) || (!isNarrowed && this.#wantsTrueAnswers(finding))) &&
        !finding.calls.some((call) => isSpared.has(call.fingerprint)) &&
        (!isNarrowed || (finding.calls.length > 0 && finding.status !== "expired"))
      );
    });
    this.#isChosen = new Set(due);
    const byId = new Map(findings.map((finding) => [finding.id, finding]));
    // No tape holds a secret, so a task that needs one gets it only if the task that made it runs too.
    for (const { calls } of this.#isChosen) {
      const makers = calls.flatMap(({ marksFrom = [] }) => marksFrom).flatMap((id) => byId.get(id) ?? []);
      for (const maker of makers) this.#isChosen.add(maker);
    }
    this.chosen = [...this.#isChosen];
    const unreached = findings.filter((finding) => finding.status === "unknown" && !this.#isChosen.has(finding));
    this.following = this.chosen.length === 0 ? [] : [...followers(findings, this.chosen).keys(), ...unreached];
  }

  #wantsTrueAnswers({ accepted }: Finding): boolean {
    return accepted === true && this.#choice.only?.includes("accepted") === true;
  }

  /** Stale tapes are not forced. Their calls go live anyway, and another call may still match the same tape. */
  get redo(): Redo {
    const nameOf = ({ id }: Finding) => join(this.survey.deck.directory, id);
    const isForced = ({ status, kind, why }: Finding) =>
      status !== "missing" && (why.length === 0 || kind === TRAFFIC_KIND);
    const limited = this.chosen.filter((finding) => Number.isFinite(this.#kept(finding)));
    return {
      forced: this.chosen.filter(isForced).map(nameOf),
      notAsked: this.#unfinished.spared,
      kept: Object.fromEntries(limited.map((finding) => [nameOf(finding), this.#kept(finding)])),
      oldest: this.#choice.oldest,
      fromStart: this.#choice.fromStart,
    };
  }

  /** The most answers of a tape that its task is given again. */
  #kept(finding: Finding): number {
    const { fromStart, fromCall, oldest = 0 } = this.#choice;
    const isChosen = this.#isChosen.has(finding);
    if (isChosen && fromCall !== undefined) return fromCall - 1;
    const isExpired = Date.parse(finding.tape?.recordedAt ?? "") < oldest;
    const isUndecodable = finding.status === "corrupt" && finding.tape !== undefined;
    const isNew =
      fromStart || isExpired || isUndecodable || (isChosen && !isFailing(finding)) || this.#wantsTrueAnswers(finding);
    return isNew ? 0 : Number.POSITIVE_INFINITY;
  }

  planned(finding: Finding): PlannedTape {
    const { deck, key, status, costUsd, tape, cause, accepted } = finding;
    const reusable = tape && status !== "corrupt" ? Math.min(this.#kept(finding), answerCount(tape)) : 0;
    return { deck, key, status, costUsd, reusable, cause, accepted };
  }

  begin(): void {
    this.survey.deck.state.write(this.#note, this.#unfinished, { durable: true });
  }

  /** With nothing left to pay for: does the last steps of a recording that was killed after it had stored every tape. */
  finishEarlier(): void {
    const { deck, manifest, replay, findings } = this.survey;
    if (this.chosen.length > 0 || !manifest?.run || !replay?.report.ok || deck.isBeingRecorded) return;
    this.end();
    if (manifest.complete || findings.some(isFailing)) return;
    const played = replay.decisions.filter(({ match }) => match !== "missing");
    const order = new Set(played.sort((a, b) => (a.ended ?? 0) - (b.ended ?? 0)).map(({ id }) => id));
    deck.writeManifest({
      ...manifest,
      complete: true,
      run: { ...manifest.run, ok: true, failed: undefined },
      order: [...order],
    });
  }

  end(): void {
    rmSync(this.#note, { force: true });
  }
}

/** What one run must do to carry out the plans of several decks. */
export function joinRedos(plans: readonly DeckPlan[]): Redo {
  const parts = plans.map((plan) => plan.redo);
  return {
    ...parts[0],
    forced: parts.flatMap(({ forced }) => forced),
    notAsked: parts.flatMap(({ notAsked }) => notAsked),
    kept: Object.fromEntries(parts.flatMap(({ kept }) => Object.entries(kept))),
  };
}

/** The report of a command that has made these plans, and has recorded nothing yet. */
export function plannedReport(plans: readonly DeckPlan[], commands: string[], problems: string[]): RerecordReport {
  const listed = (part: "chosen" | "following") =>
    plans.flatMap((plan) => plan[part].map((finding) => plan.planned(finding)));
  const [tapes, mayFollow] = [listed("chosen"), listed("following")];
  const least = tapes.map(({ costUsd, reusable }) => ({ costUsd: costUsd && (reusable > 0 ? 0 : costUsd) }));
  const causes = causesOf(plans.flatMap(({ chosen }) => chosen));
  const plan = {
    tapes,
    causes,
    mayFollow,
    leastUsd: totalCost(least),
    mostUsd: totalCost([...tapes, ...mayFollow]),
    commands,
  };
  const spent = { costUsd: null, launches: 0, answers: { reused: 0, paid: 0 } };
  return { ok: problems.length === 0, plan, ran: false, runs: [], recorded: [], changes: [], ...spent, problems };
}

export function totalCost(items: readonly { costUsd: number | null }[]): number | null {
  return sumUsage(items.map(({ costUsd }) => ({ costUsd: costUsd ?? undefined })))?.costUsd ?? null;
}

export function sealedRefusal(): UsageError {
  return new UsageError("sealed", "rerecord was called inside a replay, which cannot spend", "call it outside");
}

export async function mayGoAhead({ plan }: RerecordReport, { dryRun, confirm }: RerecordOptions): Promise<boolean> {
  return !dryRun && (!confirm || confirm(plan));
}

/** The options that each recording gets as they are. */
export function recordingOptions({ concurrency, recordMaxFileMb, keepFailures, preflight }: RerecordOptions) {
  return { concurrency, recordMaxFileMb, keepFailures, preflight };
}
