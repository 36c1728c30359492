import { mapStrings } from "../../core/json.ts";
import { groupBy, total } from "../../core/lists.ts";
import { sumUsage } from "../../core/types/task-result.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { finalAttempt, tapeUsage } from "../../tape/contents.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import { attemptFacts, dependenciesOf, originOf, tapeFacts } from "../../upkeep/read/details.ts";
import { fileDiff } from "../../upkeep/read/file-diff.ts";
import { exchangesOf, transcriptOf } from "../../upkeep/read/snapshot.ts";
import { asYaml } from "../../upkeep/read/value-text.ts";
import { isLoaded, isProblem } from "../protocol.ts";
import { exchangeViews, transcriptSteps } from "./conversation.ts";
import { fileView } from "./files.ts";
import { field, orProblem, valueView, yamlField } from "./text.ts";

export type TapeSummary = ReturnType<typeof tapeSummary>;

/** What a list, a comparison and the top of its own page all say of a tape. */
export function tapeSummary(tape: Tape) {
  const { key, scope, recordedAt, attempts } = tape;
  const { stop, agent, model } = finalAttempt(tape);
  const durationMs = total(attempts.map((attempt) => attempt.durationMs));
  return {
    key,
    scope,
    recordedAt,
    stop,
    agent,
    model,
    attemptCount: attempts.length,
    usage: tapeUsage(tape),
    durationMs,
  };
}

export interface TapeView extends TapeSummary, Omit<ReturnType<typeof askedView>, keyof TapeSummary> {
  attempts: AttemptView[];
}

export interface AttemptView extends ReturnType<typeof attemptView> {
  tasks: TapeView[];
}

/** It has the facts that `show` prints. Unlike `show`, it puts a problem in the place of a part that cannot be read. */
export function tapeView(tape: Tape, blobs: BlobSource): TapeView {
  const attempts = tape.attempts.map((attempt) => ({
    ...attemptView(attempt, blobs),
    tasks: (attempt.tasks ?? []).map((nested) => tapeView(nested, blobs)),
  }));
  const turns = attempts.flatMap(({ exchanges }) => (isProblem(exchanges) ? [] : exchanges));
  // Nothing metered a tape that was imported.
  const usage = tapeUsage(tape) ?? sumUsage(turns.map((turn) => turn.usage));
  return { ...askedView(tape, blobs), ...tapeSummary(tape), usage, attempts };
}

function askedView(tape: Tape, blobs: BlobSource) {
  const facts = tapeFacts(tape);
  const { instructions: _, ...definition } = tape.definition;
  const { observed, inputs, sourceText = {} } = tape;
  const files = mapStrings(inputs.files, (text, path) => (path === undefined ? text : text.slice(0, 12)));
  return {
    ...facts,
    instructions: facts.instructions && field(facts.instructions),
    params: yamlField(facts.params),
    inputs: yamlField(files ? { ...inputs, files } : inputs),
    definition: yamlField(definition),
    dependencies: observed && orProblem(() => dependenciesOf(observed, blobs)),
    sources: Object.entries(sourceText).map(([name, lines]) => ({ name, text: field(lines.join("\n")) })),
    lineage: Object.fromEntries(originOf(facts)),
  };
}

function attemptView(attempt: Attempt, blobs: BlobSource) {
  const { reason, output, message, failedChecks, untaped, files = [], logs = [], saves = [] } = attempt;
  const transcript = orProblem(() => transcriptSteps(transcriptOf(attempt, blobs)));
  const isRepeat = message === output || (isLoaded(transcript) && transcript.some(({ text }) => text === message));
  const rowsByLog = [...groupBy(logs, ({ name }) => name)];
  return {
    ...attemptFacts(attempt),
    ...{ failedChecks, untaped, transcript },
    reason: reason && field(reason),
    output: valueView(output),
    message: isRepeat || !message ? undefined : field(message),
    files: files.map((change) => fileView(fileDiff(change, blobs))),
    logs: rowsByLog.map(([name, rows]) => ({ name, text: field(asYaml(rows.map(({ row }) => row))) })),
    saves: saves.map(({ name, value }) => ({ name, text: field(asYaml(value ?? null)) })),
    exchanges: orProblem(() => exchangeViews(exchangesOf(attempt, blobs))),
  };
}
