/**
 * While this thread waits for a child, as in `execSync`, it cannot answer that child. So a worker thread does, from a
 * copy of the tape. Afterwards its calls are made again here, with the answers that it got, to be counted and stored.
 */

import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from "node:worker_threads";
import { orNothing } from "../../core/fallible.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import { getOrInsert } from "../../core/memo.ts";
import { processWide, runIn } from "../../core/scope.ts";
import { exchangeBlobs } from "../../tape/exchanges/format.ts";
import { networkError, type Reply, timeoutError } from "../call.ts";
import { newSecret } from "../proxy/addresses.ts";
import { runAuthority } from "../proxy/trust.ts";
import { completed, relaySettings } from "../proxy/variables.ts";
import type { OwnerTraffic } from "../traffic.ts";
import { ChildWatch } from "./child-watch.ts";
import type { Command } from "./command.ts";
import {
  CONNECTIONS,
  type OwnerCopy,
  PORT,
  REPORTS,
  type ToWorker,
  type WorkerCall,
  type WorkerReport,
} from "./sync-protocol.ts";

const LONGEST_WAIT_MS = 30_000;

const state = processWide("http.syncChildren", () => ({
  worker: undefined as { channel: MessagePort; shared: Int32Array } | undefined,
  owners: new WeakMap<OwnerTraffic, number>(),
  count: 0,
}));

function startWorker(): NonNullable<typeof state.worker> {
  const shared = new Int32Array(new SharedArrayBuffer(12));
  const { port1, port2 } = new MessageChannel();
  // It gets none of this process's options, which may preload a test runner or flowtape itself.
  const options = { workerData: { channel: port2, shared }, transferList: [port2], execArgv: [], env: {} };
  runIn({ sealed: false }, () =>
    new Worker(builtProgram("http/children/sync-worker.js"), options).on("error", () => {}).unref(),
  );
  port1.unref();
  Atomics.wait(shared, PORT, 0, LONGEST_WAIT_MS);
  return { channel: port1, shared };
}

/** Calls `run`, which blocks until the child has ended, with a command that leads to the owner's relay. */
export function relaySyncChild<T>(given: Command, traffic: OwnerTraffic, run: (command: Command) => T): T {
  state.worker ??= startWorker();
  const { channel, shared } = state.worker;
  const port = Atomics.load(shared, PORT);
  if (port <= 0 || traffic.hasEnded) return run(given);
  const tell = (message: ToWorker) => channel.postMessage(message);
  const watch = new ChildWatch(given, traffic);
  const { sealed } = watch;
  const secret = newSecret();
  const request = completed(watch.request, traffic.asRelayOwner(), sealed);
  const copy = state.owners.has(traffic) ? undefined : copyOf(traffic);
  const id = getOrInsert(state.owners, traffic, () => ++state.count);
  if (copy) traffic.beforeClose(async () => tell({ type: "forget", id }));
  const connections = Atomics.load(shared, CONNECTIONS);
  const reports = Atomics.load(shared, REPORTS);
  tell({
    type: "open",
    secret,
    request,
    sealed,
    authority: runAuthority(),
    id,
    copy,
    used: [...(orNothing(() => traffic.playable?.used) ?? [])],
    costLimit: traffic.costLimit,
    env: { ...process.env },
  });
  try {
    return run(watch.commandFor(relaySettings({ port, secret, http: traffic.http }, request)));
  } finally {
    const isAwaited = Atomics.load(shared, CONNECTIONS) > connections;
    tell({ type: "close", secret, isAwaited });
    if (isAwaited) Atomics.wait(shared, REPORTS, reports, LONGEST_WAIT_MS);
    const report = isAwaited ? (receiveMessageOnPort(channel)?.message as WorkerReport | undefined) : undefined;
    if (report) takeReport(report, traffic);
    else if (isAwaited)
      traffic.refuse(`the requests of ${watch.name} were lost\n  start it asynchronously, as with execFile or spawn`);
  }
}

function copyOf(traffic: OwnerTraffic): OwnerCopy {
  const { owner, records, pairs, http, places } = traffic;
  // A damaged tape is reported when the calls are made again.
  const tape = orNothing(() => {
    const { exchanges, blobs } = traffic.playable ?? {};
    return exchanges && blobs && { exchanges, blobs: exchangeBlobs(exchanges).map((hash) => blobs.get(hash)) };
  });
  return { owner, records, pairs, http, paths: places.paths, tape, used: new Set() };
}

function takeReport({ calls, problems, warnings }: WorkerReport, traffic: OwnerTraffic): void {
  for (const problem of problems) traffic.refuse(problem);
  for (const warning of warnings) traffic.warn(warning);
  const repeated = Promise.allSettled(calls.map((call) => repeat(call, traffic)));
  traffic.beforeClose(() => repeated);
}

async function repeat(
  { headers, isSent, reply, chunks, ending, ...call }: WorkerCall,
  traffic: OwnerTraffic,
): Promise<void> {
  const unread = [...chunks];
  const failure = typeof ending === "object" ? networkError(ending) : undefined;
  // Any other reply was cut by the child.
  const hasServerEnded = ending !== undefined && ending !== "timeout";
  const client = new AbortController();
  const read = () => {
    if (unread.length === 0 && failure) throw failure;
    return unread.shift() ?? (hasServerEnded ? undefined : new Promise<undefined>(() => {}));
  };
  const send = async (): Promise<Reply> => {
    if (!reply) throw failure ?? networkError({ message: "the child did not wait for the answer" });
    return { ...reply, body: { read, cancel() {} } };
  };
  const { body } = await traffic.answer({
    ...call,
    headers: () => headers,
    sealed: !isSent,
    isPaid: isSent,
    isAnswered: true,
    signal: client.signal,
    send,
  });
  for (const _ of isSent ? chunks : []) await body.read();
  if (isSent && hasServerEnded) await body.read();
  else if (ending === "timeout") client.abort(timeoutError());
  else body.cancel();
}
