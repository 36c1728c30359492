/** A deck against a git revision: which tapes differ, and one tape's two recordings side by side. */
import { structuredPatch } from "diff";
import { FlowtapeError, UsageError } from "../../core/errors.ts";
import { orError, unlessError } from "../../core/fallible.ts";
import { formatCost, plural } from "../../core/text.ts";
import { describeExchange, readExchanges } from "../../http/exchanges.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { finalAttempt, finalStates, instructionsOf, readTranscript, tapeUsage } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import { diffTapes, type TapeDiff } from "../../upkeep/read/diff.ts";
import { keyOf, type Snapshot, snapshotAt } from "../../upkeep/read/snapshot.ts";
import { sameState } from "../../workspace/file-state.ts";
import { commitOf } from "../../workspace/git.ts";
import { notShown } from "../catalog.ts";
import { type Changes, type Comparison, isProblem } from "../model.ts";
import { bodyText } from "./conversation.ts";
import { readTape } from "./decks.ts";
import { asText, asYaml, type Fields, firstLine, orProblem } from "./fields.ts";
import { fileView } from "./files.ts";
import { durationOf, inputsOf } from "./tape.ts";

export class Revisions {
  /** The revision that the page offers first. Undefined outside a repository. */
  readonly first: string | undefined;
  #last: { deck: string; commit: string; snapshot: Snapshot } | undefined;

  constructor(cwd: string, against: string | undefined) {
    this.first = commitOf(cwd, against) === undefined ? undefined : (against ?? "HEAD");
    if (against !== undefined && this.first === undefined) throw unknownRevision(against);
  }

  changes(deck: Deck, against: string): Changes {
    const { commit, snapshot } = this.#at(deck, against);
    const tapes = new Map(deck.ids().map((id) => [id, orError(() => readTape(deck, id))]));
    const diffs = diffTapes(snapshot, { tapes, blobs: deck.blobs });
    return {
      commit: commit.slice(0, 12),
      unchanged: tapes.size - diffs.filter(({ status }) => status !== "removed").length,
      tapes: diffs.map((diff) => ({ id: diff.id, key: diff.key, change: diff.status, summary: summaryOf(diff) })),
    };
  }

  compare(deck: Deck, id: string, against: string, fields: Fields): Comparison {
    const { snapshot } = this.#at(deck, against);
    const read = orError(() => readTape(deck, id));
    const stored = [
      snapshot.tapes.get(id),
      read instanceof FlowtapeError && read.code === "not_shown" ? undefined : read,
    ];
    if (stored.every((tape) => tape === undefined)) throw notShown(`The tape ${id}`);
    const [old, current] = stored.map(unlessError);
    const comparison: Comparison = {
      key: keyOf(id, stored[1] ?? stored[0]),
      before: sideOf(stored[0]),
      after: sideOf(stored[1]),
      sections: [],
      files: [],
      same: [],
    };
    for (const [title, write] of Object.entries(SECTIONS)) {
      const textOf = (tape: Tape | undefined, blobs: BlobSource) => {
        const text = tape && orProblem(() => write(tape, blobs));
        return isProblem(text) ? text.problem : (text ?? "");
      };
      const [before, after] = [textOf(old, snapshot.blobs), textOf(current, deck.blobs)];
      if (before !== after) comparison.sections.push({ title, patch: fields.text(patchOf(before, after)) });
      else if (after !== "") comparison.same.push(title.toLowerCase());
    }
    const [oldFiles, files] = [finalStates(old), finalStates(current)];
    for (const path of new Set([...oldFiles.keys(), ...files.keys()])) {
      const [before = null, after = null] = [oldFiles.get(path), files.get(path)];
      if (oldFiles.has(path) === files.has(path) && sameState(before, after)) comparison.same.push(path);
      else {
        const file = fileView({ path, before, after }, deck.blobs, fields, snapshot.blobs);
        const note = !files.has(path) ? "no longer changed" : after === null ? "now deleted" : file.note;
        comparison.files.push({ ...file, note });
      }
    }
    return comparison;
  }

  #at(deck: Deck, against: string): { commit: string; snapshot: Snapshot } {
    const commit = commitOf(deck.directory, against);
    if (commit === undefined) throw unknownRevision(against);
    if (this.#last?.deck !== deck.directory || this.#last.commit !== commit) {
      this.#last = { deck: deck.directory, commit, snapshot: snapshotAt(deck, commit) };
    }
    return this.#last;
  }
}

function unknownRevision(revision: string): UsageError {
  return new UsageError(
    "bad_revision",
    `${revision} is not a commit of this repository\n  see the commits: git log --oneline`,
  );
}

function summaryOf({ status, problem, asked, outcome, files, toolCalls, exchanges, costUsd }: TapeDiff): string {
  if (status !== "changed") return firstLine(problem ?? "");
  const parts = [
    ...asked.map(({ part, path }) => (part === "definition" ? path : part)),
    ...outcome.map(({ path }) => /^\w*/.exec(path)?.[0]),
    files.length > 0 && plural(files.length, "file"),
    toolCalls.length > 0 && "tool calls",
    exchanges.length > 0 && "exchanges",
    costUsd.before !== costUsd.after && `cost ${formatCost(costUsd.before)} → ${formatCost(costUsd.after)}`,
  ];
  return [...new Set(parts.filter(Boolean))].join(", ");
}

function sideOf(tape: Tape | FlowtapeError | undefined): Comparison["before"] {
  if (tape === undefined || tape instanceof FlowtapeError) return tape && { problem: tape.message };
  const { stop, agent, model } = finalAttempt(tape);
  const { recordedAt, attempts } = tape;
  return {
    recordedAt,
    stop,
    agent,
    model,
    attempts: attempts.length,
    usage: tapeUsage(tape),
    durationMs: durationOf(tape),
  };
}

const dataText = (value: object | undefined) => (Object.keys(value ?? {}).length > 0 ? asYaml(value) : "");
const inAttempts = (tape: Tape, write: (attempt: Attempt) => string[]) => tape.attempts.flatMap(write).join("\n");

/** Each part of a recording as the text that is compared. */
const SECTIONS: Record<string, (tape: Tape, blobs: BlobSource) => string | undefined> = {
  Instructions: instructionsOf,
  Definition: ({ definition: { instructions: _, ...rest }, sourceText }) =>
    dataText({ ...rest, ...(sourceText && { sourceText }) }),
  Params: ({ params: { params } }) => (params === undefined ? undefined : asYaml(params)),
  Inputs: (tape) => dataText(inputsOf(tape)),
  Attempts: (tape) => inAttempts(tape, ({ stop, reason }) => [reason ? `${stop}: ${reason}` : stop]),
  Output: (tape) => (finalAttempt(tape).output === undefined ? undefined : asText(finalAttempt(tape).output)),
  "Logged and saved": (tape) => inAttempts(tape, ({ logs = [], saves = [] }) => [...logs, ...saves].map(asYaml)),
  "Tasks called inside": (tape) =>
    inAttempts(tape, ({ tasks = [] }) =>
      tasks.map((task) => asYaml({ [task.key]: finalAttempt(task).output ?? null })),
    ),
  Transcript: (tape, blobs) =>
    inAttempts(tape, ({ transcript }) =>
      (transcript ? readTranscript(transcript, blobs) : []).flatMap((event) => {
        if (event.type === "tool_call") return `[tool] ${event.name} ${JSON.stringify(event.input ?? null)}`;
        // The first prompt repeats the instructions.
        return event.type === "prompt" && !event.round ? [] : `[${event.type.replace("tool_", "")}] ${event.text}`;
      }),
    ),
  Exchanges: (tape, blobs) =>
    inAttempts(tape, ({ exchanges, agent }) =>
      (exchanges ? readExchanges(exchanges, blobs) : []).flatMap((exchange) => {
        const { method, url, status, request, messages } = describeExchange(exchange);
        const replies = messages.flatMap(({ text, toolCalls }) => [
          text,
          ...toolCalls.map(({ name, input }) => `[tool] ${name} ${JSON.stringify(input)}`),
        ]);
        return [
          `${method} ${url} → ${status ?? "no answer"}`,
          // An agent's requests differ in ids and dates every time, so only their summaries are compared.
          agent === undefined ? bodyText(exchange.request.body) : request.summary,
          ...(messages.length > 0 || !exchange.response ? replies : [bodyText(exchange.response.body)]),
        ].filter(Boolean);
      }),
    ),
};

function patchOf(before: string, after: string): string {
  const ended = (text: string) => (text === "" || text.endsWith("\n") ? text : `${text}\n`);
  // A missing final line end is ignored, unless it is the only difference.
  const [old, current] = ended(before) === ended(after) ? [before, after] : [ended(before), ended(after)];
  const patch = structuredPatch("", "", old, current, undefined, undefined, { context: 8, maxEditLength: 5000 });
  if (patch)
    return patch.hunks.flatMap((hunk) => [`@@ -${hunk.oldStart} +${hunk.newStart} @@`, ...hunk.lines]).join("\n");
  return ["@@ -1 +1 @@", old.trimEnd().replace(/^/gm, "-"), current.trimEnd().replace(/^/gm, "+")].join("\n");
}
