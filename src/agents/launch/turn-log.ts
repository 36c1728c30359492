import { clip, formatCost, plural } from "../../core/text.ts";
import { sumUsage, type Usage } from "../../core/types/task-result.ts";
import type { TranscriptEvent } from "../../core/types/transcript.ts";
import type { AgentReply, ConversationSetup } from "../agent.ts";
import { classify, exitReason, type Failure } from "./failure.ts";
import type { Launch } from "./launch.ts";
import { type Fields, parseFields } from "./loose-json.ts";

const MAX_STRAY_LINES = 20;
const NO_RESULT: Failure = { stop: "error", reason: "the agent gave no result" };

/** What an agent has said and spent during one turn, filled in as its events arrive. */
export class TurnLog {
  readonly transcript: TranscriptEvent[] = [];
  message = "";
  model: string | undefined;
  usage: Usage | undefined;
  /** What the program counts for the whole conversation, and not in `usage`. The turn is charged with its increase. */
  total: Usage | undefined;
  quota: number | undefined;
  session: string | undefined;
  version: string | undefined;
  process: AgentReply["process"];
  /** How the turn ended according to the program's events. An exit code of 0 alone does not count as completed. */
  outcome: "completed" | Failure | undefined;
  readonly limits: Pick<ConversationSetup, "maxTurns" | "maxCostUsd">;
  readonly #halt = new AbortController();
  #steps = 0;

  constructor(limits: TurnLog["limits"] = {}) {
    this.limits = limits;
  }

  /** Aborts when the turn must be cut short. */
  get halted(): AbortSignal {
    return this.#halt.signal;
  }

  halt(failure: Failure): void {
    this.#halt.abort(failure);
  }

  say(text: string | undefined): void {
    if (!text) return;
    this.message = text;
    this.transcript.push({ type: "message", text });
  }

  note(type: "thinking" | "notice", text: string | undefined): void {
    if (text) this.transcript.push({ type, text });
  }

  denied(call: string): void {
    const text = `${call} was denied; the agent's allowedTools can permit it`;
    this.transcript.push({ type: "notice", text, denied: true });
  }

  call(id: string | undefined, name: string | undefined, input: unknown): void {
    this.transcript.push({ type: "tool_call", id, name: name ?? "tool", input });
  }

  result(id: string | undefined, text: string, failed: boolean): void {
    this.transcript.push({ type: "tool_result", id, text, ...(failed && { failed }) });
  }

  spend(usage: Usage | undefined): void {
    this.usage = sumUsage([this.usage, usage]);
  }

  /** Enforces the limits for a program that has none of its own. Call it as each step begins. */
  beginStep(): void {
    const { maxTurns = Infinity, maxCostUsd = Infinity } = this.limits;
    if (++this.#steps > maxTurns) this.halt(tooManyTurns(maxTurns));
    else if ((this.usage?.costUsd ?? 0) > maxCostUsd) this.halt(tooCostly(maxCostUsd));
  }

  reply(): AgentReply {
    const { message, model, usage, quota, transcript, process } = this;
    const outcome = (this.halted.reason as Failure | undefined) ?? this.outcome ?? NO_RESULT;
    const ending = outcome === "completed" ? { stop: outcome } : outcome;
    return { ...ending, message, model, usage, quota, transcript, process };
  }
}

export function tooManyTurns(maxTurns: number | undefined): Failure {
  const limit = maxTurns === undefined ? "its limit of turns" : `its limit of ${plural(maxTurns, "turn")}`;
  return { stop: "error", code: "max_turns", reason: `the agent reached ${limit}\n  raise maxTurns` };
}

export function tooCostly(leftUsd: number | undefined): Failure {
  const reason = `the agent spent the ${formatCost(leftUsd)} that was left of the budget\n  raise --max-cost`;
  return { stop: "error", code: "max_cost", reason };
}

export function outOfTokens(): Failure {
  return { stop: "error", code: "max_tokens", reason: "the model's reply was cut off at its token limit" };
}

/** The model's provider ended the reply, as a safety filter does. `stop` is the provider's word for why. */
export function stoppedEarly(stop: string): Failure {
  return { stop: "error", reason: `the model did not finish its reply: it stopped with "${stop}"` };
}

const TOKEN_LIMITS = /^(max_tokens|length|model_context_window_exceeded)$/i;
const FINISHED = /^(stop|end_turn|stop_sequence|tool_use|tool_calls|function_call|completed)$/i;

/** The failure, if any, of a turn whose last reply has this stop reason, in any model API's words. */
export function failureOfStop(stop: string): Failure | undefined {
  if (FINISHED.test(stop)) return undefined;
  return TOKEN_LIMITS.test(stop) ? outOfTokens() : stoppedEarly(stop);
}

/**
 * For a program that reports only running totals: the returned function gives what each total adds to the one before.
 * If the total fell, the program restarted its count, so all of it is new.
 */
export function usageIncrements(): (total: Usage) => Usage | undefined {
  let latest: Usage = {};
  return (total) => {
    const before = latest;
    latest = total;
    const names = (Object.keys(total) as (keyof Usage)[]).filter((name) => total[name] !== undefined);
    if (names.some((name) => (total[name] ?? 0) < (before[name] ?? 0))) return sumUsage([total]);
    return sumUsage([total, Object.fromEntries(names.map((name) => [name, -(before[name] ?? 0)]))]);
  };
}

export interface EventReader {
  read(event: Fields): void;
  readStderr?(line: string): void;
  /** The lines on stderr that do not explain a failure. */
  routineStderr?: RegExp;
}

/** Runs one turn of a program that prints one JSON event on each line. */
export async function runTurn(launch: Launch, args: string[], prompt: string, reader: EventReader): Promise<void> {
  const { log, settings } = launch;
  let strays = 0;
  const ended = await launch.run(args, {
    input: prompt,
    signal: log.halted,
    onStderrLine: reader.readStderr,
    onStdoutLine(line) {
      const event = parseFields(line);
      if (event) reader.read(event);
      else if (strays++ < MAX_STRAY_LINES) log.note("notice", clip(line.trim(), 500));
    },
  });
  const unusual = ended.stderr.split("\n").filter((line) => !reader.routineStderr?.test(line));
  const exit = { ...ended, stderr: unusual.join("\n") };
  if (log.outcome === "completed" && exit.code !== 0)
    log.outcome = { stop: "error", reason: exitReason(settings.name, exit) };
  log.outcome ??= classify(exitReason(`${settings.name} gave no result and`, exit));
}
