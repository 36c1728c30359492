/** What a user's own msw or nock answers is neither recorded nor played. Only what it lets through is. */
import type * as Http from "node:http";
import { onDemand } from "../../core/load/on-demand.ts";

const http = onDemand<typeof Http>("node:http");

/** Whether the global `fetch` is that of `@mswjs/interceptors`, on which msw and nock 14 are built. */
export function isFetchMocked(realm: object = globalThis): boolean {
  // It keeps each interceptor that is in place under a global symbol.
  return Object.getOwnPropertySymbols(realm).some(({ description }) =>
    /^fetch(-interceptor)?$/.test(description ?? ""),
  );
}

/** msw and nock both replace `ClientRequest` while they are in place. */
export function isNodeHttpMocked(): boolean {
  return http().ClientRequest !== unmockedClientRequest();
}

export function unmockedClientRequest(): typeof Http.ClientRequest {
  const { ClientRequest, OutgoingMessage } = http();
  const isNodes = (prototype: object) => Object.getPrototypeOf(prototype) === OutgoingMessage.prototype;
  let prototype: object | null = ClientRequest.prototype;
  while (prototype && !isNodes(prototype)) prototype = Object.getPrototypeOf(prototype);
  return (prototype?.constructor ?? ClientRequest) as typeof Http.ClientRequest;
}

/** The agent that `@mswjs/interceptors` gives a request. What no mock answers goes to its `customAgent`. */
export function isMocksAgent(agent: unknown): agent is { customAgent: Http.RequestOptions["agent"] } {
  return typeof agent === "object" && agent !== null && "customAgent" in agent && "onRequest" in agent;
}
