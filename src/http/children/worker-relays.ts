import { codeOf, messageOf } from "../../core/errors.ts";
import { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import { MemoryBlobs } from "../../tape/blobs.ts";
import type { Call } from "../call.ts";
import { threadSpending } from "../models/thread-purse.ts";
import type { RelayOwner } from "../proxy/endpoint.ts";
import type { HostedRelay } from "../proxy/listener.ts";
import { relayServer } from "../proxy/server.ts";
import { OwnerTraffic } from "../traffic.ts";
import type { Opening, OwnerCopy, WorkerCall, WorkerReport } from "./sync-protocol.ts";

/** The relays in the worker thread. Each plays or sends as its owner would, and notes every call for the main thread. */
const relays = new Map<string, HostedRelay & { report: WorkerReport }>();

export const serve = relayServer(relays);

export function open({ secret, request, sealed, env, costLimit, authority }: Opening, copy: OwnerCopy): void {
  if (relays.has(secret)) return;
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  const report: WorkerReport = { calls: [], problems: [], warnings: [] };
  const refuse = (problem: string) => report.problems.push(problem);
  const blobs = new MemoryBlobs();
  for (const content of copy.tape?.blobs ?? []) blobs.put(content);
  const traffic = new OwnerTraffic({
    owner: copy.owner,
    http: copy.http,
    remedy: () => "record it again",
    play: () => copy.tape && { exchanges: copy.tape.exchanges, blobs, used: copy.used },
    record: copy.records ? blobs : undefined,
    pairs: copy.pairs,
    redactor: new Redactor(),
    places: new PathPlaceholders(copy.paths),
    warn: () => {},
    ...(costLimit && threadSpending(copy, costLimit, refuse)),
  });
  const owner: RelayOwner = {
    ...traffic.asRelayOwner(),
    answer: (call) => traffic.answer(noting(call, report.calls)),
    refuse,
    warn: (warning) => report.warnings.push(warning),
  };
  relays.set(secret, { request, sealed, owner, report, authority: () => authority });
}

export async function close(secret: string): Promise<WorkerReport> {
  const relay = relays.get(secret);
  relays.delete(secret);
  await relay?.endpoint?.close();
  return relay?.report ?? { calls: [], problems: [], warnings: [] };
}

/** The call, with all that the network answers copied into `calls`. */
function noting(call: Call, calls: WorkerCall[]): Call {
  const { method, url, launch, mcp } = call;
  const body = Buffer.from(call.body);
  const noted: WorkerCall = { method, url, launch, mcp, headers: call.headers(), body, chunks: [] };
  calls.push(noted);
  const broken = (signal: AbortSignal) => (error: unknown) => {
    if (!signal.aborted) noted.ending = { code: codeOf(error), message: messageOf(error) };
    throw error;
  };
  const send: Call["send"] = async (headers, signal) => {
    noted.isSent = true;
    signal.addEventListener("abort", () => {
      if (signal.reason?.name === "TimeoutError") noted.ending = "timeout";
    });
    const { body, ...head } = await call.send(headers, signal).catch(broken(signal));
    noted.reply = head;
    const read = async () => {
      const chunk = await (async () => body.read())().catch(broken(signal));
      if (chunk) noted.chunks.push(Uint8Array.from(chunk));
      else if (!signal.aborted) noted.ending = "whole";
      return chunk;
    };
    return { ...head, body: { read, cancel: () => body.cancel() } };
  };
  return { ...call, send };
}
