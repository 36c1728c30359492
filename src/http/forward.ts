/** Turns what a server really sent into a `Reply` whose body is decoded. */
import { Readable, type Transform } from "node:stream";
import zlib from "node:zlib";
import type { Reply } from "./call.ts";
import { type Header, HOP_HEADER, headerValue, mayHaveBody, withoutHeaders } from "./exchange.ts";

const DECODABLE = /^(x-)?gzip$|^deflate$|^br$/;

/** The headers to send on. Only encodings that can be decoded are asked for, as others could not be redacted. */
export function forwardedHeaders(headers: Header[]): Header[] {
  return withoutHeaders(withoutHeaders(headers, HOP_HEADER), /^(expect|content-length)$/i).map(([name, value]) => {
    if (name !== "accept-encoding") return [name, value];
    const known = value.split(",").filter((entry) => DECODABLE.test(entry.split(";")[0]?.trim() ?? ""));
    return [name, known.join(",").trim() || "identity"];
  });
}

export function decodedReply(method: string, head: Omit<Reply, "body">, source: Readable): Reply {
  const named = (headerValue(head.headers, "content-encoding") ?? "").toLowerCase().split(/\s*,\s*/);
  const encodings = mayHaveBody(method, head.status) && named.every((name) => DECODABLE.test(name)) ? named : [];
  const chunks = encodings.reduceRight(decode, chunksOf(source));
  const headers = withoutHeaders(head.headers, HOP_HEADER);
  return {
    ...head,
    headers: encodings.length > 0 ? withoutHeaders(headers, /^content-(encoding|length)$/) : headers,
    body: { read: () => chunks.next().then(({ value }) => value ?? undefined), cancel: () => void source.destroy() },
  };
}

type Chunks = AsyncGenerator<Buffer, void>;

/** A stream's own iterator joins the chunks that are waiting, and drops them when the stream breaks. */
function chunksOf(source: Readable): Chunks {
  const waiting: Buffer[] = [];
  let end: { error?: unknown } | undefined;
  let wake = () => {};
  const finish = (how: { error?: unknown }) => {
    end ??= how;
    wake();
  };
  source.on("data", (chunk) => {
    waiting.push(chunk);
    wake();
  });
  source.on("end", () => finish({}));
  source.on("error", (error) => finish({ error }));
  source.on("close", () => finish({ error: new Error("other side closed") }));
  return (async function* () {
    while (waiting.length > 0 || !end) {
      if (waiting.length > 0) yield* waiting.splice(0);
      else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
    if (end.error) throw end.error;
  })();
}

async function* decode(source: Chunks, encoding: string): Chunks {
  const first = await source.next();
  if (first.done) return;
  let broken: { error: unknown } | undefined;
  // What arrived before the connection broke is decoded before the break is passed on.
  const input = Readable.from(
    (async function* () {
      yield first.value;
      try {
        yield* source;
      } catch (error) {
        broken = { error };
      }
    })(),
  );
  const decoder = decoderFor(encoding, first.value);
  try {
    yield* chunksOf(input.pipe(decoder));
  } finally {
    decoder.destroy();
  }
  if (broken) throw broken.error;
}

function decoderFor(encoding: string, start: Buffer): Transform {
  const { Z_SYNC_FLUSH, BROTLI_OPERATION_FLUSH } = zlib.constants;
  if (encoding === "br") return zlib.createBrotliDecompress({ finishFlush: BROTLI_OPERATION_FLUSH });
  const options = { finishFlush: Z_SYNC_FLUSH };
  if (encoding !== "deflate") return zlib.createGunzip(options);
  // Servers send `deflate` both with zlib's header and without.
  return ((start[0] ?? 0) & 0x0f) === 8 ? zlib.createInflate(options) : zlib.createInflateRaw(options);
}
