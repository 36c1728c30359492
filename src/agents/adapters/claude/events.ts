import { sumUsage, type Usage } from "../../../core/types/task-result.ts";
import { DENIED } from "../../../core/types/transcript.ts";
import { classify, type Failure } from "../../launch/failure.ts";
import { amount, blockText, type Fields, fields, items, strings, text } from "../../launch/loose-json.ts";
import { failureOfStop, outOfTokens, type TurnLog, tooCostly, tooManyTurns } from "../../launch/turn-log.ts";

const STATUS_OF_ERROR = new Map([
  ["authentication_failed", 401],
  ["billing_error", 402],
  ["rate_limit", 429],
]);

/** Reads `claude -p --output-format stream-json`. */
export class ClaudeEvents {
  /** The usage of the whole conversation so far, as the `result` event reports it. */
  total: Usage | undefined;
  turns: number | undefined;
  version: string | undefined;
  readonly #log: TurnLog;
  readonly #counted = new Set<unknown>();
  #error: string | undefined;

  constructor(log: TurnLog) {
    this.#log = log;
  }

  read(event: Fields): void {
    const log = this.#log;
    log.session ??= text(event.session_id);
    if (event.type === "system") this.#system(event);
    else if (event.type === "assistant") this.#assistant(event);
    else if (event.type === "result") this.#result(event);
    else if (event.type === "rate_limit_event") {
      const info = fields(event.rate_limit_info);
      log.quota = info.status === "rejected" ? 1 : (amount(info.utilization) ?? log.quota);
    } else if (event.type === "user") {
      for (const block of items(fields(event.message).content).filter(({ type }) => type === "tool_result")) {
        log.result(text(block.tool_use_id), blockText(block.content), block.is_error === true);
      }
    }
  }

  #system(event: Fields): void {
    const log = this.#log;
    if (event.subtype === "api_retry") {
      log.note("notice", `retrying a request: ${text(event.error) ?? "it failed"}`);
    } else if (event.subtype === "init") {
      log.model = text(event.model);
      this.version = text(event.claude_code_version);
      const failed = items(event.mcp_servers).find(({ status }) => status === "failed");
      const reason = `the MCP server "${text(failed?.name)}" did not start\n  check its command in mcpServers`;
      if (failed) log.halt({ stop: "error", reason });
    }
  }

  #assistant(event: Fields): void {
    const log = this.#log;
    const { id, content, usage } = fields(event.message);
    this.#error = text(event.error);
    if (this.#error !== undefined) return void log.note("notice", blockText(content));
    for (const block of items(content)) {
      if (block.type === "tool_use") log.call(text(block.id), text(block.name), block.input);
      else if (block.type === "thinking") log.note("thinking", text(block.thinking));
      else if (event.parent_tool_use_id) log.note("notice", text(block.text));
      else log.say(text(block.text));
    }
    // Usage is counted per message in case the turn is killed before its `result` event. Output tokens are left out, as
    // their count is not final yet.
    if (this.#counted.has(id)) return;
    this.#counted.add(id);
    const { input_tokens, cache_read_input_tokens, cache_creation_input_tokens } = fields(usage);
    log.spend({
      inputTokens: amount(input_tokens),
      cacheReadTokens: amount(cache_read_input_tokens),
      cacheWriteTokens: amount(cache_creation_input_tokens),
      turns: 1,
    });
  }

  #result(event: Fields): void {
    const log = this.#log;
    const perModel = items(Object.values(fields(event.modelUsage))).map((usage) => ({
      inputTokens: amount(usage.inputTokens),
      outputTokens: amount(usage.outputTokens),
      cacheReadTokens: amount(usage.cacheReadInputTokens),
      cacheWriteTokens: amount(usage.cacheCreationInputTokens),
    }));
    if (perModel.length > 0) this.total = sumUsage([...perModel, { costUsd: amount(event.total_cost_usd) }]);
    this.turns = amount(event.num_turns);
    for (const { tool_name } of items(event.permission_denials)) {
      log.note("notice", `a call of ${text(tool_name)} ${DENIED}`);
    }
    log.outcome = this.#failure(event) ?? "completed";
    if (log.outcome === "completed") log.message = text(event.result) ?? log.message;
  }

  #failure(event: Fields): Failure | undefined {
    if (event.subtype === "error_max_turns") return tooManyTurns(this.#log.limits.maxTurns);
    if (event.subtype === "error_max_budget_usd") return tooCostly(this.#log.limits.maxCostUsd);
    if (this.#error === "max_output_tokens") return outOfTokens();
    const stop = text(event.stop_reason) ?? "";
    if (/^(max_tokens|model_context_window_exceeded|refusal)$/.test(stop)) return failureOfStop(stop);
    // A failed request still has the subtype "success".
    if (event.subtype === "success" && event.is_error !== true) return undefined;
    const errors = strings(event.errors).join("\n");
    const message = text(event.result) || errors || `Claude Code ended with ${text(event.subtype) ?? "an error"}`;
    if (this.#log.quota === 1) return { stop: "rate_limited", reason: message };
    return classify(message, amount(event.api_error_status) ?? STATUS_OF_ERROR.get(this.#error ?? ""));
  }
}
