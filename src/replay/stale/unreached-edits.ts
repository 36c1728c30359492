/** The edits to an agent's task that cannot have reached the agent, and so leave its tape fresh. */

import { agentSettings } from "../../agents/launch/settings.ts";
import type { TaskCall } from "../../context/task-backend.ts";
import { orNothing } from "../../core/fallible.ts";
import { agree, isObject, type Json, type JsonObject } from "../../core/json.ts";
import { FINGERPRINT_VERSION, type Fingerprinted } from "../../core/types/fingerprint.ts";
import { fromParts } from "../../fingerprint/compute.ts";
import { ExchangeReader } from "../../http/play/exchange-reader.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { readTranscript, tapeChanges } from "../../tape/contents.ts";
import type { Attempt, Tape } from "../../tape/format.ts";
import type { ReplayContext } from "../observe/observer.ts";

/** An agent hears of a validator only in a correction. Every replay runs today's validators on the recorded output. */
export function wasNeverCorrected({ type, imported, attempts }: Tape): boolean {
  const [first] = attempts;
  if (type !== "agent" || imported || !first || attempts.length > 1) return false;
  return first.stop === "completed" && !first.corrections && !first.tasks;
}

/** A tape's fingerprint with those parts of today's that its agent cannot have heard of. Undefined if there are none. */
export function withUnreachedEdits(tape: Tape, call: TaskCall, today: Fingerprinted): Fingerprinted | undefined {
  if (tape.fingerprintVersion !== FINGERPRINT_VERSION) return undefined;
  const names = [...(wasNeverCorrected(tape) ? ["source"] : []), ...(holdsAllChanges(tape, call) ? ["changes"] : [])];
  if (names.length === 0) return undefined;
  const definition = Object.fromEntries([
    ...Object.entries(tape.definition).filter(([name]) => !names.includes(name)),
    ...Object.entries(today.definition).filter(([name]) => names.includes(name)),
  ]);
  return fromParts({ definition, params: tape.params, inputs: tape.inputs });
}

/** An agent is not told its `changes`. Other globs give the same tape if that holds all that it wrote, and they cover it. */
function holdsAllChanges(tape: Tape, { changes }: TaskCall): boolean {
  const isTraced = tape.type === "agent" && tape.format >= 3 && tape.observed !== undefined && !tape.imported;
  if (!isTraced || changes.isEmpty || tape.attempts.some(({ unkept, stop }) => unkept || stop !== "completed"))
    return false;
  return tapeChanges(tape).every(
    ({ path, before, after }) => (after ?? before)?.type === "directory" || changes.matches(path),
  );
}

/** Whether an agent's settings differ only by new `allowedTools` rules, for which it had no use. */
export function gainsUnusedRules(tape: Tape, agent: string, settings: [before: Json, today: Json], run: ReplayContext) {
  const [before, today] = settings.map((one) => (isObject(one) ? one : {})) as [JsonObject, JsonObject];
  const [had, has] = [rulesOf(before), rulesOf(today)];
  const added = has.filter((rule) => !had.includes(rule));
  const isRestSame = agree({ ...before, allowedTools: [] }, { ...today, allowedTools: [] });
  if (added.length === 0 || !isRestSame || !had.every((rule) => has.includes(rule))) return false;
  const blobs = run.deck?.blobs as BlobSource;
  const isUnused = (attempt: Attempt) => {
    if (wasDenied(attempt, blobs)) return false;
    // A rule of Claude Code's can make it offer a tool, which the model then reads of.
    const offered = agentSettings(agent, run.config).type === "claude" ? offeredTools(attempt, blobs) : undefined;
    return !offered || added.every((rule) => offered.has(rule.replace(/\(.*/s, "")));
  };
  return orNothing(() => attemptsOf(tape, agent).every(isUnused)) === true;
}

function rulesOf({ allowedTools }: JsonObject): string[] {
  return Array.isArray(allowedTools) ? allowedTools.map(String) : [];
}

function attemptsOf({ attempts }: Tape, agent: string): Attempt[] {
  const inner = attempts.flatMap(({ tasks = [] }) => tasks.flatMap((tape) => attemptsOf(tape, agent)));
  return [...attempts.filter((attempt) => attempt.agent === agent), ...inner];
}

/** An adapter notes each denial that a rule could lift. An attempt that did not complete may lack the note. */
function wasDenied({ transcript, stop }: Attempt, blobs: BlobSource): boolean {
  if (transcript === undefined || stop !== "completed") return true;
  return readTranscript(transcript, blobs).some((event) => event.type === "notice" && event.denied);
}

function offeredTools({ exchanges }: Attempt, blobs: BlobSource): Set<Json | undefined> {
  if (!exchanges) return new Set();
  const reader = new ExchangeReader(exchanges, blobs);
  const tools = exchanges.calls.flatMap((_, position) => {
    const { json } = reader.request(position);
    return isObject(json) && Array.isArray(json.tools) ? json.tools : [];
  });
  return new Set(tools.map((tool) => (isObject(tool) ? tool.name : undefined)));
}
