import { total } from "../../../core/lists.ts";
import { sumUsage, type Usage } from "../../../core/types/task-result.ts";
import { classify } from "../../launch/failure.ts";
import type { Launch } from "../../launch/launch.ts";
import { amount, type Fields, fields, items, parseFields, text } from "../../launch/loose-json.ts";
import { outOfTokens, stoppedEarly, type TurnLog } from "../../launch/turn-log.ts";

const ROUTINE_LOG = /^\S+ level=(INFO|WARN) /;

/** Reads `opencode run --format json`, which has no closing event: the last step tells how the turn ended. */
export function opencodeReader(log: TurnLog, retries: number) {
  let failedRequests = 0;
  /** The sessions that have taken a step. The first is the agent's own, and the others are its sub-agents'. */
  const sessions = new Set<string>();

  function read(event: Fields): void {
    const part = fields(event.part);
    log.session ??= text(event.sessionID);
    if (event.type === "step_start") {
      log.outcome = undefined;
      log.beginStep();
    } else if (event.type === "text") log.say(text(part.text));
    else if (event.type === "reasoning") log.note("thinking", text(part.text));
    else if (event.type === "step_finish") {
      failedRequests = 0;
      log.spend(stepUsage(part));
      if (part.reason === "length") log.outcome ??= outOfTokens();
      else if (part.reason === "content-filter") log.outcome ??= stoppedEarly(part.reason);
      else if (part.reason === "stop") log.outcome ??= "completed";
    } else if (event.type === "tool_use") {
      const state = fields(part.state);
      log.call(text(part.callID), text(part.tool), state.input);
      log.result(text(part.callID), text(state.output) ?? text(state.error) ?? "", state.status === "error");
    } else if (event.type === "error") {
      const { name, data } = fields(event.error);
      const status = name === "ProviderAuthError" ? 401 : amount(fields(data).statusCode);
      log.outcome = classify(text(fields(data).message) ?? text(name) ?? "opencode reported an error", status);
    }
  }

  function readStderr(line: string): void {
    if (!ROUTINE_LOG.test(line)) readError(line);
    const session = /^\S+ level=INFO \S+ message=process session\.id=(\S+)/.exec(line)?.[1];
    if (session === undefined) return;
    const [own] = sessions.add(session);
    if (session !== own) log.beginStep();
  }

  /**
   * Counts failed requests in opencode's log and halts the turn on a lasting rate limit, since opencode has no setting
   * for its retries. The log gives no status, so only a second failure shows that the first was being retried.
   */
  function readError(line: string): void {
    const [, rest = ""] = /stream error(.*)/s.exec(line) ?? [];
    const error = /\berror\S{0,200}="?(.*?)"?$/s.exec(rest)?.[1];
    if (error === undefined || ++failedRequests <= Math.max(1, retries)) return;
    const failure = classify(error);
    if (failure.stop === "rate_limited") log.halt(failure);
  }

  return { read, readStderr, routineStderr: ROUTINE_LOG, hadSubAgent: () => sessions.size > 1 };
}

function stepUsage(part: Fields): Usage {
  const { input, output, reasoning, cache } = fields(part.tokens);
  return {
    inputTokens: amount(input),
    outputTokens: total([amount(output), amount(reasoning)]),
    cacheReadTokens: amount(fields(cache).read),
    cacheWriteTokens: amount(fields(cache).write),
    // opencode reports 0 for a model whose price it does not know.
    costUsd: amount(part.cost) || undefined,
    turns: 1,
  };
}

const SUB_AGENT_STEPS = [
  "select part.data from part join session on session.id = part.session_id",
  "where session.parent_id is not null and json_extract(part.data, '$.type') = 'step-finish'",
].join(" ");

/**
 * All that the conversation's sub-agents have spent; undefined if opencode does not tell. Their steps are not among its
 * events, so they are read from the launch's own session store.
 */
export async function subAgentUsage(launch: Launch): Promise<Usage | undefined> {
  const { stdout } = await launch.run(["db", "--format=json", SUB_AGENT_STEPS], {});
  const rows = parseFields(`{"rows":${stdout}}`)?.rows;
  if (!Array.isArray(rows)) return undefined;
  const steps = items(rows).map((row) => parseFields(String(row.data)) ?? {});
  return sumUsage(steps.map(stepUsage)) ?? {};
}
