import { causeHeading, sharedCauses } from "../../core/diff/causes.ts";
import { describeDifferences } from "../../core/diff/diff-text.ts";
import { groupBy } from "../../core/lists.ts";
import { formatCost, indent, joinLines, plural, someOf, tally } from "../../core/text.ts";
import { TRAFFIC_KIND } from "../../tape/names.ts";
import { annotation, block, code } from "../markdown.ts";
import type { FreshnessReport, TapeFreshness } from "./freshness.ts";
import { isFailing, meetsAny, STATUSES } from "./statuses.ts";

/** A freshness report for a terminal, for a pull-request comment, and as GitHub's annotations. */

const MOST_DETAILED = 50;
/** Beyond this many, the decks of which there is nothing else to say are counted in one line. */
const MOST_QUIET_DECKS = 5;

interface Layout {
  /** Every tape and deck is named. */
  verbose?: boolean;
}

/** How a terminal and Markdown set the same parts. */
interface Markup {
  code(text: string): string;
  block(text: string, language: string): string;
  /** The margin of a difference's lines. Markdown colours them only if they have none. */
  margin?: string;
  section(heading: string, body: Paragraphs, level?: "tape"): string;
}

type Paragraphs = (string | false | undefined)[];

const paragraphs = (all: Paragraphs) => all.filter(Boolean).join("\n\n");

const PLAIN: Markup = {
  code: (text) => text,
  block: (text) => text,
  section: (heading, body) => joinLines(heading, indent(joinLines(body))),
};

const MARKDOWN: Markup = {
  code,
  block,
  margin: "",
  section: (heading, body, level) => paragraphs([`${level ? "####" : "###"} ${heading}`, ...body]),
};

function countsText(tapes: TapeFreshness[]): string {
  const statuses = tapes.map(({ status }) => status);
  const accepted = tapes.filter((tape) => meetsAny(["accepted"], tape)).length;
  return `${tally(STATUSES, statuses) || "no tapes"}${accepted > 0 ? `; ${accepted} accepted` : ""}`;
}

function coverageText({ coverage: { playable, total }, decks }: FreshnessReport): string {
  const hasTests = decks.some(({ type }) => type === "test");
  const all = hasTests ? plural(total, "test or task", "tests and tasks") : plural(total, "task");
  return `${playable} of ${all} ${playable === 1 ? "has" : "have"} a playable tape`;
}

function reason({ status, kind, why, problem, ageDays, renamedFrom }: TapeFreshness, margin?: string): string {
  if (renamedFrom && kind === TRAFFIC_KIND)
    return `it has no tape, and the test ${renamedFrom}, which has one, is gone`;
  if (renamedFrom !== undefined) return `it has no tape, but that of ${renamedFrom} differs only in name`;
  if (why.length > 0) return describeDifferences(why, { margin });
  if (status === "expired") return `it was recorded ${plural(ageDays ?? 0, "day")} ago`;
  if (status === "unused") return "a whole run does not reach it";
  return problem ?? (status === "missing" ? "the flow calls it, and it has no tape" : "the replay did not reach it");
}

/** Whether its `reason` is the message of a request that missed, which ends with its own command. */
function namesCommand({ kind, status, why, problem, renamedFrom }: TapeFreshness): boolean {
  if (renamedFrom !== undefined) return false;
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

function unprovedText({ unproved }: FreshnessReport, { code }: Markup): string | undefined {
  if (!unproved) return undefined;
  const { blindSpots, unobserved, command } = unproved;
  const counts = [
    blindSpots && `${plural(blindSpots, "tape has", "tapes have")} blind spots`,
    unobserved && `${plural(unobserved, "tape has", "tapes have")} no observations`,
  ];
  const them = blindSpots + unobserved === 1 ? "it" : "them";
  return `${counts.filter(Boolean).join(", and ")}; to check ${them} at no cost: ${code(command)}`;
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

/** Nothing for an empty list. */
function listText(label: string, tapes: TapeFreshness[], { code }: Markup): string | false {
  const keys = tapes.map(({ key }) => code(key));
  return keys.length > 0 && `${label}: ${someOf(keys, 12)}`;
}

function deckSections(report: FreshnessReport, { verbose }: Layout, markup: Markup): Paragraphs {
  const { code, block, margin, section } = markup;
  const shared = new Set(sharedCauses(report.causes).map(({ id }) => id));
  const byDeck = groupBy(report.tapes, ({ deck }) => deck);
  const all = report.decks.map(({ deck, problem, orphan, recordWith }) => {
    const tapes = byDeck.get(deck) ?? [];
    const failing = tapes.filter((tape) => isFailing(tape) && !shared.has(tape.cause ?? ""));
    const having = (status: string) => tapes.filter((tape) => tape.status === status);
    const detailed = verbose ? failing.length : MOST_DETAILED;
    const tapeSection = (tape: TapeFreshness) => {
      const following = tapes.filter(({ follows }) => follows === tape.key);
      const body = [block(reason(tape, margin), "diff"), listText("may follow", following, markup)];
      return section(`${tape.status}  ${code(tape.key)}${facts(tape)}`, body, "tape");
    };
    const findings = [
      problem && block(problem, "text"),
      ...failing.slice(0, detailed).map(tapeSection),
      listText("also not fresh", failing.slice(detailed), markup),
      listText("expired", having("expired"), markup),
      listText("unused", having("unused"), markup),
      listText("unknown, as the replay did not get that far", having("unknown"), markup),
      orphan && "its test file no longer exists",
    ];
    const oldest = Math.max(0, ...tapes.map(({ ageDays }) => ageDays ?? 0));
    const origin = !orphan && recordWith && `oldest tape: ${plural(oldest, "day")}; recorded by: ${code(recordWith)}`;
    const text = section(`${code(deck)}: ${countsText(tapes)}`, [...findings, origin]);
    return { tapes, text, isQuiet: !findings.some(Boolean) };
  });
  const quiet = all.filter(({ isQuiet }) => isQuiet);
  if (verbose || quiet.length <= MOST_QUIET_DECKS) return all.map(({ text }) => text);
  const counted = `${plural(quiet.length, quiet.length < all.length ? "other deck" : "deck")}: ${countsText(quiet.flatMap(({ tapes }) => tapes))}`;
  return [...all.map(({ text, isQuiet }) => !isQuiet && text), counted];
}

function causeSections(report: FreshnessReport, layout: Layout, markup: Markup): Paragraphs {
  const { code, block, margin, section } = markup;
  return sharedCauses(report.causes).map((cause) => {
    const members = new Set(cause.tapes.map(({ deck, key }) => `${deck} ${key}`));
    const following = report.tapes.filter(
      ({ deck, follows }) => follows !== undefined && members.has(`${deck} ${follows}`),
    );
    return section(causeHeading(cause, { ...layout, quote: code }), [
      block(describeDifferences(cause.why, { margin }), "diff"),
      listText("may follow", following, markup),
      cause.accept && `with no key, if the old answers will do: ${code(cause.accept)}`,
    ]);
  });
}

export function freshnessText(report: FreshnessReport, layout: Layout = {}): string {
  const next = nextText(report);
  return joinLines(
    deckSections(report, layout, PLAIN),
    causeSections(report, layout, PLAIN),
    report.warnings.map((warning) => `warning: ${warning}`),
    unprovedText(report, PLAIN),
    uncheckedText(report),
    `coverage: ${coverageText(report)}`,
    next && `\nnext:\n${indent(next)}`,
  );
}

export function freshnessMarkdown(report: FreshnessReport, layout: Layout = {}): string {
  const next = nextText(report);
  return paragraphs([
    `## flowtape: ${report.ok ? "the tapes are in order" : "tapes need attention"}`,
    `${coverageText(report)}.`,
    ...causeSections(report, layout, MARKDOWN),
    ...deckSections(report, layout, MARKDOWN),
    unprovedText(report, MARKDOWN),
    uncheckedText(report),
    report.warnings.length > 0 && `### Warnings\n\n${block(report.warnings.join("\n"), "text")}`,
    next && `### Next\n\n${block(next, "sh")}`,
  ]);
}

export function freshnessAnnotations(report: FreshnessReport): string {
  const causes = sharedCauses(report.causes);
  const isShared = ({ cause }: TapeFreshness) => causes.some(({ id }) => id === cause);
  const tapes = report.tapes.filter((tape) => tape.status !== "fresh" && tape.status !== "unknown" && !isShared(tape));
  const summary = `${countsText(report.tapes)}; ${coverageText(report)}`;
  const notices = [unprovedText(report, PLAIN), uncheckedText(report), summary];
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
