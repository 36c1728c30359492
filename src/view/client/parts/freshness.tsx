import type { ComponentChildren } from "preact";
import { formatCost } from "../../../core/text.ts";
import type { Status } from "../../../upkeep/survey/statuses.ts";
import type { TapeRow } from "../../resources/decks.ts";
import type { CauseView, Reason, StandingView } from "../../resources/reports.ts";
import type { Resources } from "../../site.ts";
import { isExported } from "../data.ts";
import { formatAge, formatCount } from "../format.ts";
import { link } from "../route.ts";
import { type DeckHealth, useSite } from "../site.ts";
import { Badge, Command, Note, Some, toneOf } from "./basics.tsx";
import { Patch } from "./patch.tsx";

const MEANINGS: Record<Status, string> = {
  fresh: "",
  changed: "The task has changed since this was recorded.",
  failed: "The task failed, which ended the recording.",
  expired: "This tape is past the age limit.",
  missing: "The flow calls this task, and it has no tape.",
  unused: "No task plays this tape any more.",
  unplayable: "This tape cannot be played.",
  corrupt: "This tape cannot be read.",
  unknown: "The check did not reach this tape.",
};

interface CardProps {
  label: string;
  badge: string;
  badgeText?: string;
  title?: ComponentChildren;
  remark?: string;
  /** At the right end of the header. */
  aside?: ComponentChildren;
  why?: Reason[];
  problem?: string;
  command?: string;
  children?: ComponentChildren;
}

/** What a command found of one thing: why it is so, and what to run next. */
export function Card(props: CardProps) {
  const { label, badge, badgeText, title, remark, aside, why = [], problem, command, children } = props;
  return (
    <article class="card trouble" aria-label={label}>
      <header>
        <Badge word={badge}>{badgeText}</Badge>
        {title && <span class="strong">{title}</span>}
        <span class="dim grow">{remark}</span>
        {aside && <span class="dim">{aside}</span>}
      </header>
      <Some of={why} first={4}>
        {({ title, patch }, at) => (
          <figure key={at} aria-label={title}>
            <figcaption>{title}</figcaption>
            {patch !== undefined && <Patch patch={patch} />}
          </figure>
        )}
      </Some>
      {children}
      {problem && <pre class="cause">{problem}</pre>}
      {command && <Command text={command} />}
    </article>
  );
}

export function SharedCause({ cause: { id, why, tapes, accept } }: { cause: CauseView }) {
  const title = `${formatCount(tapes.length)} tapes share cause ${id}`;
  return (
    <Card label={`cause ${id}`} badge="changed" title={title} why={why} command={accept}>
      <p class="names">
        <Some of={tapes} first={5}>
          {(tape) => <TapeLink key={tape.deck + tape.id} deck={tape.deck} tape={tape} />}
        </Some>
      </p>
      {accept && <p class="dim small">With no key, if the old answers will do:</p>}
    </Card>
  );
}

function TapeLink({ deck, tape: { id, key } }: { deck: string; tape: { id: string; key: string } }) {
  return (
    <a data-row href={link("tape", { deck, id })}>
      {key}
    </a>
  );
}

/** Why a tape is not fresh, and the command that mends it. With `deck` it names the tape and links to it. */
export function Trouble({ tape, deck, rows }: { tape: StandingView; deck?: string; rows?: TapeRow[] }) {
  const { id, key, status, why, note, command } = tape;
  const costUsd = rows?.find((row) => row.id === id)?.usage?.costUsd;
  return (
    <Card
      label={`${key}: ${status}`}
      badge={status}
      title={deck && <TapeLink deck={deck} tape={tape} />}
      remark={MEANINGS[status]}
      aside={deck && status !== "missing" && `Recorded cost ${formatCost(costUsd)}`}
      why={why}
      problem={note}
      command={command}
    />
  );
}

type Refreshed = Resources["deck"]["refreshed"][number];

const OUTCOMES: Record<Refreshed["outcome"], string> = {
  same: "Run against its recorded answers, the task did the same.",
  updated: "The task needed no new answer, and the tape took its new results:",
  diverged: "The task sent a request that has no recorded answer.",
  failed: "Run against its recorded answers, the task failed.",
  unprovable: "The task cannot be run against this tape.",
};

/** What `flowtape refresh` last found of a tape. */
export function Refresh({ found: { outcome, at, updated, problem, command } }: { found: Refreshed }) {
  const label = `refresh: ${outcome}`;
  const remark = `${OUTCOMES[outcome]} ${updated?.join(", ") ?? ""}`;
  return (
    <Card
      label={label}
      badge={outcome}
      badgeText={label}
      remark={remark}
      aside={formatAge(at)}
      problem={problem}
      command={command}
    />
  );
}

/** A deck's tapes by status, as a bar and in words. */
export function Meter({ health }: { health: DeckHealth | undefined }) {
  const { isChecking } = useSite();
  return (
    <>
      <span class="meter" aria-hidden="true">
        {health?.counts.map(([status, count]) => (
          <span key={status} class={toneOf(status)} style={{ flexGrow: String(count) }} />
        ))}
      </span>
      <span class="dim clipped">
        {health?.counts.map(([status, count]) => `${formatCount(count)} ${status}`).join(", ") ??
          (isChecking ? "checking…" : "not checked")}
      </span>
    </>
  );
}

export function CheckAgain() {
  const { index, isChecking, checkAgain } = useSite();
  if (isExported || !index.checksFreshness || index.decks.length === 0) return null;
  return (
    <button type="button" class="button" disabled={isChecking} onClick={checkAgain}>
      {isChecking ? "Checking freshness…" : "Check again"}
    </button>
  );
}

export function CheckProblem() {
  const { checkProblem } = useSite();
  return checkProblem ? <Note tone="bad">Freshness could not be checked: {checkProblem}</Note> : null;
}
