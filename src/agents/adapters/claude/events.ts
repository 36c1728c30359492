import { sumUsage } from "../../../core/types/task-result.ts";
import { classify, type Failure } from "../../launch/failure.ts";
import { amount, blockText, type Fields, fields, items, strings, text } from "../../launch/loose-json.ts";
import {
  type EventReader,
  failureOfStop,
  outOfTokens,
  type TurnLog,
  tooCostly,
  tooManyTurns,
} from "../../launch/turn-log.ts";

const STATUS_OF_ERROR = new Map([
  ["authentication_failed", 401],
  ["billing_error", 402],
  ["rate_limit", 429],
]);

/** Reads `claude -p --output-format stream-json`. */
export function claudeReader(log: TurnLog): EventReader {
  const counted = new Set<unknown>();
  /** Why the latest request failed, if it did. */
  let error: string | undefined;

  function read(event: Fields): void {
    log.session ??= text(event.session_id);
    if (event.type === "system") readSystem(event, log);
    else if (event.type === "assistant") readAssistant(event);
    else if (event.type === "result") readResult(event, error, log);
    else if (event.type === "rate_limit_event") {
      const info = fields(event.rate_limit_info);
      log.quota = info.status === "rejected" ? 1 : (amount(info.utilization) ?? log.quota);
    } else if (event.type === "user") {
      for (const block of items(fields(event.message).content).filter(({ type }) => type === "tool_result")) {
        log.result(text(block.tool_use_id), blockText(block.content), block.is_error === true);
      }
    }
  }

  function readAssistant(event: Fields): void {
    const { id, content, usage } = fields(event.message);
    error = text(event.error);
    if (error !== undefined) return void log.note("notice", blockText(content));
    for (const block of items(content)) {
      if (block.type === "tool_use") log.call(text(block.id), text(block.name), block.input);
      else if (block.type === "thinking") log.note("thinking", text(block.thinking));
      else if (event.parent_tool_use_id) log.note("notice", text(block.text));
      else log.say(text(block.text));
    }
    // Usage is counted per message in case the turn is killed before its `result` event. Output tokens are left out, as
    // their count is not final yet.
    if (counted.has(id)) return;
    counted.add(id);
    const tokens = fields(usage);
    log.spend({
      inputTokens: amount(tokens.input_tokens),
      cacheReadTokens: amount(tokens.cache_read_input_tokens),
      cacheWriteTokens: amount(tokens.cache_creation_input_tokens),
      turns: 1,
    });
  }

  return { read };
}

function readSystem(event: Fields, log: TurnLog): void {
  if (event.subtype === "api_retry") log.note("notice", `retrying a request: ${text(event.error) ?? "it failed"}`);
  if (event.subtype !== "init") return;
  log.model = text(event.model);
  log.version = text(event.claude_code_version);
  const failed = items(event.mcp_servers).find(({ status }) => status === "failed");
  const reason = `the MCP server "${text(failed?.name)}" did not start\n  check its command in mcpServers`;
  if (failed) log.halt({ stop: "error", reason });
}

function readResult(event: Fields, error: string | undefined, log: TurnLog): void {
  const perModel = items(Object.values(fields(event.modelUsage))).map((usage) => ({
    inputTokens: amount(usage.inputTokens),
    outputTokens: amount(usage.outputTokens),
    cacheReadTokens: amount(usage.cacheReadInputTokens),
    cacheWriteTokens: amount(usage.cacheCreationInputTokens),
  }));
  if (perModel.length > 0) {
    log.total = sumUsage([...perModel, { costUsd: amount(event.total_cost_usd) }]);
    log.usage = { turns: amount(event.num_turns) };
  }
  for (const { tool_name } of items(event.permission_denials)) log.denied(`a call of ${text(tool_name)}`);
  log.outcome = failureOf(event, error, log) ?? "completed";
  if (log.outcome === "completed") log.message = text(event.result) ?? log.message;
}

function failureOf(event: Fields, error: string | undefined, { limits, quota }: TurnLog): Failure | undefined {
  if (event.subtype === "error_max_turns") return tooManyTurns(limits.maxTurns);
  if (event.subtype === "error_max_budget_usd") return tooCostly(limits.maxCostUsd);
  if (error === "max_output_tokens") return outOfTokens();
  const stop = text(event.stop_reason) ?? "";
  if (/^(max_tokens|model_context_window_exceeded|refusal)$/.test(stop)) return failureOfStop(stop);
  // A failed request still has the subtype "success".
  if (event.subtype === "success" && event.is_error !== true) return undefined;
  const errors = strings(event.errors).join("\n");
  const message = text(event.result) || errors || `Claude Code ended with ${text(event.subtype) ?? "an error"}`;
  if (quota === 1) return { stop: "rate_limited", reason: message };
  return classify(message, amount(event.api_error_status) ?? STATUS_OF_ERROR.get(error ?? ""));
}
