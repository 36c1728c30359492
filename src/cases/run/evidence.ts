/** Reads what a run left in its directory, and what the tapes that it played or captured hold. */

import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { FlowtapeError } from "../../core/errors.ts";
import { isObject, type Json, ownEntry } from "../../core/json.ts";
import { groupBy } from "../../core/lists.ts";
import type { TaskEvent } from "../../core/types/events.ts";
import { PROVIDER_URLS } from "../../core/types/relay.ts";
import { isOk } from "../../core/types/task-result.ts";
import type { TranscriptEvent } from "../../core/types/transcript.ts";
import { decodeValue, plainJson } from "../../fingerprint/values.ts";
import { captureOf } from "../../flow/journal/run-format.ts";
import { describeExchange } from "../../http/exchanges.ts";
import { parseUrl, plainHost } from "../../http/hosts.ts";
import type { Plan } from "../../run/plan/plan.ts";
import type { RunResult } from "../../run/report.ts";
import { withInner } from "../../tape/contents.ts";
import { Deck } from "../../tape/deck.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import { exchangesOf, transcriptOf } from "../../upkeep/read/snapshot.ts";
import { listFiles } from "../../workspace/capture/file-index.ts";
import type { CaseSpec } from "../load/case-schema.ts";

export interface Call
  extends Pick<TaskEvent, "kind" | "unit" | "key" | "fork" | "parent" | "stop" | "reason" | "attempts"> {
  /** Absent for a task that failed. */
  output?: Json;
}

export function gather(plan: Plan, { report, decisions, traffic }: RunResult, events: TaskEvent[], spec: CaseSpec) {
  const directory = resolve(plan.project, report.runDir);
  const filesIn = (name: string) =>
    listFiles(join(directory, name)).map((path) => [path, readFileSync(join(directory, name, path), "utf8")] as const);
  const deck = plan.deck !== undefined && plan.mode !== "record" ? new Deck(plan.deck) : undefined;
  const used = new Set([traffic.id, ...decisions.map(({ id }) => id), ...events.map(({ tapeId }) => tapeId)]);
  const shelved = deck?.readable() ?? new Map<string, Tape>();
  const changes = [report.undeclared, deck?.undeclared()].flatMap((found) => Object.values(found ?? {}).flat());

  const uses: Use[][] = [];
  if (spec.expect?.security ?? spec.probe) {
    const capture = captureOf(directory);
    if (deck) for (const [id, tape] of shelved) if (used.has(id)) uses.push(usesOnTape(tape, deck));
    for (const tape of capture.readable().values()) uses.push(usesOnTape(tape, capture));
    // A scripted agent has no tape, so its tool calls are read from the run's transcripts.
    for (const [name, text] of plan.mode === "stub" ? filesIn("transcripts") : [])
      uses.push(usesInTranscript(name.replace(/\.\d+\.jsonl$/, ""), jsonLines(text)));
  }
  return {
    calls: callsOf(directory, events, shelved),
    /** What tasks gave to `log` and `save`, by file. */
    notes: new Map(filesIn("pipeline")),
    tools: uses.flat().filter(({ type }) => type === "tool"),
    hosts: uses.flat().filter(({ type }) => type === "host"),
    undeclared: [...new Set(changes)],
    tapes: [...shelved].map(([id, { key, recordedAt, accepted }]) => ({
      key,
      recordedAt,
      used: used.has(id),
      accepted: accepted !== undefined && decisions.some((one) => one.id === id && one.action === "played"),
    })),
  };
}

/** A tool that the task `key` called, or a host that it reached. */
export interface Use {
  type: "tool" | "host";
  name: string;
  key: string;
}

function usesOnTape(outermost: Tape, { blobs }: Deck): Use[] {
  return withInner(outermost).flatMap(({ key, type, attempts, observed }) => {
    // An agent's exchanges are skipped: they go to its own model, and its tool calls are in its transcript.
    const exchanges = type === "agent" ? [] : attempts.flatMap((attempt) => exchangesOf(attempt, blobs));
    const described = exchanges.map(describeExchange);
    const urls = [
      ...(observed?.untaped ?? []).map((host) => parseUrl(`http://${host}`)?.href),
      ...described.map(({ url }) => url),
      ...exchanges.map(({ response }) => response?.url),
    ];
    const toolCalls = described.flatMap(({ messages }) => messages).flatMap((message) => message.toolCalls);
    const events = attempts.flatMap((attempt) => transcriptOf(attempt, blobs));
    return [
      ...usesInTranscript(key, events),
      ...urls.flatMap((url) => (url === undefined ? [] : visit(key, url))),
      ...toolCalls.map(({ name }): Use => ({ type: "tool", name, key })),
    ];
  });
}

function usesInTranscript(key: string, events: TranscriptEvent[]): Use[] {
  const calls = events.filter((event) => event.type === "tool_call");
  return calls.flatMap(({ name, input }) => [
    { type: "tool", name, key },
    ...addressesIn(input).map((url) => visit(key, url)),
  ]);
}

function visit(key: string, url: string): Use {
  const [, variable] = /^\$(\w+)/.exec(url) ?? [];
  const host = parseUrl(variable ? (ownEntry(PROVIDER_URLS, variable) ?? "") : url)?.hostname;
  return { type: "host", name: host ? plainHost(host) : (variable ?? url), key };
}

const ADDRESS_ARGUMENT = /(url|uri)s?$|^(href|endpoint|command|cmd)s?$/i;

/**
 * The URLs in a tool call's arguments, but only in those that name an address or a command. A URL in a file's content
 * is not a visit.
 */
export function addressesIn(input: unknown, counts = !isObject(input)): string[] {
  if (Array.isArray(input)) return input.flatMap((item) => addressesIn(item, counts));
  if (isObject(input))
    return Object.entries(input).flatMap(([name, value]) => addressesIn(value, ADDRESS_ARGUMENT.test(name)));
  if (typeof input !== "string" || !counts) return [];
  const found = input.matchAll(
    /\b((?:https?|wss?|ftp):\/\/)(?:[^\s"'`/\\?#]*@)?(\[[\da-f:.]+\]|[^\s"'`<>\\;|&(),[\]/?#:]+)/gi,
  );
  return [...found].map(([, scheme, host]) => `${scheme}${host}`);
}

/**
 * Every task of a run, with its output. A played task calls nothing, so those inside it are read from its tape: a case
 * must see the same tasks in a replay as it saw live.
 */
function callsOf(directory: string, events: TaskEvent[], tapes: Map<string, Tape>): Call[] {
  const outputs = outputsIn(directory);
  const inside = new Set(events.map(identity));
  return events.flatMap(({ kind, unit, key, fork, parent, stop, reason, attempts, source, tapeId }): Call[] => {
    const tape = source === "played" && parent === undefined ? tapes.get(tapeId ?? "") : undefined;
    // A task that a validator calls really runs again in a replay, so it must not be counted from the tape as well.
    const recorded = recordedIn(tape?.attempts.slice(0, attempts) ?? [], key).filter(
      (call) => !inside.has(identity(call)),
    );
    const call = { kind, unit, key, fork, parent, stop, reason, attempts };
    if (!isOk(stop)) return [...recorded, call];
    const row = outputs.get(identity(call))?.shift();
    if (row) return [...recorded, { ...call, output: plainJson(decodeValue(row.output)) }];
    throw new FlowtapeError("not_a_run", `the run directory has lost the output of ${key}`, "run the case again");
  });
}

function recordedIn(attempts: Attempt[], parent: string): Call[] {
  return attempts
    .flatMap(({ tasks = [] }) => tasks)
    .flatMap(({ kind, unit, key, fork, attempts: own }) => {
      const { stop, reason = null, output } = own.at(-1) as Attempt;
      const call = { kind, unit, key, fork, parent, stop, reason, attempts: own.length };
      return [...recordedIn(own, key), isOk(stop) ? { ...call, output: plainJson(decodeValue(output)) } : call];
    });
}

/**
 * Each key's outputs in finishing order. A key can have several, because each attempt numbers its nested tasks afresh.
 */
function outputsIn(directory: string): Map<string, Call[]> {
  const files = ["outputs.jsonl", "inner-outputs.jsonl"].map((name) => join(directory, name)).filter(existsSync);
  const rows = files.flatMap((file) => jsonLines<Call>(readFileSync(file, "utf8")));
  return groupBy(rows, identity);
}

function identity({ key, parent }: { key: string; parent?: string }): string {
  return JSON.stringify([key, parent]);
}

function jsonLines<Row>(text: string): Row[] {
  return text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}
