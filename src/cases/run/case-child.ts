import { rmSync } from "node:fs";
import { pathWithin, shownPath } from "../../core/fs/paths.ts";
import type { RunEvent, TaskEvent } from "../../core/types/events.ts";
import { plainJson } from "../../fingerprint/values.ts";
import { allDeclared } from "../../flow/declare/inspection.ts";
import { serveParent } from "../../run/isolate/child.ts";
import type { ProcessGuard } from "../../run/isolate/process-guard.ts";
import { runFlowBody } from "../../run/owners/flow/flow-body.ts";
import type { Plan } from "../../run/plan/plan.ts";
import { configOf } from "../../run/run.ts";
import { Deck } from "../../tape/deck.ts";
import { type ContractResult, checkContract } from "../expect/contract.ts";
import type { Case } from "../load/cases.ts";
import { doubtfulNames, unknownNames } from "../load/names.ts";
import type { StressSample } from "../report/report.ts";
import { gather } from "./evidence.ts";
import { acpStub, verdictStub } from "./scripted.ts";
import { childrenOf, soak } from "./soak.ts";

/** The program that runs one case inside its temporary root, and answers with the evidence. */

const MOST_TASKS = 1000;

/** What the runner sends to a case's process. */
export interface Job {
  subject: Case;
  plan: Plan;
  /** A unique value in the environment of every process that the case starts, by which they are found. */
  mark: string;
  /** The scripted ACP child creates this file when it is waiting to be cancelled. */
  readyFile: string;
  /** Under `--stress`: how long to repeat the flow in this process, to watch for leaks. */
  soakMs?: number;
}

/** Sent as the case runs, so that it is known even if the process dies before it answers. */
export interface Progress {
  costUsd?: number;
  lastKey?: string;
}

/** Everything that a case's process saw of its run, for the runner to judge. `samples` are what `soakMs` asked for. */
export type Evidence = Awaited<ReturnType<typeof runOnce>> & { samples?: StressSample[] };

async function runOnce(job: Job, guard: ProcessGuard, sendUpdate: (update: Progress) => void) {
  const { subject, plan, readyFile } = job;
  const { spec } = subject;
  const events: TaskEvent[] = [];
  // Faults that no expectation can excuse, such as a loop that never ends.
  const faults: string[] = [];
  const mostTasks = spec.maxTasks ?? MOST_TASKS + (plan.deck ? new Deck(plan.deck).ids().length : 0);
  const stop = (fault: string) => {
    if (!guard.signal.aborted) faults.push(fault);
    guard.interrupt();
  };
  const onEvent = (event: RunEvent) => {
    if (event.event === "task" && events.push(event) === mostTasks + 1) stop(endlessLoop(events, mostTasks));
    if (event.event === "cost") sendUpdate({ costUsd: event.costUsd });
    if (event.event === "attempt") sendUpdate({ lastKey: event.key });
  };

  const ended = new AbortController();
  const verdicts = spec.verdicts && verdictStub(spec.verdicts, stop);
  const acp = spec.acp && acpStub(spec.acp, readyFile, ended.signal, guard.interrupt);
  let contract: ContractResult | undefined;
  const runContract = async () => {
    contract = await checkContract(subject, plan.copy as string, guard.signal);
  };
  const hooks = { signal: guard.signal, onEvent, stubAgent: verdicts?.agent ?? acp };
  const result = await runFlowBody(plan, hooks, spec.contract && runContract).finally(() => ended.abort());
  const declared = allDeclared();
  const gathered = gather(plan, result, events, spec);
  return {
    ...gathered,
    report: { ...guard.amend(result.report), value: plainJson(result.report.value) },
    earlierCalls: result.earlierCalls,
    codedWarnings: result.codedWarnings,
    // Every task's event, nested tasks included, in finishing order.
    events,
    faults,
    unusedVerdicts: verdicts?.unused() ?? [],
    declared: declared.map(({ kind, site }) => ({ kind, file: inProject(plan, site.files[0]?.path) })),
    unknownNames: spec.contract ? [] : unknownNames(spec, declared, gathered.calls),
    doubtfulNames: doubtfulNames(spec, declared, gathered.calls),
    contract,
    leftRunning: childrenOf(job) ?? [],
    peakMemoryBytes: process.resourceUsage().maxRSS * 1024,
    redact: (await configOf(plan)).redact ?? [],
  };
}

serveParent<Job, Progress, Evidence>(async (job, guard, sendUpdate) => {
  if (job.soakMs === undefined) return runOnce(job, guard, sendUpdate);
  let last: Evidence | undefined;
  const again = async () => {
    rmSync(job.readyFile, { force: true });
    last = await runOnce(job, guard, sendUpdate);
  };
  const samples = await soak(job, again, guard.signal);
  return { ...(last as Evidence), samples };
});

function endlessLoop(events: TaskEvent[], mostTasks: number): string {
  const kinds = [...new Set(events.slice(-Math.ceil(mostTasks / 10)).map(({ kind }) => kind))];
  const calls = kinds.map((kind) => `${kind} (${events.filter((event) => event.kind === kind).length} calls)`);
  return `a loop that never ends: after ${mostTasks} tasks the flow was still calling ${calls.join(", ")}\n  bound the loop; or, if the flow is just that large, raise maxTasks`;
}

/** The path relative to the project, so that cases name a file alike although each loaded it from its own copy. */
function inProject(plan: Plan, path: string | undefined): string | undefined {
  return path && (pathWithin(plan.copy as string, path) ?? shownPath(path, plan.project));
}
