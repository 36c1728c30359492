/** Catches what a user's msw or nock lets through. Those take a `node:http` request first, and pass it on to a socket. */
import type { Agent, RequestOptions } from "node:http";
import { groupHeaders, type Header } from "../exchange.ts";
import type { Responder } from "../responder.ts";
import { MemorySocket } from "../transports/memory-socket.ts";
import { nockRequest, type Request } from "./nock-call.ts";
import { isMocksAgent, unmockedClientRequest } from "./user-mocks.ts";

export type HttpModule = Pick<typeof import("node:http"), "Agent" | "globalAgent">;

const ownAgents = new WeakSet<object>();

/** The options with which a request that no mock answers goes on to `responder`, as any other `node:http` request does. */
export function belowMocks(options: RequestOptions, responder: Responder, module: HttpModule): RequestOptions {
  const mocks = isMocksAgent(options.agent) ? options.agent : undefined;
  const usersAgent = mocks ? mocks.customAgent : options.agent;
  if (usersAgent && ownAgents.has(usersAgent as Agent)) return options;

  const real = { _defaultAgent: module.globalAgent, ...options, agent: usersAgent, timeout: undefined };
  // The real call must not meet the mocks a second time.
  const unmocked: Request = (sent) => new (unmockedClientRequest())(sent as RequestOptions);
  const createConnection = () => {
    const [client, server] = MemorySocket.pair();
    const open = (method: string, headers: Header[]) => {
      const request = nockRequest(responder, { ...real, method, headers: groupHeaders(headers) }, unmocked);
      return request.on("error", (error) => client.destroy(error));
    };
    import("../proxy/pass.ts").then(({ passConnection }) => {
      client.emit("connect");
      if (!client.destroyed) passConnection(open, server);
    });
    return client;
  };
  const agent = Object.assign(new module.Agent(), { createConnection });
  ownAgents.add(agent);
  if (!mocks) return { ...options, agent };
  mocks.customAgent = agent;
  return options;
}
