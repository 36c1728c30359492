import { classify } from "../../launch/failure.ts";
import { amount, type Fields, fields, text } from "../../launch/loose-json.ts";
import { outOfTokens, type TurnLog } from "../../launch/turn-log.ts";

/** Reads `opencode run --format json`, which has no closing event: the last step tells how the turn ended. */
export class OpencodeEvents {
  readonly #log: TurnLog;
  readonly #retries: number;
  #failedRequests = 0;

  constructor(log: TurnLog, retries: number) {
    this.#log = log;
    this.#retries = retries;
  }

  read(event: Fields): void {
    const log = this.#log;
    const part = fields(event.part);
    log.session ??= text(event.sessionID);
    if (event.type === "step_start") {
      log.outcome = undefined;
      log.beginStep();
    } else if (event.type === "text") log.say(text(part.text));
    else if (event.type === "reasoning") log.note("thinking", text(part.text));
    else if (event.type === "step_finish") this.#finishStep(part);
    else if (event.type === "tool_use") {
      const state = fields(part.state);
      log.call(text(part.callID), text(part.tool), state.input);
      log.result(text(part.callID), text(state.output) ?? text(state.error) ?? "", state.status === "error");
    } else if (event.type === "error") {
      const { name, data } = fields(event.error);
      const status = name === "ProviderAuthError" ? 401 : amount(fields(data).statusCode);
      log.outcome = classify(text(fields(data).message) ?? text(name) ?? "opencode reported an error", status);
    }
  }

  /**
   * Counts failed requests in opencode's log and halts the turn on a lasting rate limit, since opencode has no setting
   * for its retries. The log gives no status, so only a second failure shows that the first was being retried.
   */
  readLog(line: string): void {
    const [, rest = ""] = /stream error(.*)/s.exec(line) ?? [];
    const error = /\berror\S{0,200}="?(.*?)"?$/s.exec(rest)?.[1];
    if (error === undefined || ++this.#failedRequests <= Math.max(1, this.#retries)) return;
    const failure = classify(error);
    if (failure.stop === "rate_limited") this.#log.halt(failure);
  }

  #finishStep(part: Fields): void {
    const log = this.#log;
    const { input, output, reasoning, cache } = fields(part.tokens);
    this.#failedRequests = 0;
    log.spend({
      inputTokens: amount(input),
      outputTokens: amount(output),
      cacheReadTokens: amount(fields(cache).read),
      cacheWriteTokens: amount(fields(cache).write),
      // opencode reports 0 for a model whose price it does not know.
      costUsd: amount(part.cost) || undefined,
      turns: 1,
    });
    log.spend({ outputTokens: amount(reasoning) });
    if (part.reason === "length") log.outcome ??= outOfTokens();
    else if (part.reason === "stop") log.outcome ??= "completed";
  }
}
