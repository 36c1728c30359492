import { classify } from "../../launch/failure.ts";
import { amount, blockText, type Fields, fields, pick, text } from "../../launch/loose-json.ts";
import { outOfTokens, type TurnLog } from "../../launch/turn-log.ts";

/** The fields that make up each kind of tool call's input. */
const TOOL_INPUTS = new Map([
  ["command_execution", ["command"]],
  ["file_change", ["changes"]],
  ["mcp_tool_call", ["server", "tool", "arguments"]],
  ["web_search", ["query"]],
  ["collab_tool_call", ["tool", "prompt"]],
]);

/** Reads `codex exec --json`. */
export function readCodexEvent(event: Fields, log: TurnLog): void {
  if (event.type === "thread.started") log.session = text(event.thread_id);
  else if (event.type === "item.started" || event.type === "item.completed") readItem(event, log);
  // Codex may carry on after an error event.
  else if (event.type === "error") log.note("notice", text(event.message));
  else if (event.type === "turn.failed") {
    const message = text(fields(event.error).message) ?? "the turn failed";
    // Codex reports an HTTP 400 as its bare JSON body. For any other status, the message names the status.
    const status = message.startsWith("{") ? 400 : undefined;
    log.outcome = /reason: max_output_tokens/.test(message) ? outOfTokens() : classify(message, status);
  } else if (event.type === "turn.completed") {
    const usage = fields(event.usage);
    const all = amount(usage.input_tokens);
    const read = amount(usage.cached_input_tokens);
    const written = amount(usage.cache_write_input_tokens);
    log.outcome = "completed";
    log.total = {
      inputTokens: all && Math.max(0, all - (read ?? 0) - (written ?? 0)),
      outputTokens: amount(usage.output_tokens),
      cacheReadTokens: read,
      cacheWriteTokens: written,
    };
  }
}

function readItem(event: Fields, log: TurnLog): void {
  const item = fields(event.item);
  const id = text(item.id);
  const type = text(item.type);
  const inputs = TOOL_INPUTS.get(type ?? "");
  if (inputs && !log.transcript.some((earlier) => earlier.type === "tool_call" && earlier.id === id)) {
    log.beginStep();
    log.call(id, type, pick(item, inputs));
  }
  if (event.type !== "item.completed") return;
  if (inputs) {
    const output =
      text(item.aggregated_output) ?? text(fields(item.error).message) ?? blockText(fields(item.result).content);
    log.result(id, output, item.status === "failed" || item.status === "declined");
  } else if (type === "agent_message") log.say(text(item.text));
  else if (type === "reasoning") log.note("thinking", text(item.text));
  else if (type === "error") log.note("notice", text(item.message));
}
