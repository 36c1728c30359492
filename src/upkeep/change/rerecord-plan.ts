import { rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { timestamp } from "../../core/clock.ts";
import { orError, unlessError } from "../../core/fallible.ts";
import { writeAtomically } from "../../core/fs/atomic-write.ts";
import { sha256 } from "../../core/hash.ts";
import { sumUsage } from "../../core/types/task-result.ts";
import { busyWith } from "../../tape/deck-lock.ts";
import { readStored } from "../../tape/stored-json.ts";
import { makeIgnoredDirectory, STATE_DIRECTORY } from "../../workspace/workspace.ts";
import { needsRecording } from "../survey/needs.ts";
import { FAILING, type Status } from "../survey/statuses.ts";
import { type Finding, followers, type Survey } from "../survey/survey.ts";

export interface PlannedTape {
  deck: string;
  key: string;
  status: Status;
  /** What it cost when it was recorded. */
  costUsd: number | null;
}

export interface RerecordPlan {
  /** These run live. */
  tapes: PlannedTape[];
  /** These run live only if their fingerprint then differs. */
  mayFollow: PlannedTape[];
  /** Estimates from the recorded figures; null when there are none. */
  leastUsd: number | null;
  mostUsd: number | null;
  /** What records the decks of tests and commands that are due. flowtape never runs these itself. */
  commands: string[];
}

export interface Selection {
  keys: string[];
  kinds: string[];
}

const unfinishedSchema = z.object({ since: z.string(), spared: z.array(z.string()) });

/** What to record again in one deck. */
export class DeckPlan {
  readonly survey: Survey;
  readonly chosen: Finding[];
  readonly following: Finding[];
  readonly #state: string;
  readonly #note: string;
  readonly #unfinished: z.infer<typeof unfinishedSchema>;

  /**
   * `--key` records even a fresh tape again, so repeating a command that failed halfway would pay twice. To prevent that,
   * a note of the command is kept until it succeeds. With the note, the same command skips the tapes that it has paid
   * for, and still records those that the new tapes have made stale.
   */
  constructor(survey: Survey, { keys, kinds }: Selection) {
    const { findings, project, deck } = survey;
    this.survey = survey;
    this.#state = join(project, "runs", STATE_DIRECTORY);
    this.#note = join(
      this.#state,
      "rerecord",
      `${sha256(JSON.stringify([deck.directory, keys.toSorted(), kinds.toSorted()]))}.json`,
    );
    const isNarrowed = keys.length + kinds.length > 0;
    const isNamed = ({ key, kind }: Finding) => keys.includes(key) || kinds.includes(kind);
    const read = isNarrowed ? orError(() => readStored(this.#note, unfinishedSchema)) : undefined;
    const earlier = unlessError(read);
    const others = findings.filter((finding) => isNarrowed && needsRecording(finding) && !isNamed(finding));
    const spared = others.flatMap(({ calls }) => calls.map((call) => call.fingerprint));
    this.#unfinished = earlier ?? { since: timestamp(), spared };
    const isSpared = new Set(this.#unfinished.spared);
    const isPaidFor = (finding: Finding) =>
      earlier && !needsRecording(finding) && (finding.tape?.recordedAt ?? "") >= earlier.since;
    this.chosen = findings.filter((finding) => {
      if (isNamed(finding)) return finding.status !== "unused" && !isPaidFor(finding);
      return (
        needsRecording(finding) &&
        !finding.calls.some((call) => isSpared.has(call.fingerprint)) &&
        (!isNarrowed || finding.calls.length > 0)
      );
    });
    const unreached = findings.filter((finding) => finding.status === "unknown" && !this.chosen.includes(finding));
    this.following = this.chosen.length === 0 ? [] : [...followers(findings, this.chosen).keys(), ...unreached];
  }

  /** Stale tapes are not listed in `ids`. Their calls go live anyway, and another call may still match the same tape. */
  get redo(): { ids: string[]; spared: string[] } {
    const isForced = ({ status, why }: Finding) => status !== "missing" && why.length === 0;
    return { ids: this.chosen.filter(isForced).map(({ id }) => id), spared: this.#unfinished.spared };
  }

  begin(): void {
    makeIgnoredDirectory(this.#state);
    writeAtomically(this.#note, JSON.stringify(this.#unfinished));
  }

  /** With nothing left to pay for: does the last steps of a recording that was killed after it had stored every tape. */
  finishEarlier(): void {
    const { deck, manifest, replay, findings } = this.survey;
    if (this.chosen.length > 0 || !manifest?.run || !replay?.report.ok || busyWith(deck, "recording").length > 0)
      return;
    this.end();
    if (manifest.complete || findings.some(({ status }) => FAILING.includes(status))) return;
    const played = replay.decisions.filter(({ match }) => match !== "missing");
    const order = new Set(played.sort((a, b) => (a.ended ?? 0) - (b.ended ?? 0)).map(({ id }) => id));
    deck.writeManifest({ ...manifest, complete: true, run: { ...manifest.run, ok: true }, order: [...order] });
  }

  end(): void {
    rmSync(this.#note, { force: true });
  }
}

export function describePlans(plans: readonly DeckPlan[], commands: string[]): RerecordPlan {
  const listed = (part: "chosen" | "following") =>
    plans.flatMap((plan) =>
      plan[part].map(({ key, status, costUsd }) => ({ deck: plan.survey.shown, key, status, costUsd })),
    );
  const [tapes, mayFollow] = [listed("chosen"), listed("following")];
  return { tapes, mayFollow, leastUsd: totalCost(tapes), mostUsd: totalCost([...tapes, ...mayFollow]), commands };
}

export function totalCost(items: readonly { costUsd: number | null }[]): number | null {
  return sumUsage(items.map(({ costUsd }) => ({ costUsd: costUsd ?? undefined })))?.costUsd ?? null;
}
