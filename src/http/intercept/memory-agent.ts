/** Catches a `node:http` request at its socket: for a WebSocket, which needs one, and below a user's mocks. */
import type { Agent, RequestOptions } from "node:http";
import type { Route } from "../route.ts";
import { MemorySocket } from "../transports/memory-socket.ts";
import type { Request } from "./nock-call.ts";
import { isMocksAgent, unmockedClientRequest } from "./user-mocks.ts";

export interface HttpModule {
  Agent: new () => Agent;
  globalAgent: Agent;
}

const memoryAgents = new WeakSet<object>();

/** The options with which a request's connection, if it comes to make one, is answered by `route`. */
export function withMemoryAgent(options: RequestOptions, route: Route, module: HttpModule): RequestOptions {
  const mocks = isMocksAgent(options.agent) ? options.agent : undefined;
  const usersAgent = mocks ? mocks.customAgent : options.agent;
  if (usersAgent && memoryAgents.has(usersAgent as Agent)) return options;
  const real = { _defaultAgent: module.globalAgent, ...options, agent: usersAgent, timeout: undefined };
  // The real call must not meet the mocks a second time.
  const request: Request = (sent) => new (unmockedClientRequest())(sent as RequestOptions);
  const createConnection = () => {
    const pair = MemorySocket.pair();
    const [client] = pair;
    import("../transports/http1-server.ts").then(({ serveHttp1 }) => {
      client.emit("connect");
      serveHttp1(pair, route, request, real);
    });
    return client;
  };
  const agent = Object.assign(new module.Agent(), { createConnection });
  memoryAgents.add(agent);
  if (!mocks) return { ...options, agent };
  mocks.customAgent = agent;
  return options;
}
