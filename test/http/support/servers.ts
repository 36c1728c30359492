import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** A server on loopback that lasts as long as the test. `handle` gets the request with its `body` read. */
export async function serve(handle, { tls = undefined } = {}) {
  const requests = [];
  const listener = async (request, response) => {
    request.body = Buffer.concat(await request.toArray().catch(() => []));
    requests.push(request);
    await handle(request, response, requests.length);
  };
  const server = tls ? https.createServer(tls, listener) : http.createServer(listener);
  const seen = { connections: 0 };
  server.on("connection", () => seen.connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  const { port } = server.address();
  return { url: `${tls ? "https" : "http"}://127.0.0.1:${port}`, port, requests, seen, server };
}

/** Resolves every name to loopback, where the test's own server stands in for a remote host. */
export const lookup = (_, options, done) =>
  options.all ? done(null, [{ address: "127.0.0.1", family: 4 }]) : done(null, "127.0.0.1", 4);

/** A request that is written to a socket by hand, which flowtape cannot tape. */
export function viaSocket(url) {
  const { hostname: host, port, pathname } = new URL(url);
  const socket = net.connect({ host, port: Number(port), lookup });
  socket.write(`POST ${pathname} HTTP/1.1\r\nhost: ${host}\r\ncontent-length: 2\r\nconnection: close\r\n\r\n`);
  socket.write("{}");
  return socket.toArray();
}

export function json(response, value, status = 200, headers = {}) {
  const body = JSON.stringify(value);
  response.writeHead(status, {
    "content-type": "application/json",
    "content-length": Buffer.byteLength(body),
    ...headers,
  });
  response.end(body);
}

export function sse(value, name = undefined) {
  return `${name ? `event: ${name}\n` : ""}data: ${typeof value === "string" ? value : JSON.stringify(value)}\n\n`;
}

export function chatDelta(delta, more = {}) {
  const choice = { index: 0, delta: typeof delta === "string" ? { content: delta } : delta, ...more };
  return sse({ id: "chatcmpl-1", object: "chat.completion.chunk", created: 1, model: "gpt-test", choices: [choice] });
}

/** Sends each chunk by itself. */
export async function stream(response, chunks, { end = true } = {}) {
  if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
  for (const chunk of chunks) {
    response.write(chunk);
    await new Promise((resolve) => setTimeout(resolve, 8));
  }
  if (end) response.end();
}

let certificate: { key: string; cert: string } | undefined;

/** Self-signed, for 127.0.0.1 and `model.invalid`. */
export function testCertificate() {
  if (certificate) return certificate;
  const directory = mkdtempSync(join(tmpdir(), "flowtape-tls-"));
  const [key, cert] = [join(directory, "key.pem"), join(directory, "cert.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=model.invalid";
  const names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:model.invalid"];
  execFileSync("openssl", [...request.split(" "), ...names, "-keyout", key, "-out", cert], { stdio: "pipe" });
  certificate = { key: readFileSync(key, "utf8"), cert: readFileSync(cert, "utf8") };
  rmSync(directory, { recursive: true });
  return certificate;
}
