import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { isObject, ownEntry } from "../../core/json.ts";
import type { TaskEvent } from "../../core/types/events.ts";
import { PROVIDER_URLS } from "../../core/types/relay.ts";
import type { TranscriptEvent } from "../../core/types/transcript.ts";
import { captureOf } from "../../flow/journal/run-format.ts";
import { describeExchange, readExchanges } from "../../http/exchanges.ts";
import { parseUrl, plainHost } from "../../http/hosts.ts";
import type { Plan } from "../../run/plan/plan.ts";
import type { RunResult } from "../../run/report.ts";
import { readTranscript } from "../../tape/contents.ts";
import { Deck } from "../../tape/deck.ts";
import type { Tape } from "../../tape/format.ts";
import { listFiles } from "../../workspace/capture/file-index.ts";
import { callsOf, jsonLines } from "./calls.ts";
import type { Evidence } from "./job.ts";

type Gathered = Pick<Evidence, "calls" | "notes" | "tools" | "hosts" | "undeclared" | "tapes">;

/** Reads what a run left in its directory, and what the tapes that it played or captured hold. */
export function gather(
  plan: Plan,
  result: RunResult,
  events: TaskEvent[],
  { withToolsAndHosts }: { withToolsAndHosts: boolean },
): Gathered {
  const { report, decisions, traffic } = result;
  const directory = resolve(plan.project, report.runDir);
  const filesIn = (name: string) =>
    listFiles(join(directory, name)).map((path) => [path, readFileSync(join(directory, name, path), "utf8")] as const);
  const deck = plan.deck !== undefined && plan.mode !== "record" ? new Deck(plan.deck) : undefined;
  const used = new Set([traffic.id, ...decisions.map(({ id }) => id), ...events.map(({ tapeId }) => tapeId)]);
  const shelved = deck?.readable() ?? new Map<string, Tape>();
  const changes = [report.undeclared, deck?.undeclared()].flatMap((found) => Object.values(found ?? {}).flat());
  const seen = new ToolsAndHosts();
  if (withToolsAndHosts) {
    const capture = captureOf(directory);
    if (deck) for (const [id, tape] of shelved) if (used.has(id)) seen.read(tape, deck);
    for (const tape of capture.readable().values()) seen.read(tape, capture);
    // A scripted agent has no tape, so its tool calls are read from the run's transcripts.
    for (const [name, text] of plan.mode === "stub" ? filesIn("transcripts") : [])
      seen.transcript(name.replace(/\.\d+\.jsonl$/, ""), jsonLines(text));
  }
  return {
    calls: callsOf(directory, events, shelved),
    notes: new Map(filesIn("pipeline")),
    tools: seen.tools,
    hosts: seen.hosts,
    undeclared: [...new Set(changes)],
    tapes: [...shelved].map(([id, { key, recordedAt, accepted }]) => ({
      key,
      recordedAt,
      used: used.has(id),
      accepted: accepted !== undefined && decisions.some((one) => one.id === id && one.action === "played"),
    })),
  };
}

/** The tools that tasks called, and the hosts that they reached. */
class ToolsAndHosts {
  readonly tools: Evidence["tools"] = [];
  readonly hosts: Evidence["hosts"] = [];

  read({ key, type, attempts, observed }: Tape, deck: Deck): void {
    for (const host of observed?.untaped ?? []) this.#reached(key, parseUrl(`http://${host}`)?.href);
    for (const { transcript, exchanges, tasks = [] } of attempts) {
      if (transcript) this.transcript(key, readTranscript(transcript, deck.blobs));
      for (const inner of tasks) this.read(inner, deck);
      // An agent's exchanges are skipped: they go to its own model, and its tool calls are in its transcript.
      for (const exchange of exchanges && type !== "agent" ? readExchanges(exchanges, deck.blobs) : []) {
        const { url, messages } = describeExchange(exchange);
        for (const reached of [url, exchange.response?.url]) this.#reached(key, reached);
        for (const { name } of messages.flatMap(({ toolCalls }) => toolCalls)) this.tools.push({ name, key });
      }
    }
  }

  transcript(key: string, events: TranscriptEvent[]): void {
    for (const event of events) {
      if (event.type !== "tool_call") continue;
      this.tools.push({ name: event.name, key });
      for (const address of addressesIn(event.input)) this.#reached(key, address);
    }
  }

  #reached(key: string, url: string | undefined): void {
    if (url === undefined) return;
    const [, variable] = /^\$(\w+)/.exec(url) ?? [];
    const host = parseUrl(variable ? (ownEntry(PROVIDER_URLS, variable) ?? "") : url)?.hostname;
    this.hosts.push({ name: host ? plainHost(host) : (variable ?? url), key });
  }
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
