import { Duplex } from "node:stream";
import { clearRealTimeout, realTimeout } from "../../core/clock.ts";

/** One end of a connection within this process, with as much of a `net.Socket` as HTTP clients and servers call. */
export class MemorySocket extends Duplex {
  #peer!: MemorySocket;
  #idle: NodeJS.Timeout | undefined;

  static pair(): [client: MemorySocket, server: MemorySocket] {
    const [client, server] = [new MemorySocket({ allowHalfOpen: false }), new MemorySocket({ allowHalfOpen: false })];
    client.#peer = server;
    server.#peer = client;
    return [client, server];
  }

  override _read(): void {}

  override _write(chunk: Buffer, _: BufferEncoding, done: () => void): void {
    this.#idle?.refresh();
    // The bytes are copied, because the writer may use its buffer again.
    this.#deliver(Buffer.from(chunk));
    done();
  }

  override _final(done: () => void): void {
    this.#deliver(null);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    clearRealTimeout(this.#idle);
    if (!this.writableFinished) this.#deliver(null);
    done(error);
  }

  /** Deferred, since a protocol's parser cannot be entered again from within its own write. */
  #deliver(chunk: Buffer | null): void {
    const peer = this.#peer;
    void Promise.resolve().then(() => {
      if (peer.destroyed) return;
      peer.#idle?.refresh();
      peer.push(chunk);
    });
  }

  setTimeout(ms: number, listener?: () => void): this {
    clearRealTimeout(this.#idle);
    this.#idle = ms > 0 ? realTimeout(() => this.emit("timeout"), ms).unref() : undefined;
    return listener ? this.once("timeout", listener) : this;
  }

  setNoDelay = () => this;
  setKeepAlive = () => this;
  ref = () => this;
  unref = () => this;
  address = () => ({});
}
