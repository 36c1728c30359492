/** The reports of `freshness`, `faults` and `test`, as the page shows them. */

import { refusedChanges, type SuiteReport } from "../../cases/report/report.ts";
import { sharedCauses } from "../../core/diff/causes.ts";
import type { Change } from "../../core/diff/diff.ts";
import { renderDifference } from "../../core/diff/diff-text.ts";
import { groupBy } from "../../core/lists.ts";
import { joinLines } from "../../core/text.ts";
import { type FaultsReport, findingsOf, placeOf } from "../../upkeep/faults/report.ts";
import type { CauseFreshness, FreshnessReport, TapeFreshness } from "../../upkeep/survey/freshness.ts";
import type { Catalog } from "../catalog.ts";
import { field, remark } from "./text.ts";

export type Reason = ReturnType<typeof reasonOf>;

/** A patch, or only a title where the tape holds a hash. */
function reasonOf(difference: Change) {
  const { title, removed, added } = renderDifference(difference);
  const patch = joinLines(removed?.replace(/^/gm, "-"), added?.replace(/^/gm, "+"));
  return { title, patch: patch ? field(patch) : undefined };
}

export function freshnessView(report: FreshnessReport, catalog: Catalog) {
  const byDeck = groupBy(report.tapes, ({ deck }) => deck);
  return {
    commands: report.commands,
    causes: sharedCauses(report.causes).map((cause) => causeView(cause, report, catalog)),
    decks: report.decks.map(({ deck, problem }) => ({
      deck: catalog.nameOf(deck),
      note: problem,
      tapes: (byDeck.get(deck) ?? []).map(standingView),
    })),
  };
}

export type CauseView = ReturnType<typeof causeView>;

function causeView({ id, why, accept }: CauseFreshness, report: FreshnessReport, catalog: Catalog) {
  const members = report.tapes.filter(({ cause }) => cause === id);
  const tapes = members.map(({ deck, id, key }) => ({ deck: catalog.nameOf(deck), id, key }));
  return { id, why: why.map(reasonOf), tapes, accept };
}

export type StandingView = ReturnType<typeof standingView>;

function standingView({ id, key, status, why, cause, follows, command, problem }: TapeFreshness) {
  return {
    ...{ id, key, status, cause, follows, command },
    why: why.length > 0 ? why.map(reasonOf) : undefined,
    note: problem,
  };
}

export function sweepView({ trials, problems, skipped }: FaultsReport) {
  const findings = new Set(findingsOf(trials).flat());
  const untried = skipped.map(({ deck, key, reason }) => `Not tried: ${key ?? deck}: ${reason}`);
  return {
    problems: [...problems, ...untried],
    trials: trials.map((trial) => ({
      ...trial,
      place: placeOf(trial),
      outcome: trial.allowed ? "allowed" : trial.outcome,
      isFinding: findings.has(trial),
      why: trial.why.map(reasonOf),
      problem: remark(trial.problem),
    })),
  };
}

export function suiteView(report: SuiteReport, catalog: Catalog) {
  const { ok, profile, durationMs, costUsd, counts, guard, stress, unreached, interrupted } = report;
  return {
    ...{ ok, profile, durationMs, costUsd, counts },
    failures: [interrupted && "The suite was interrupted.", ...refusedChanges(guard), ...(stress?.failures ?? [])],
    remarks: unreached.map(({ flow, kinds }) => `No case of ${flow} reached: ${kinds.join(", ")}`),
    cases: report.cases.map((one) => {
      const run = one.runDir === null ? "" : catalog.nameOf(one.runDir);
      return {
        name: one.name,
        place: `${one.file}:${one.line}`,
        status: one.status,
        failures: one.failures.map(field),
        remarks: [one.skipReason ?? [], one.advice, one.warnings].flat(),
        ran: one.ran,
        durationMs: one.isolation?.runMs,
        run: catalog.runs.has(run) ? run : undefined,
      };
    }),
  };
}
