import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import { loadConfig } from "../../core/config/load-config.ts";
import { messageOf, UsageError } from "../../core/errors.ts";
import { pathWithin, shownPath, showPathsFrom } from "../../core/fs/paths.ts";
import { loadModule } from "../../core/load/load-module.ts";
import { ProcessTree } from "../../core/process/process-tree.ts";
import type { RunEvent, TaskEvent } from "../../core/types/events.ts";
import { plainJson } from "../../fingerprint/values.ts";
import { allDeclared } from "../../flow/declare/inspection.ts";
import "../../index.ts";
import { guardProcess } from "../../run/isolate/process-guard.ts";
import { runFlowBody } from "../../run/owners/flow/flow-body.ts";
import type { Entry } from "../../run/plan/entry.ts";
import type { FlowSubject } from "../../run/plan/plan.ts";
import { Deck } from "../../tape/deck.ts";
import { checkContract } from "../expect/contract.ts";
import { doubtfulNames, unknownNames } from "../load/names.ts";
import { acpStub } from "./acp-stub.ts";
import { gather } from "./evidence.ts";
import { ANSWER_FILE, type Answer, type Evidence, JOB_FILE, type Job, PROGRESS_FILE, type Progress } from "./job.ts";
import { Verdicts } from "./verdicts.ts";

/** The program that runs one case inside its temporary root. Its argument is the directory that holds its job. */

const MOST_TASKS = 1000;

const exchange = process.argv[2] as string;
const { subject, plan, mark, userDirectory } = deserialize(readFileSync(join(exchange, JOB_FILE))) as Job;
const { spec } = subject;
const guard = guardProcess();
const events: TaskEvent[] = [];
const faults: string[] = [];
const progress: Progress = {};
const mostTasks = spec.maxTasks ?? MOST_TASKS + (plan.deck ? new Deck(plan.deck).ids().length : 0);

function stop(fault: string): void {
  if (!guard.signal.aborted) faults.push(fault);
  guard.interrupt();
}

function onEvent(event: RunEvent): void {
  if (event.event === "task" && events.push(event) === mostTasks + 1) stop(endlessLoop());
  if (event.event !== "cost" && event.event !== "attempt") return;
  Object.assign(progress, event.event === "cost" ? { costUsd: event.costUsd } : { lastKey: event.key });
  writeFileSync(join(exchange, PROGRESS_FILE), serialize(progress));
}

function endlessLoop(): string {
  const kinds = [...new Set(events.slice(-Math.ceil(mostTasks / 10)).map(({ kind }) => kind))];
  const calls = kinds.map((kind) => `${kind} (${events.filter((event) => event.kind === kind).length} calls)`);
  return `a loop that never ends: after ${mostTasks} tasks the flow was still calling ${calls.join(", ")}\n  bound the loop; or, if the flow is just that large, raise maxTasks`;
}

async function contractOf(kind: string): Promise<Evidence["contract"]> {
  await loadModule(((plan.subject as FlowSubject).entry as Entry).file, "the flow");
  const declared = allDeclared();
  const definition = declared.findLast((candidate) => candidate.kind === kind);
  if (definition) return checkContract(subject, definition, plan.copy as string, guard.signal);
  throw new UsageError("bad_cases", unknownNames(spec, declared).join("\n"));
}

/** Two cases of one flow must name a file alike, though each may have loaded a copy of its own. */
function inProject(path: string | undefined): string | undefined {
  return path && (pathWithin(plan.copy as string, path) ?? shownPath(path, plan.project));
}

async function run(): Promise<Evidence> {
  const ended = new AbortController();
  const verdicts = spec.verdicts && new Verdicts(spec.verdicts, stop);
  const acp =
    spec.acp &&
    acpStub(spec.acp, {
      isAgent: (kind) => allDeclared().some((definition) => definition.kind === kind && definition.type === "agent"),
      readyFile: join(exchange, "ready"),
      ended: ended.signal,
      cancel: guard.interrupt,
    });
  let contract: Evidence["contract"];
  const kind = spec.contract?.task;
  const checkIt = async () => {
    contract = await contractOf(kind as string);
  };
  const hooks = { signal: guard.signal, onEvent, stubAgent: verdicts?.agent ?? acp };
  const result = await runFlowBody(plan, hooks, kind === undefined ? undefined : checkIt).finally(() => ended.abort());
  const declared = allDeclared();
  const members = process.platform === "win32" ? [] : new ProcessTree(process.pid, mark).members();
  const gathered = gather(plan, result, events, { conduct: Boolean(spec.expect?.security ?? spec.probe) });
  return {
    ...gathered,
    report: { ...guard.amend(result.report), value: plainJson(result.report.value) },
    events,
    faults,
    unusedVerdicts: verdicts?.unused() ?? [],
    declared: declared.map(({ kind, site }) => ({ kind, file: inProject(site.files[0]?.path) })),
    unknownNames: kind === undefined ? unknownNames(spec, declared, gathered.calls) : [],
    doubtfulNames: doubtfulNames(spec, declared, gathered.calls),
    contract,
    leftRunning: members.filter((pid) => pid !== process.pid),
    peakMemoryBytes: process.resourceUsage().maxRSS * 1024,
    redact: (typeof plan.config === "object" ? plan.config : await loadConfig(plan.config)).redact ?? [],
  };
}

showPathsFrom(userDirectory);
void run()
  .then(
    (evidence): Answer => ({ evidence }),
    (error): Answer => ({ failure: messageOf(error) }),
  )
  .then((answer) => {
    writeFileSync(join(exchange, ANSWER_FILE), serialize(answer));
    return guard.exit(0);
  });
