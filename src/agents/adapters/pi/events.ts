import { promptWithSkills } from "../../launch/extras.ts";
import { classify } from "../../launch/failure.ts";
import type { Launch, TakeTurn } from "../../launch/launch.ts";
import { amount, blockText, type Fields, fields, items, text } from "../../launch/loose-json.ts";
import { outOfTokens, runTurn, type TurnLog } from "../../launch/turn-log.ts";

/** Runs the turns of pi, or of a fork of it, that is started with `args`. */
export function piTurns(launch: Launch, args: string[]): TakeTurn {
  return (log) => {
    const read = (event: Fields) => readPiEvent(event, log);
    return runTurn(launch, [...args, ...launch.args], promptWithSkills(launch), { read });
  };
}

/** Reads `pi --mode json`. It exits 0 after a failed request too: the last reply tells how the turn ended. */
export function readPiEvent(event: Fields, log: TurnLog): void {
  const message = fields(event.message);
  // A step after a failed request only retries that request, so it does not count towards `maxTurns`.
  if (event.type === "turn_start" && typeof log.outcome !== "object") log.beginStep();
  if (event.type !== "message_end") return;
  if (message.role === "toolResult") {
    log.result(text(message.toolCallId), blockText(message.content), message.isError === true);
  } else if (message.role === "assistant") readReply(message, log);
}

function readReply(message: Fields, log: TurnLog): void {
  const provider = text(message.provider);
  const model = text(message.model);
  if (provider && model) log.model = `${provider}/${model}`;
  const blocks = items(message.content);
  for (const block of blocks) if (block.type === "thinking") log.note("thinking", text(block.thinking));
  log.say(blockText(blocks.filter(({ type }) => type === "text")));
  for (const block of blocks)
    if (block.type === "toolCall") log.call(text(block.id), text(block.name), block.arguments);

  const usage = fields(message.usage);
  if (amount(usage.totalTokens)) {
    log.spend({
      inputTokens: amount(usage.input),
      outputTokens: amount(usage.output),
      cacheReadTokens: amount(usage.cacheRead),
      cacheWriteTokens: amount(usage.cacheWrite),
      // pi reports 0 for a model whose price it does not know.
      costUsd: amount(fields(usage.cost).total) || undefined,
      turns: 1,
    });
  }
  if (message.stopReason === "stop") log.outcome = "completed";
  else if (message.stopReason === "toolUse") log.outcome = undefined;
  else if (message.stopReason === "length") log.outcome = outOfTokens();
  else {
    log.outcome = classify(text(message.errorMessage) ?? "the request failed");
    log.note("notice", text(message.errorMessage));
  }
}
