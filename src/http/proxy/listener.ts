/**
 * One port for all of a process's relays. A child's environment is made without waiting, so the port must be open before
 * any is started. What serves it loads only when a child connects.
 */

import { type AddressInfo, createServer, type Socket } from "node:net";
import type { Awaitable } from "../../core/awaitable.ts";
import { processState, processWide } from "../../core/scope.ts";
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
  /** Null once it has been opened, or has failed to open. */
  opening: undefined as Promise<void> | null | undefined,
  /** Undefined where this process may not listen. */
  port: undefined as number | undefined,
  /** By secret. */
  relays: new Map<string, HostedRelay>(),
}));

export function openRelayListener(): Awaitable<void> {
  if (relayListener.opening === null) return;
  let serving: Promise<(socket: Socket) => void> | undefined;
  relayListener.opening ??= processState.scopes.run({ sealed: false }, () => {
    const listener = createServer({ pauseOnConnect: true, noDelay: true, allowHalfOpen: true }, async (socket) => {
      // A child that is left running must not keep this process alive.
      socket.unref().on("error", () => {});
      serving ??= import("./server.ts").then(({ relayServer }) => relayServer(relayListener.relays));
      (await serving)(socket);
    });
    return new Promise<void>((resolve) => {
      listener
        .on("error", () => resolve())
        .unref()
        .listen({ port: 0, host: "127.0.0.1", exclusive: true }, () => {
          relayListener.port = (listener.address() as AddressInfo).port;
          resolve();
        });
    }).then(() => {
      relayListener.opening = null;
    });
  });
  return relayListener.opening;
}
