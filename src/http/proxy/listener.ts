/** One port for all of a process's relays. It opens as the first child starts, and what serves it loads when one connects. */

import { type AddressInfo, createServer, type Socket } from "node:net";
import { processWide, runIn } from "../../core/scope.ts";
import type { RelayRequest } from "../../core/types/relay.ts";
import type { RelayEndpoint, RelayOwner } from "./endpoint.ts";
import type { RunAuthority } from "./trust.ts";

export interface HostedRelay {
  readonly request: RelayRequest;
  readonly owner: RelayOwner;
  readonly sealed: boolean;
  authority(): RunAuthority;
  /** Made at the first connection. */
  endpoint?: RelayEndpoint;
}

export const relayListener = processWide("http.relays", () => ({
  opened: undefined as { port: number | undefined } | undefined,
  /** By secret. */
  relays: new Map<string, HostedRelay>(),
}));

/** Undefined where this process may not listen. */
export function relayPort(): number | undefined {
  relayListener.opened ??= { port: runIn({ sealed: false }, listen) };
  return relayListener.opened.port;
}

function listen(): number | undefined {
  let serving: Promise<(socket: Socket) => void> | undefined;
  const listener = createServer({ pauseOnConnect: true, noDelay: true, allowHalfOpen: true }, async (socket) => {
    // A child that is left running must not keep this process alive.
    socket.unref().on("error", () => {});
    serving ??= import("./server.ts").then(({ relayServer }) => relayServer(relayListener.relays));
    (await serving)(socket);
  });
  listener.on("error", () => {}).unref();
  // A child's environment is made without waiting, and `listen` waits to look its host up. This is the step after that:
  // https://github.com/nodejs/node/blob/v20.x/lib/net.js
  (listener as unknown as { _listen2(address: string, port: number, family: number): void })._listen2(
    "127.0.0.1",
    0,
    4,
  );
  return (listener.address() as AddressInfo | null)?.port;
}
