import { classify } from "../../launch/failure.ts";
import { amount, type Fields, fields, text } from "../../launch/loose-json.ts";
import { outOfTokens, stoppedEarly, type TurnLog } from "../../launch/turn-log.ts";

export const ROUTINE_LOG = /^\S+ level=(INFO|WARN) /;

/** Reads `opencode run --format json`, which has no closing event: the last step tells how the turn ended. */
export class OpencodeEvents {
  hadSubAgent = false;
  readonly #log: TurnLog;
  readonly #retries: number;
  #failedRequests = 0;
  #mainSession: string | undefined;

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

  readLog(line: string): void {
    if (!ROUTINE_LOG.test(line)) this.#readError(line);
    const stepping = /^\S+ level=INFO \S+ message=process session\.id=(\S+)/.exec(line)?.[1];
    this.#mainSession ??= stepping;
    if (stepping === undefined || stepping === this.#mainSession) return;
    this.hadSubAgent = true;
    this.#log.beginStep();
  }

  /**
   * Counts failed requests in opencode's log and halts the turn on a lasting rate limit, since opencode has no setting
   * for its retries. The log gives no status, so only a second failure shows that the first was being retried.
   */
  #readError(line: string): void {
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
    else if (part.reason === "content-filter") log.outcome ??= stoppedEarly(part.reason);
    else if (part.reason === "stop") log.outcome ??= "completed";
  }
}
