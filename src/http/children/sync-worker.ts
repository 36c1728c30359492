/** The worker thread that answers the children for which the main thread is waiting. See `sync-child.ts`. */

import { type AddressInfo, createServer } from "node:net";
import { type MessagePort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { CONNECTIONS, type Opening, type OwnerCopy, PORT, REPORTS, type ToWorker } from "./sync-protocol.ts";

const { channel, shared } = workerData as { channel: MessagePort; shared: Int32Array };
const owners = new Map<number, OwnerCopy>();
const openings = new Map<string, Opening>();
let serving: Promise<typeof import("./worker-relays.ts")> | undefined;

function raise(position: number, value: number): void {
  Atomics.add(shared, position, value);
  Atomics.notify(shared, position);
}

async function handle(message: ToWorker): Promise<void> {
  if (message.type === "forget") owners.delete(message.id);
  else if (message.type === "open") {
    if (message.copy) owners.set(message.id, message.copy);
    for (const position of message.used) owners.get(message.id)?.used.add(position);
    openings.set(message.secret, message);
  } else {
    openings.delete(message.secret);
    if (!message.isAwaited) return;
    channel.postMessage(await (await serving)?.close(message.secret));
    raise(REPORTS, 1);
  }
}

channel.on("message", handle);

// Most children never connect, so all that serves them loads only when one does.
const listener = createServer({ pauseOnConnect: true, noDelay: true, allowHalfOpen: true }, async (socket) => {
  raise(CONNECTIONS, 1);
  socket.on("error", () => {});
  for (let next = receiveMessageOnPort(channel); next; next = receiveMessageOnPort(channel)) void handle(next.message);
  serving ??= import("./worker-relays.ts");
  const relays = await serving;
  for (const opening of openings.values()) {
    const owner = owners.get(opening.id);
    if (owner) relays.open(opening, owner);
  }
  relays.serve(socket);
});
listener.on("error", () => raise(PORT, -1));
listener.listen(0, "127.0.0.1", () => raise(PORT, (listener.address() as AddressInfo).port));
