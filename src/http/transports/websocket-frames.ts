/** The frames of RFC 6455, without extensions. */
import { randomBytes } from "node:crypto";
import { bodyTooLarge, MAX_BODY_BYTES } from "../body/body.ts";

const OPCODES = { text: 1, binary: 2, close: 8, ping: 9, pong: 10 };
const KINDS = new Map(Object.entries(OPCODES).map(([kind, opcode]) => [opcode, kind as Message["kind"]]));
const [FINAL, MASKED] = [0x80, 0x80];

export interface Message {
  kind: keyof typeof OPCODES;
  data: Buffer;
}

/** A client must mask what it sends, and a server must not. */
export function frameOf({ kind, data }: Message, sender: "client" | "server"): Buffer {
  const extra = data.length < 126 ? 0 : data.length < 2 ** 16 ? 2 : 8;
  const head = Buffer.alloc(2 + extra);
  head[0] = FINAL | OPCODES[kind];
  head[1] = (sender === "client" ? MASKED : 0) | (extra === 0 ? data.length : extra === 2 ? 126 : 127);
  if (extra === 2) head.writeUInt16BE(data.length, 2);
  if (extra === 8) head.writeBigUInt64BE(BigInt(data.length), 2);
  if (sender === "server") return Buffer.concat([head, data]);
  const mask = randomBytes(4);
  return Buffer.concat([head, mask, masked(data, mask)]);
}

function masked(data: Buffer, mask: Buffer): Uint8Array {
  return data.map((byte, at) => byte ^ (mask[at % 4] as number));
}

export function closeMessage(code?: number, reason = ""): Message {
  const start = code === undefined ? [] : [code >> 8, code & 0xff];
  // A control frame holds 125 bytes at most.
  const words = Buffer.alloc(123);
  return { kind: "close", data: Buffer.concat([Buffer.from(start), words.subarray(0, words.write(reason))]) };
}

/** Joins the bytes that one side sends into whole messages. */
export class MessageReader {
  #chunks: Buffer[] = [];
  #size = 0;
  /** How many bytes the next frame is known to need. */
  #needed = 2;
  #fragments: { kind: Message["kind"]; parts: Uint8Array[] } | undefined;

  get isInMessage(): boolean {
    return this.#size > 0 || this.#fragments !== undefined;
  }

  /** The messages that `chunk` completes. It throws at bytes that are no frame. */
  *read(chunk: Buffer): Iterable<Message> {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    while (this.#size >= this.#needed) {
      const bytes = this.#chunks.length === 1 ? (this.#chunks[0] as Buffer) : Buffer.concat(this.#chunks);
      this.#chunks = [bytes];
      const [first = 0, second = 0] = bytes;
      const short = second & ~MASKED;
      const start = 2 + (short === 126 ? 2 : short === 127 ? 8 : 0) + (second & MASKED ? 4 : 0);
      this.#needed = start;
      if (bytes.length < start) return;
      const length = short === 126 ? bytes.readUInt16BE(2) : short === 127 ? Number(bytes.readBigUInt64BE(2)) : short;
      if (length > MAX_BODY_BYTES) throw bodyTooLarge();
      const end = start + length;
      this.#needed = end;
      if (bytes.length < end) return;
      this.#chunks = end < bytes.length ? [bytes.subarray(end)] : [];
      this.#size -= end;
      this.#needed = 2;
      const payload = bytes.subarray(start, end);
      const message = this.#join(first, second & MASKED ? masked(payload, bytes.subarray(start - 4, start)) : payload);
      if (message) yield message;
    }
  }

  #join(first: number, payload: Uint8Array): Message | undefined {
    const opcode = first & ~FINAL;
    const kind = opcode === 0 ? this.#fragments?.kind : KINDS.get(opcode);
    if (!kind) throw new Error("it sent bytes that are no WebSocket frame");
    if (opcode >= OPCODES.close) return { kind, data: Buffer.from(payload) };
    this.#fragments ??= { kind, parts: [] };
    const { parts } = this.#fragments;
    parts.push(payload);
    if (!(first & FINAL)) return undefined;
    this.#fragments = undefined;
    return { kind, data: Buffer.concat(parts) };
  }
}
