import type { IncomingMessage, Server } from "node:http";
import { connect, type Socket } from "node:net";
import { addressOf, parseUrl, reconnected } from "../hosts.ts";
import { RelayEndpoint } from "../proxy/endpoint.ts";
import { relayServer } from "../proxy/proxy.ts";
import type { ChildRelay } from "./listener.ts";

/** The server behind the relays of children. It also tunnels HTTPS for a recording's children, to learn where they go. */
export function serveChildren(relays: ReadonlyMap<string, ChildRelay>): Server {
  const server = relayServer((secret) => {
    const relay = relays.get(secret);
    if (relay) relay.endpoint ??= new RelayEndpoint(relay.request, relay.owner, relay.sealed);
    return relay?.endpoint;
  });
  return server.on("connect", (request: IncomingMessage, client: Socket, head: Buffer) => {
    const login = Buffer.from(
      request.headers["proxy-authorization"]?.slice("Basic ".length) ?? "",
      "base64",
    ).toString();
    const relay = relays.get(login.split(":")[0] as string);
    const url = parseUrl(`https://${request.url}`);
    client.on("error", () => {});
    if (!relay || relay.sealed || !url) {
      client.end(
        'HTTP/1.1 407 Proxy Authentication Required\r\nproxy-authenticate: Basic realm="flowtape"\r\nconnection: close\r\n\r\n',
      );
      return;
    }
    relay.tunnelled(url.host);
    const upstream = connect(addressOf(new URL(reconnected(url.href))), () => {
      client.write("HTTP/1.1 200 Connection Established\r\n\r\n");
      upstream.write(head);
      client.pipe(upstream).pipe(client);
    });
    upstream
      .unref()
      .on("error", () => (upstream.bytesRead > 0 ? client.destroy() : client.end("HTTP/1.1 502 Bad Gateway\r\n\r\n")));
    client.on("close", () => upstream.destroy());
  });
}
