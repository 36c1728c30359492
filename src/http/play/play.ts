import { sleep } from "../../core/clock.ts";
import type { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import { onAbort } from "../../core/signals.ts";
import { restoreBody } from "../body/clean-body.ts";
import { BEFORE_BREAK_MS, type Call, networkError, type Reply, type ReplyBody } from "../call.ts";
import { type Answer, type ExchangeResponse, type Header, NO_BYTES, withLength, withoutHeaders } from "../exchange.ts";
import { parseUrl, tapedUrl } from "../hosts.ts";

/** How much longer than in the recording a client may wait at the end of a cut stream before that counts as a miss. */
const PATIENCE_MS = { client: 3000, open: 30_000 };
/** Whether a child waits for more or is busy with what it has cannot be seen, so only a very long wait counts. */
const CHILD_PATIENCE_MS = 60_000;

interface PlayOptions {
  places: PathPlaceholders;
  pace: number | undefined;
  /** Aborts when the owner ends. */
  closed: AbortSignal;
  /** Notes that the client waits for more than was recorded, and gives the error for it. */
  overrun: () => Error;
}

export async function play(answer: Answer, call: Call, options: PlayOptions): Promise<Reply> {
  const { response } = answer;
  const player = new Player(answer, call, options);
  if (options.pace) await player.pause(0);
  if (!response) {
    await player.end();
    throw networkError({ message: "no response was recorded" });
  }
  const { body, chunks } = restoreBody(response, options.places);
  let headers = response.headers.map(([name, value]): Header => [name, options.places.restore(value)]);
  if (body.length > 0) headers = withLength(headers, body.length);
  // A length would tell the client that a cut body is whole.
  if (answer.ended !== "whole") headers = withoutHeaders(headers, /^content-length$/);
  player.load(body, chunks);
  return {
    status: response.status,
    statusText: response.statusText,
    headers: options.pace ? headers : withoutWaiting(headers),
    url: finalUrl(response, call, options.places),
    body: player,
  };
}

function withoutWaiting(headers: Header[]): Header[] {
  const others = withoutHeaders(headers, /^retry-after(-ms)?$/);
  // SDKs treat a wait of 0 as absent and use their own backoff, so the wait is 1 ms.
  return others.length === headers.length ? headers : [...others, ["retry-after", "0"], ["retry-after-ms", "1"]];
}

/**
 * The URL to which redirects led. A tape stores no loopback port, so a URL on the request's own origin gets today's
 * port.
 */
function finalUrl({ url }: ExchangeResponse, call: Call, places: PathPlaceholders): string | undefined {
  if (url === undefined) return undefined;
  const origin = `${parseUrl(call.url)?.origin}/`;
  const taped = tapedUrl(origin);
  return places.restore(url.startsWith(taped) ? origin + url.slice(taped.length) : url);
}

class Player implements ReplyBody {
  readonly #answer: Answer;
  readonly #signal: AbortSignal | undefined;
  readonly #isForChild: boolean;
  readonly #options: PlayOptions;
  #bytes = NO_BYTES.buffer;
  #sizes: number[] = [];
  #chunk = 0;
  #offset = 0;
  #cancelled = false;
  #wake: (() => void) | undefined;

  constructor(answer: Answer, { signal, launch }: Call, options: PlayOptions) {
    this.#answer = answer;
    this.#signal = signal;
    this.#isForChild = launch !== undefined;
    this.#options = options;
  }

  load(body: Uint8Array, sizes: number[]): void {
    // The body is copied, because the client may keep or change its chunks.
    this.#bytes = new Uint8Array(body).buffer;
    this.#sizes = sizes;
  }

  read(): ReturnType<ReplyBody["read"]> {
    this.#signal?.throwIfAborted();
    const chunk = this.#next();
    if (!chunk) return this.#answer.ended === "whole" ? undefined : this.end();
    return this.#options.pace ? this.pause(this.#chunk).then(() => chunk) : chunk;
  }

  takeReady(): Uint8Array[] {
    const chunks: Uint8Array[] = [];
    if (!this.#options.pace) for (let chunk = this.#next(); chunk; chunk = this.#next()) chunks.push(chunk);
    return chunks;
  }

  #next(): Uint8Array | undefined {
    while (this.#sizes[this.#chunk] === 0) this.#chunk++;
    const size = this.#sizes[this.#chunk++];
    if (size === undefined) return undefined;
    this.#offset += size;
    return new Uint8Array(this.#bytes, this.#offset - size, size);
  }

  cancel(): void {
    this.#cancelled = true;
    this.#wake?.();
  }

  pause(step: number): Promise<void> {
    return this.#wait((this.#answer.delaysMs?.[step] ?? 0) / (this.#options.pace ?? 1));
  }

  /**
   * Ends the body as it ended in the recording. If the client cut it short then, this waits for the client to do so
   * again, and else reports a miss.
   */
  async end(): Promise<undefined> {
    const { ended, error, delaysMs } = this.#answer;
    if (ended === "whole") return;
    if (ended === "server" && this.#isForChild && this.#offset > 0) await this.#wait(BEFORE_BREAK_MS);
    if (ended === "server") throw networkError(error ?? { message: "other side closed" });
    const patience = this.#isForChild ? CHILD_PATIENCE_MS : PATIENCE_MS[ended];
    await this.#wait((delaysMs?.at(-1) ?? 0) + patience);
    if (this.#cancelled) return;
    // After the owner has ended, a client that is still reading waits for ever, as it did in the recording.
    if (this.#options.closed.aborted) return new Promise(() => {});
    throw this.#options.overrun();
  }

  async #wait(ms: number): Promise<void> {
    const signals = [this.#signal, this.#options.closed];
    if (ms > 0 && !this.#cancelled && !signals.some((signal) => signal?.aborted)) {
      const waiting = new AbortController();
      const wake = () => waiting.abort();
      this.#wake = wake;
      const undos = signals.map((signal) => onAbort(signal, wake));
      await sleep(Math.min(ms, 2 ** 31 - 1), waiting.signal);
      for (const undo of undos) undo();
    }
    this.#signal?.throwIfAborted();
  }
}
