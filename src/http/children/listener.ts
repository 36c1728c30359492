/**
 * One port for the relays of all of a process's children. A child's environment is made without waiting, so the port
 * must be open before any is started. What serves it loads only when a child connects.
 */

import type { Server } from "node:http";
import { type AddressInfo, createServer } from "node:net";
import { processState, processWide } from "../../core/scope.ts";
import type { RelayRequest } from "../../core/types/relay.ts";
import type { RelayEndpoint, RelayOwner } from "../proxy/endpoint.ts";

export interface ChildRelay {
  readonly request: RelayRequest;
  readonly owner: RelayOwner;
  readonly sealed: boolean;
  /** Hears of each host that the child reaches through a tunnel, and so untaped. */
  tunnelled(host: string): void;
  endpoint?: RelayEndpoint;
}

export const childListener = processWide("http.children", () => ({
  opening: undefined as Promise<void> | undefined,
  /** Undefined where this process may not listen. */
  port: undefined as number | undefined,
  /** By secret. */
  relays: new Map<string, ChildRelay>(),
}));

export function openChildListener(): Promise<void> {
  let serving: Promise<Server> | undefined;
  childListener.opening ??= processState.scopes.run({ sealed: false }, () => {
    const listener = createServer({ pauseOnConnect: true, noDelay: true, allowHalfOpen: true }, async (socket) => {
      // A child that is left running must not keep this process alive.
      socket.unref().on("error", () => {});
      serving ??= import("./serve-children.ts").then(({ serveChildren }) => serveChildren(childListener.relays));
      (await serving).emit("connection", socket.resume());
    });
    return new Promise<void>((resolve) => {
      listener
        .on("error", () => resolve())
        .unref()
        .listen({ port: 0, host: "127.0.0.1", exclusive: true }, () => {
          childListener.port = (listener.address() as AddressInfo).port;
          resolve();
        });
    });
  });
  return childListener.opening;
}
