import type { Reply } from "../call.ts";
import { replyIn } from "../models/model-reply.ts";

/** Keeps the latest reply of an agent's conversation, so that its stop reason can be read if anyone asks. */
export class LastReply {
  #chunks: Uint8Array[] = [];

  /** A request without tools is on the side, such as one for a title, and its reply is not kept. */
  watch(requestBody: Buffer, reply: Reply): Reply {
    if (!requestBody.includes('"tools"')) return reply;
    const chunks: Uint8Array[] = [];
    this.#chunks = chunks;
    const read = async () => {
      const chunk = await reply.body.read();
      if (chunk) chunks.push(chunk);
      return chunk;
    };
    const takeReady = () => {
      const ready = reply.body.takeReady?.() ?? [];
      for (const chunk of ready) chunks.push(chunk);
      return ready;
    };
    return { ...reply, body: { read, takeReady, cancel: () => reply.body.cancel() } };
  }

  stop(): string | undefined {
    const { api, messages } = replyIn(Buffer.concat(this.#chunks));
    // Gemini's answer to a blocked prompt has no candidate, and so no reason.
    return messages[0]?.stop ?? (api === "gemini" ? "no finish reason" : undefined);
  }
}
