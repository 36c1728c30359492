import type { Cause } from "../../core/diff/causes.ts";
import { causeHeading, sharedCauses } from "../../core/diff/causes.ts";
import { describeDifferences } from "../../core/diff/diff-text.ts";
import { groupBy } from "../../core/lists.ts";
import { formatCost, indent, joinLines, plural, someOf, tally } from "../../core/text.ts";
import { TRAFFIC_KIND } from "../../tape/names.ts";
import { annotation, block, code } from "../markdown.ts";
import type { Coverage, FreshnessReport, TapeFreshness } from "./freshness.ts";
import { isFailing, meetsAny, STATUSES } from "./statuses.ts";

/** A freshness report for a terminal, for a pull-request comment, and as GitHub's annotations. */

const MOST_DETAILED = 50;
/** Beyond this many, the decks of which there is nothing else to say are counted in one line. */
const MOST_QUIET_DECKS = 5;

interface Layout {
  /** Every tape and deck is named. */
  verbose?: boolean;
}

function countsText(tapes: TapeFreshness[]): string {
  const statuses = tapes.map(({ status }) => status);
  const accepted = tapes.filter((tape) => meetsAny(["accepted"], tape)).length;
  return `${tally(STATUSES, statuses) || "no tapes"}${accepted > 0 ? `; ${accepted} accepted` : ""}`;
}

function coverageText({ playable, total }: Coverage): string {
  return `${playable} of ${plural(total, "task")} ${playable === 1 ? "has" : "have"} a playable tape`;
}

function reason({ status, why, problem, ageDays, renamedFrom }: TapeFreshness, margin?: string): string {
  if (renamedFrom !== undefined) return `it has no tape, but that of ${renamedFrom} differs only in name`;
  if (why.length > 0) return describeDifferences(why, { margin });
  if (status === "expired") return `it was recorded ${plural(ageDays ?? 0, "day")} ago`;
  if (status === "unused") return "a whole run does not reach it";
  return problem ?? (status === "missing" ? "the flow calls it, and it has no tape" : "the replay did not reach it");
}

/** Whether its `reason` is the message of a request that missed, which ends with its own command. */
function namesCommand({ kind, status, why, problem }: TapeFreshness): boolean {
  return (
    kind === TRAFFIC_KIND && (status === "changed" || status === "missing") && why.length === 0 && Boolean(problem)
  );
}

/** Leaves out a command whose tapes have each named one already. */
function nextText({ next, tapes }: FreshnessReport): string {
  const byCommand = groupBy(tapes, ({ command }) => command);
  return next.filter((command) => !byCommand.get(command)?.every(namesCommand)).join("\n");
}

function facts({ ageDays, costUsd }: TapeFreshness): string {
  return ageDays === null ? "" : ` (${plural(ageDays, "day")} old, cost ${formatCost(costUsd)})`;
}

function keys(tapes: TapeFreshness[], quote = (key: string) => key): string {
  const quoted = tapes.map(({ key }) => quote(key));
  return someOf(quoted, 12);
}

function unprovedText({ unproved }: FreshnessReport, quote = (command: string) => command): string | undefined {
  if (!unproved) return undefined;
  const { blindSpots, unobserved, command } = unproved;
  const counts = [
    blindSpots && `${plural(blindSpots, "tape has", "tapes have")} blind spots`,
    unobserved && `${plural(unobserved, "tape has", "tapes have")} no observations`,
  ];
  const them = blindSpots + unobserved === 1 ? "it" : "them";
  return `${counts.filter(Boolean).join(", and ")}; to prove ${them} for nothing: ${quote(command)}`;
}

/** flowtape replays a flow to check its deck, but it cannot run a test. */
function uncheckedText({ decks }: FreshnessReport): string | undefined {
  const ofTests = decks.filter(({ type, orphan }) => type === "test" && !orphan);
  if (ofTests.length === 0) return undefined;
  const never = ofTests.filter(({ lastRun }) => !lastRun).length;
  const known =
    never === 0
      ? "this is what their last run found"
      : `${plural(never, "test file")} of ${ofTests.length} never ran in this checkout`;
  return `only running the tests checks their tapes; ${known}`;
}

function sections(report: FreshnessReport, { verbose }: Layout) {
  const shared = new Set(sharedCauses(report.causes).map(({ id }) => id));
  const byDeck = groupBy(report.tapes, ({ deck }) => deck);
  const all = report.decks.map((deck) => {
    const tapes = byDeck.get(deck.deck) ?? [];
    const failing = tapes.filter((tape) => isFailing(tape) && !shared.has(tape.cause ?? ""));
    const having = (status: string) => tapes.filter((tape) => tape.status === status);
    const detailed = verbose ? failing.length : MOST_DETAILED;
    return {
      deck,
      tapes,
      failing: failing
        .slice(0, detailed)
        .map((tape) => ({ tape, following: tapes.filter(({ follows }) => follows === tape.key) })),
      lists: Object.entries({
        "also not fresh": failing.slice(detailed),
        expired: having("expired"),
        unused: having("unused"),
        "unknown, as the replay did not get that far": having("unknown"),
      }).filter(([, listed]) => listed.length > 0),
    };
  });
  const quiet = all.filter(
    ({ deck, failing, lists }) => !deck.problem && !deck.orphan && failing.length + lists.length === 0,
  );
  if (verbose || quiet.length <= MOST_QUIET_DECKS) return { decks: all };
  const counted = `${plural(quiet.length, quiet.length < all.length ? "other deck" : "deck")}: ${countsText(quiet.flatMap(({ tapes }) => tapes))}`;
  return { decks: all.filter((section) => !quiet.includes(section)), counted };
}

/** The fresh tapes that started after one of a cause's tapes had ended. */
function followersOf({ tapes }: Cause, report: FreshnessReport): TapeFreshness[] {
  const members = new Set(tapes.map(({ deck, key }) => `${deck} ${key}`));
  return report.tapes.filter(({ deck, follows }) => follows !== undefined && members.has(`${deck} ${follows}`));
}

export function freshnessText(report: FreshnessReport, layout: Layout = {}): string {
  const { decks: shown, counted } = sections(report, layout);
  const causes = sharedCauses(report.causes).map((cause) => {
    const following = followersOf(cause, report);
    const lines = joinLines(
      describeDifferences(cause.why),
      following.length > 0 && `may follow: ${keys(following)}`,
      cause.accept && `with no key, if the old answers will do: ${cause.accept}`,
    );
    return [causeHeading(cause, layout), indent(lines)];
  });
  const decks = shown.map(({ deck, tapes, failing, lists }) => {
    const oldest = Math.max(0, ...tapes.map(({ ageDays }) => ageDays ?? 0));
    const origin = deck.recordWith && `oldest tape: ${plural(oldest, "day")}; recorded by: ${deck.recordWith}`;
    const lines = joinLines(
      deck.problem,
      failing.map(({ tape, following }) => [
        `${tape.status}  ${tape.key}${facts(tape)}`,
        indent(reason(tape)),
        following.length > 0 && `  may follow: ${keys(following)}`,
      ]),
      lists.map(([label, listed]) => `${label}: ${keys(listed)}`),
      deck.orphan ? "its test file no longer exists" : origin,
    );
    return [`${deck.deck}: ${countsText(tapes)}`, indent(lines)];
  });
  const next = nextText(report);
  return joinLines(
    decks,
    counted,
    causes,
    report.warnings.map((warning) => `warning: ${warning}`),
    unprovedText(report),
    uncheckedText(report),
    `coverage: ${coverageText(report.coverage)}`,
    next && `\nnext:\n${indent(next)}`,
  );
}

export function freshnessMarkdown(report: FreshnessReport, layout: Layout = {}): string {
  const { decks, counted } = sections(report, layout);
  const causes = sharedCauses(report.causes).flatMap((cause) => [
    `### ${causeHeading(cause, { ...layout, quote: code })}`,
    block(describeDifferences(cause.why, { margin: "" }), "diff"),
    cause.accept && `With no key, if the old answers will do:\n\n${block(cause.accept, "sh")}`,
  ]);
  const paragraphs = decks.flatMap(({ deck, tapes, failing, lists }) => [
    `### ${code(deck.deck)}: ${countsText(tapes)}`,
    deck.problem && block(deck.problem, "text"),
    ...failing.flatMap(({ tape, following }) => [
      `**${tape.status}** ${code(tape.key)}${facts(tape)}`,
      block(reason(tape, ""), "diff"),
      following.length > 0 && `May follow: ${keys(following, code)}`,
    ]),
    ...lists.map(([label, listed]) => `**${label}** ${keys(listed, code)}`),
  ]);
  const next = nextText(report);
  return [
    `## flowtape: ${report.ok ? "the tapes are in order" : "tapes need attention"}`,
    `${coverageText(report.coverage)}.`,
    ...causes,
    ...paragraphs,
    counted,
    unprovedText(report, code),
    uncheckedText(report),
    report.warnings.length > 0 && `### Warnings\n\n${block(report.warnings.join("\n"), "text")}`,
    next && `### Next\n\n${block(next, "sh")}`,
  ]
    .filter(Boolean)
    .join("\n\n");
}

export function freshnessAnnotations(report: FreshnessReport): string {
  const causes = sharedCauses(report.causes);
  const isShared = ({ cause }: TapeFreshness) => causes.some(({ id }) => id === cause);
  const tapes = report.tapes.filter((tape) => tape.status !== "fresh" && tape.status !== "unknown" && !isShared(tape));
  const summary = `${countsText(report.tapes)}; ${coverageText(report.coverage)}`;
  const notices = [unprovedText(report), uncheckedText(report), summary];
  return joinLines(
    report.decks.map(
      ({ deck, problem }) =>
        problem && annotation("error", "the deck cannot be replayed", problem, `${deck}/deck.json`),
    ),
    causes.map((cause) => {
      const { deck, id } = report.tapes.find((tape) => tape.cause === cause.id) as TapeFreshness;
      const message = `${causeHeading(cause)}\n${describeDifferences(cause.why)}`;
      return annotation("error", `${plural(cause.tapes.length, "tape")} are changed`, message, `${deck}/${id}.json`);
    }),
    tapes.map((tape) => {
      const file = `${tape.deck}/${tape.status === "missing" ? "deck" : tape.id}.json`;
      const step = tape.renamedFrom === undefined ? "record" : "rename";
      const message = `${tape.key}: ${reason(tape)}${tape.command && !namesCommand(tape) ? `\n${step} it: ${tape.command}` : ""}`;
      return annotation(isFailing(tape) ? "error" : "warning", `${tape.key} is ${tape.status}`, message, file);
    }),
    report.warnings.map((warning) => annotation("warning", "flowtape", warning)),
    notices.map((line) => line && annotation("notice", "flowtape", line)),
  );
}
