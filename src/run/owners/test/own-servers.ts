/**
 * A server that was started before a test has none of its context. When the test calls that server over loopback, the
 * connection's port says whose request it is, and the handler runs in that scope.
 */

import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { ClientRequest, IncomingMessage, Server } from "node:http";
import type { Socket } from "node:net";
import { onDemand } from "../../../core/load/on-demand.ts";
import { processState, processWide, runIn, type Scope } from "../../../core/scope.ts";
import { once, patch, type Undo } from "../../../http/patch.ts";

type Emit = (this: unknown, event: string, ...args: unknown[]) => boolean;
type Sending = { request: object; socket: Socket };

const modules = ["node:http", "node:https"].map((name) => onDemand<{ Server: typeof Server }>(name));

const state = processWide("ownServers", () => ({
  users: 0,
  undos: [] as Undo[],
  /** Each open connection of this process, with the scope of its latest request. */
  callers: new Map<Socket, Scope | undefined>(),
}));

export function followOwnServers(): Undo {
  if (state.users++ === 0) state.undos = [watchClients(), ...modules.map((load) => enterCallers(load().Server))];
  return once(() => {
    if (--state.users === 0) for (const undo of state.undos.splice(0)) undo();
  });
}

function watchClients(): Undo {
  const { scopes } = processState;
  // undici may write a request from the context of another, which had the connection before it.
  const created = new WeakMap<object, Scope | undefined>();
  const listeners: Record<string, (message: unknown) => void> = {
    "undici:request:create": (message) => created.set((message as Sending).request, scopes.getStore()),
    "undici:client:sendHeaders": (message) =>
      note((message as Sending).socket, created.get((message as Sending).request)),
    "http.client.request.start": (message) =>
      note((message as { request: ClientRequest }).request.socket, scopes.getStore()),
  };
  for (const [name, listener] of Object.entries(listeners)) subscribe(name, listener);
  return () => {
    for (const [name, listener] of Object.entries(listeners)) unsubscribe(name, listener);
    state.callers.clear();
  };
}

function note(socket: Socket | null, scope: Scope | undefined): void {
  if (!socket || socket.destroyed) return;
  if (!state.callers.has(socket)) socket.once("close", () => state.callers.delete(socket));
  state.callers.set(socket, scope);
}

function callerOf({ remotePort, localPort }: Socket): Scope | undefined {
  if (remotePort === undefined) return undefined;
  for (const [socket, scope] of state.callers) {
    if (socket.localPort === remotePort && socket.remotePort === localPort) return scope;
  }
  return undefined;
}

function enterCallers({ prototype }: typeof Server): Undo {
  const inScope = (scope: Scope, emit: Emit): Emit =>
    function (...args) {
      return runIn(scope, () => emit.apply(this, args));
    };
  return patch(
    prototype as unknown as { emit: Emit },
    "emit",
    (emit) =>
      function (event, ...args) {
        const request = event === "request" ? (args[0] as IncomingMessage) : undefined;
        const scope = request?.socket && callerOf(request.socket);
        if (!scope) return emit.call(this, event, ...args);
        // A handler often goes on in the request's `end` event.
        patch(request as unknown as { emit: Emit }, "emit", (own) => inScope(scope, own));
        return inScope(scope, emit).call(this, event, ...args);
      },
  );
}
