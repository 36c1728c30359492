/** A mark stands in for a secret that no tape holds. A replay can go on with it, but live work must never get it. */

import type { RunContext } from "../../context/run-context.ts";
import type { TaskCall } from "../../context/task-backend.ts";
import { shownPath } from "../../core/fs/paths.ts";
import type { Json } from "../../core/json.ts";
import { flag, shellCommand } from "../../core/process/shell.ts";
import { variableOf } from "../../core/redact/marks.ts";
import type { MarkSource, PlayedMark } from "../../core/redact/played-marks.ts";
import { clip } from "../../core/text.ts";
import { textsWithMarks } from "../../fingerprint/codec.ts";
import { otherForms } from "../../fingerprint/compute.ts";
import { plainJson } from "../../fingerprint/values.ts";
import type { Attempt } from "../../tape/format.ts";

/** Notes the marks that playing an attempt gives to the flow. In its output, today's secrets are put back first. */
export function notePlayedMarks(run: RunContext, { output, error, reason }: Attempt, source: MarkSource): void {
  const { texts, bytes } = textsWithMarks(output);
  const failure = textsWithMarks([error ?? null, reason ?? null] as Json);
  note(run, [...texts.map(run.codec.restore), ...bytes, ...failure.texts, ...failure.bytes], source);
}

/** Kwargs hold marks where they come from a deck, or were copied from a message. */
export function noteKwargMarks(run: RunContext, kwargs: unknown): void {
  note(run, textsWithMarks(plainJson(kwargs)).texts, { type: "kwargs" });
}

function note({ budget, codec }: RunContext, texts: string[], source: MarkSource): void {
  for (const text of texts) budget.playedMarks.add(codec.redactor.marksIn(text), source);
}

/** The played marks in a call's params and instructions. */
export function playedMarksOf({ budget }: RunContext, { fingerprint }: TaskCall): PlayedMark[] {
  if (budget.playedMarks.isEmpty || typeof fingerprint === "string") return [];
  const { definition, params } = otherForms.get(fingerprint)?.unredacted() ?? {};
  const { texts, bytes } = textsWithMarks([definition?.instructions ?? null, params ?? null]);
  return budget.playedMarks.foundIn([...texts, ...bytes].join("\n"));
}

/** The ids of the tapes from which those marks came. Undefined if there is none. */
export function tapesThatMarked(run: RunContext, call: TaskCall): string[] | undefined {
  const sources = playedMarksOf(run, call).flatMap((found) => found.sources);
  const ids = sources.flatMap((source) => (source.type === "task" ? source.tapeId : []));
  return ids.length > 0 ? ids : undefined;
}

/** Says why live work was stopped, and how to give it the real values. `tapeKey` is the key of that work's tape. */
export function explainPlayedMarks(run: RunContext, found: readonly PlayedMark[], tapeKey: string | undefined): string {
  const { mark, sources } = found[0] as PlayedMark;
  const problem = `it was given ${clip(mark, 60)} in place of a secret, from ${originOf(sources[0] as MarkSource)}`;
  return `${problem}\n  ${remedyFor(run, found, tapeKey)}`;
}

function originOf(source: MarkSource): string {
  if (source.type === "kwargs") return "the flow's kwargs";
  return source.type === "task" ? `the tape of ${source.key}` : `a recorded answer to ${source.owner}`;
}

function remedyFor({ deck, remedies }: RunContext, found: readonly PlayedMark[], tapeKey: string | undefined): string {
  const sources = found.flatMap((one) => one.sources);
  const [variable] = found.flatMap(({ mark }) => (/^\[REDACTED:\w+\]$/.test(mark) && variableOf(mark)) || []);
  if (variable !== undefined && !process.env[variable]) return `set ${variable}, and run it again`;
  if (sources.some(({ type }) => type === "kwargs"))
    return `give the kwargs again, with the secret: ${(remedies.withKwargs ?? remedies.inside)()}`;
  const makers = sources.flatMap((source) => (source.type === "task" ? source.key : []));
  // Where flowtape can repeat the run, it can also name single tapes of it.
  if (deck && makers.length === sources.length && remedies.prove?.() !== undefined) {
    const keys = new Set(tapeKey === undefined ? makers : [...makers, tapeKey]);
    const flags = [...keys].flatMap((key) => flag("--key", key));
    return `make the secret again: ${shellCommand("flowtape", "rerecord", shownPath(deck.directory), ...flags)}`;
  }
  return `record it from its start${remedies.fromStart ? `: ${remedies.fromStart}` : ", in the mode record"}`;
}
