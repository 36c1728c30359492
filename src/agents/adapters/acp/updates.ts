import type { Usage } from "../../../core/types/task-result.ts";
import { amount, blockText, type Fields, fields, items, text } from "../../launch/loose-json.ts";
import type { TurnLog } from "../../launch/turn-log.ts";

/** Turns one prompt's `session/update` notifications into a transcript. */
export function acpReader(log: TurnLog) {
  const calls = new Map<string | undefined, Fields>();

  function read(update: Fields): void {
    const kind = update.sessionUpdate;
    const cost = fields(update.cost);
    if (kind === "agent_message_chunk") log.message = append("message", blockText([update.content]));
    else if (kind === "agent_thought_chunk") append("thinking", blockText([update.content]));
    else if (kind === "tool_call" || kind === "tool_call_update") toolCall(update);
    else if (kind === "usage_update" && cost.currency === "USD")
      log.total = { costUsd: amount(cost.amount) || undefined };
  }

  /** Merges an update, which holds only the changed fields, into its tool call. Returns the whole call. */
  function toolCall(update: Fields): Fields {
    const id = text(update.toolCallId);
    const known = calls.get(id);
    const changed = Object.entries(update).filter(([, value]) => value !== undefined && value !== null);
    const call = { ...known, ...Object.fromEntries(changed) };
    calls.set(id, call);
    if (!known) {
      log.beginStep();
      log.call(id, text(call.name) ?? text(call.title), call.rawInput);
    }
    const event = log.transcript.findLast((earlier) => earlier.type === "tool_call" && earlier.id === id);
    const diffs = items(call.content).filter(({ type }) => type === "diff");
    const locations = [...new Set([...items(call.locations), ...diffs].flatMap(({ path }) => text(path) ?? []))];
    if (event?.type === "tool_call") {
      event.input = call.rawInput;
      if (text(call.kind)) event.kind = text(call.kind);
      if (locations.length > 0) event.locations = locations;
    }
    if (update.status === "completed" || update.status === "failed") {
      const parts = items(call.content).map((part) =>
        part.type === "diff" ? `changed ${text(part.path)}` : blockText([part.content]),
      );
      log.result(id, parts.join("\n"), update.status === "failed");
    }
    return call;
  }

  /** Returns the text so far. */
  function append(type: "message" | "thinking", chunk: string): string {
    if (log.transcript.at(-1)?.type !== type) log.transcript.push({ type, text: "" });
    const event = log.transcript.at(-1) as { text: string };
    event.text += chunk;
    return event.text;
  }

  return { read, toolCall };
}

/** Reads token counts from the draft protocol's `usage` field or from the Gemini CLI's own. Stable ACP has none yet. */
export function tokensOf(response: Fields): Usage {
  const draft = fields(response.usage);
  const gemini = fields(fields(fields(response._meta).quota).token_count);
  const input = amount(draft.inputTokens);
  const output = amount(draft.outputTokens);
  const read = amount(draft.cachedReadTokens);
  const total = amount(draft.totalTokens);
  // Some agents include cached tokens in `inputTokens`. Their total is then less than the sum of its parts.
  const countedTwice =
    input !== undefined && read !== undefined && read <= input && (total ?? Infinity) < input + read + (output ?? 0);
  // Thoughts are apart from the output for the Gemini CLI, and for an agent whose total has room for them.
  const thoughts = amount(draft.thoughtTokens) ?? 0;
  const parts =
    (input ?? 0) + (output ?? 0) + (countedTwice ? 0 : (read ?? 0)) + (amount(draft.cachedWriteTokens) ?? 0);
  const areApart = "output_tokens" in gemini || (total ?? 0) >= parts + thoughts;
  return {
    inputTokens: countedTwice ? input - read : (input ?? amount(gemini.input_tokens)),
    outputTokens: output === undefined ? amount(gemini.output_tokens) : output + (areApart ? thoughts : 0),
    cacheReadTokens: read,
    cacheWriteTokens: amount(draft.cachedWriteTokens),
  };
}
