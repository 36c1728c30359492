import type { Command } from "commander";
import { clip, formatCost, formatDuration, indent, joinLines, plural } from "../../src/core/text.ts";
import { transcriptTurns, turnText } from "../../src/upkeep/read/conversation.ts";
import { type AttemptDetails, originOf, type TapeDetails } from "../../src/upkeep/read/details.ts";
import { type ShownDeck, type ShowReport, show } from "../../src/upkeep/read/show.ts";
import { repeated } from "../flags.ts";
import { wantsJson } from "../print/output.ts";
import { respond } from "../print/respond.ts";

export function define(command: Command): void {
  command
    .argument("[path]", "a tape's file, a deck, a directory of decks, or a run directory (default: tapes)")
    .option("--key <key>", "print this tape whole; repeats", repeated)
    .option("--all", "print every tape whole")
    .action((path, { all, key }) =>
      respond(
        () => show(path, { key }),
        (report) => describe(report, all || key),
      ),
    );
}

function describe({ decks }: ShowReport, wantsWhole: boolean): string {
  const problems = decks.flatMap(({ corrupt }) => corrupt.map(({ problem }) => problem));
  const tapes = decks.flatMap((deck) => deck.tapes);
  if (wantsJson()) return problems.join("\n\n");
  if (wantsWhole || tapes.length === 1) return [...tapes.map(tapeText), ...problems].join("\n\n");
  return [...decks.map(deckText), ...problems, "for one tape in full, add --key KEY"].join("\n\n");
}

/** Decks and tapes as `flowtape show` prints them. */

const pretty = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const oneLine = (text: string) => clip(text.replace(/\s+/g, " ").trim(), 200);

function section(title: string, body: string | undefined): string | undefined {
  return body && `${title}:\n${indent(body.trimEnd())}`;
}

function deckText({ deck, run, complete, tapes }: ShownDeck): string {
  const heading = `${deck}: ${plural(tapes.length, "tape")}${complete === false ? " (its recording did not end)" : ""}`;
  const width = Math.min(40, Math.max(0, ...tapes.slice(0, 1000).map(({ key }) => key.length)));
  const rows = tapes.map(({ key, scope, attempts, costUsd, recordedAt, imported, blindSpots }) => {
    const last = attempts.at(-1) as AttemptDetails;
    const files = attempts.flatMap((attempt) => attempt.files.map(({ path }) => path));
    const exchanges = attempts.flatMap((attempt) => attempt.exchanges);
    const facts = [
      last.stop,
      plural(attempts.length, "attempt"),
      `cost ${formatCost(costUsd)}`,
      recordedAt.slice(0, 10),
      imported && "imported",
      scope && `in ${scope}`,
    ];
    const result = last.reason ?? JSON.stringify(last.output);
    const listed = last.agent ? [] : exchanges.slice(0, 5);
    const notes = joinLines(
      result && oneLine(result),
      files.length > 0 && oneLine(`files: ${[...new Set(files)].join(", ")}`),
      blindSpots.length > 0 && oneLine(`blind spots: ${blindSpots.join("; ")}`),
      listed.map((exchange) => `${exchangeHeading(exchange)}: ${oneLine(replyText(exchange))}`),
      exchanges.length > listed.length && plural(exchanges.length, "exchange"),
    );
    return [`  ${key.padEnd(width)}  ${facts.filter(Boolean).join(", ")}`, indent(notes, "    ")];
  });
  return joinLines(
    heading,
    run?.entry && `  run: ${run.entry} with ${oneLine(JSON.stringify(run.kwargs ?? {}))}`,
    rows,
  );
}

function tapeText(tape: TapeDetails & { inside?: string }): string {
  const { key, type, recordedAt, attempts, inside } = tape;
  const lines = joinLines(
    `${type} tape, recorded ${recordedAt}, cost ${formatCost(tape.costUsd)}`,
    originOf(tape).map(([label, value]) => `${label.toLowerCase()}: ${value}`),
    section("instructions", tape.instructions),
    section("params", pretty(tape.params)),
    section("inputs", tape.inputs.join("\n")),
    section("seen to use", tape.dependencies?.join("\n")),
    section("blind spots", tape.blindSpots.join("\n")),
    attempts.map((attempt, index) => attemptText(attempt, index + 1)),
  );
  return `${key}${inside ? `, inside ${inside}` : ""}\n${indent(lines)}`;
}

function attemptText(attempt: AttemptDetails, number: number): string {
  const { stop, agent, model, durationMs, usage, output, hops = [], corrections = [], logs = [], saves = [] } = attempt;
  const tokens =
    usage?.outputTokens !== undefined && `${usage.inputTokens ?? "–"} tokens in, ${usage.outputTokens} out`;
  const facts = [
    stop,
    agent,
    model,
    durationMs !== undefined && formatDuration(durationMs),
    tokens,
    usage?.costUsd !== undefined && formatCost(usage.costUsd),
  ];
  const lines = joinLines(
    section("reason", attempt.reason),
    hops.map(
      (hop) => `failed over from ${[hop.agent, hop.model].filter(Boolean).join(" ")}: ${hop.reason ?? "rate limited"}`,
    ),
    corrections.map((problems, round) => section(`correction ${round + 1}`, problems.join("\n"))),
    section("output", pretty(output)),
    attempt.files.map(({ path, change, diff }) => section(`${change} ${path}`, diff)),
    section("changed, but not on the tape", attempt.unkept.join("\n")),
    section("git", attempt.git.join("\n")),
    logs.map(({ name, row }) => `log ${name}: ${JSON.stringify(row)}`),
    saves.map(({ name, value }) => section(`save ${name}`, pretty(value))),
    section("transcript", transcriptTurns(attempt.transcript).map(turnText).join("\n")),
    attempt.exchanges.map((exchange) => [
      exchangeHeading(exchange),
      indent(`request: ${exchange.request.summary}\n${replyText(exchange)}`),
    ]),
    section("tasks inside it", attempt.tasks.map(tapeText).join("\n")),
  );
  return joinLines(`attempt ${number}: ${facts.filter(Boolean).join(", ")}`, indent(lines));
}

type ShownExchange = AttemptDetails["exchanges"][number];

function exchangeHeading({ method, url, status, streamed, ended }: ShownExchange): string {
  return `${method} ${url} → ${status ?? "no response"}${streamed ? ", streamed" : ""}${ended === "whole" ? "" : `, cut (${ended})`}`;
}

function replyText({ messages, body, error }: ShownExchange): string {
  const parts = messages.flatMap(({ text, toolCalls }) => [
    text,
    ...toolCalls.map(({ name, input }) => `tool call: ${name} ${JSON.stringify(input)}`),
  ]);
  return parts.filter(Boolean).join("\n") || (body ?? error ?? "");
}
