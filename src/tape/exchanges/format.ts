import { z } from "zod";
import { isObject } from "../../core/json.ts";
import { nearest } from "../../core/nearest.ts";
import { hashSchema as blob } from "../blobs.ts";
import { blobsIn } from "./values.ts";

/** JSON in the notation of `values.ts`, which checks it as it is read. */
const value = z.unknown().optional();

/** `whole`, or cut by the `client`, cut by the `server`, or still `open` when its owner ended. */
export const ENDINGS = ["whole", "client", "server", "open"] as const;

/** What other tools call a body. */
const BODY_NAMES = /^(body|data|content)$/;

/**
 * An object that is edited by hand. A note of the user's own is passed over, but a mistyped field is refused: without it
 * the call would play as if it had no body, or no answer.
 */
function editedObject<Shape extends z.ZodRawShape>(shape: Shape) {
  return z.preprocess((given, context) => {
    for (const key of isObject(given) ? Object.keys(given) : []) {
      if (Object.hasOwn(shape, key)) continue;
      const absent = Object.keys(shape).filter((name) => !Object.hasOwn(given as object, name));
      const meant = BODY_NAMES.test(key) ? "json" : nearest(key, absent);
      if (meant && absent.includes(meant)) context.addIssue(`unknown key "${key}"; did you mean "${meant}"?`);
    }
    return given;
  }, z.object(shape));
}

const requestSchema = editedObject({
  method: z.string().min(1),
  /** A loopback host is `localhost`, with no port. Through the proxy it starts with the upstream's name: `$NAME/…`. */
  url: z.string(),
  /** The headers that select an answer, such as `range`. */
  headers: z.record(z.string(), z.string()).optional(),
  // The body is at most one of these.
  json: value,
  text: value,
  form: value,
  parts: value,
  blob: blob.optional(),
});

const responseSchema = editedObject({
  /** 101 is a WebSocket's handshake. */
  status: z.int().min(200).max(999).or(z.literal(101)),
  /** Where redirects led. */
  url: z.string().optional(),
  /** The headers that a reviewer cares about. The sidecar has the others. */
  headers: z.record(z.string(), z.union([z.string(), z.array(z.string())])).optional(),
  // The body is at most one of these.
  json: value,
  text: value,
  blob: blob.optional(),
  /** A model's streamed reply, assembled. Its events are in the sidecar. */
  reply: value,
});

const callSchema = editedObject({
  request: requestSchema,
  /** Absent when the call ended before any headers came. */
  response: responseSchema.optional(),
  /** Absent when it ended whole. */
  ended: z.enum(ENDINGS).optional(),
  error: z.object({ code: z.string().optional(), message: z.string() }).optional(),
});

/** The `exchanges` field of an attempt. */
export const exchangesSchema = z
  .object({
    /** In the order in which they began. */
    calls: z.array(callSchema),
    /**
     * MessagePack blobs with the calls' volatile or binary details. They are in order, and each covers the next `calls`
     * calls.
     */
    sidecars: z.array(z.object({ calls: z.int().positive(), blob })),
  })
  .refine(
    ({ calls, sidecars }) => sidecars.reduce((sum, sidecar) => sum + sidecar.calls, 0) === calls.length,
    "calls were added or removed by hand, so they no longer line up with their sidecars",
  );

export type StoredExchanges = z.infer<typeof exchangesSchema>;
export type StoredCall = z.infer<typeof callSchema>;
export type Ending = (typeof ENDINGS)[number];

/** Whether a status comes from the provider or the login, and says nothing about the request. */
export function isOutageStatus(status: number): boolean {
  return status >= 500 || [401, 402, 403, 408, 429].includes(status);
}

/** Whether a stored URL is that of an MCP server which flowtape stood in for. */
export function isMcpUrl(url: string): boolean {
  return /^(mcp:|\$MCP_)/.test(url);
}

/** Every blob that these exchanges need. */
export function exchangeBlobs(exchanges: StoredExchanges): string[] {
  const hashes = new Set(exchanges.sidecars.map((sidecar) => sidecar.blob));
  for (const { request, response } of exchanges.calls) {
    const parts: { blob?: unknown }[] = Array.isArray(request.parts) ? request.parts : [];
    for (const holder of [request, response, ...parts]) {
      if (typeof holder?.blob === "string") hashes.add(holder.blob);
    }
    blobsIn([request, response], hashes);
  }
  return [...hashes];
}

/**
 * The kinds of traffic that a recording captures today, and that the first release did not. An attempt lists them. Under
 * a tape that lacks `mcp`, a replay starts the real servers, as the flowtape that made the tape did. Under one that
 * lacks `child-hosts`, a child's request to another server than a model fails as a connection does, and is no miss.
 */
export const CAPTURED_KINDS = ["child-hosts", "children", "http2", "mcp", "ollama", "websocket"];
