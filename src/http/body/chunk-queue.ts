import type { ReplyBody } from "../call.ts";

/**
 * A queue of chunks for one reader. Unlike a stream, it never joins chunks, and keeps those queued when the source
 * fails.
 */
export class ChunkQueue implements ReplyBody {
  readonly #waiting: Buffer[] = [];
  #end: { error: unknown } | undefined;
  #wake = () => {};

  push(chunk: Buffer): void {
    this.#waiting.push(chunk);
    this.#wake();
  }

  end(error?: unknown): void {
    this.#end ??= { error };
    this.#wake();
  }

  async read(): Promise<Buffer | undefined> {
    while (this.#waiting.length === 0 && !this.#end) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    if (this.#waiting.length === 0 && this.#end?.error) throw this.#end.error;
    return this.#waiting.shift();
  }

  cancel(): void {
    this.end();
  }

  get ended(): boolean {
    return this.#end !== undefined;
  }
}
