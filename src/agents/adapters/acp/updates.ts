import type { Usage } from "../../../core/types/task-result.ts";
import { amount, blockText, type Fields, fields, items, text } from "../../launch/loose-json.ts";
import type { TurnLog } from "../../launch/turn-log.ts";

/** Turns one prompt's `session/update` notifications into a transcript. */
export class AcpUpdates {
  /** The cost of the whole session so far, if the agent reports it in dollars. */
  totalCostUsd: number | undefined;
  readonly #log: TurnLog;
  readonly #calls = new Map<string | undefined, Fields>();

  constructor(log: TurnLog) {
    this.#log = log;
  }

  read(update: Fields): void {
    const kind = update.sessionUpdate;
    if (kind === "agent_message_chunk") this.#append("message", blockText([update.content]));
    else if (kind === "agent_thought_chunk") this.#append("thinking", blockText([update.content]));
    else if (kind === "tool_call" || kind === "tool_call_update") this.toolCall(update);
    else if (kind === "usage_update" && fields(update.cost).currency === "USD") {
      this.totalCostUsd = amount(fields(update.cost).amount);
    }
  }

  /** Merges an update, which holds only the changed fields, into its tool call. Returns the whole call. */
  toolCall(update: Fields): Fields {
    const log = this.#log;
    const id = text(update.toolCallId);
    const known = this.#calls.get(id);
    const call = {
      ...known,
      ...Object.fromEntries(Object.entries(update).filter(([, value]) => (value ?? null) !== null)),
    };
    this.#calls.set(id, call);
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

  #append(type: "message" | "thinking", chunk: string): void {
    const { transcript } = this.#log;
    const last = transcript.at(-1);
    const event = last && "text" in last && last.type === type ? last : { type, text: "" };
    if (event !== last) transcript.push(event);
    event.text += chunk;
    if (type === "message") this.#log.message = event.text;
  }
}

/** Reads token counts from the draft protocol's `usage` field or from the Gemini CLI's own. Stable ACP has none yet. */
export function tokensOf(response: Fields): Usage {
  const draft = fields(response.usage);
  const gemini = fields(fields(fields(response._meta).quota).token_count);
  const [input, output, read, total] = [
    draft.inputTokens,
    draft.outputTokens,
    draft.cachedReadTokens,
    draft.totalTokens,
  ].map(amount);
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
