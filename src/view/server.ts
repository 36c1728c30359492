import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { codeOf, FlowtapeError, messageOf, UsageError } from "../core/errors.ts";
import { randomBytes, timingSafeEqual } from "../core/load/crypto.ts";
import { printable } from "../core/text.ts";
import type { SiteOptions } from "./catalog.ts";
import type { Viewer } from "./index.ts";
import { page } from "./page.ts";
import { Site } from "./site.ts";

const USUAL_PORT = 4747;

/**
 * The `Host` headers that are answered. Any port is allowed, since a tunnel may change it. Any other name means that a
 * website has pointed its own domain at this machine.
 */
const LOCAL_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i;

const HEADERS = {
  allow: "GET",
  "cache-control": "no-store",
  "content-security-policy": "frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

type Reply = [status: number, body: string, type?: string];

const refusal = (status: number, problem: string): Reply => [status, JSON.stringify({ problem })];

interface Served {
  site: Site;
  html: string;
  /** `/TOKEN`, which every path must start with. Other users of the machine can reach the port, but cannot guess this. */
  root: string;
}

function isUnder(root: string, path: string): boolean {
  const [expected, given] = [Buffer.from(`${root}/`), Buffer.from(path).subarray(0, root.length + 1)];
  return given.length === expected.length && timingSafeEqual(given, expected);
}

async function reply(
  { method, url: path = "", headers }: IncomingMessage,
  { site, html, root }: Served,
): Promise<Reply> {
  if (!LOCAL_HOST.test(headers.host ?? "")) return refusal(403, "Open this page as 127.0.0.1 or localhost.");
  if (!isUnder(root, path)) return refusal(403, "Open the whole address that flowtape printed, with its token.");
  const url = path.slice(root.length);
  if (method !== "GET") return refusal(405, "This page is read-only.");
  if (url.split("?")[0] === "/") return [200, html, "text/html"];
  if (!url.startsWith("/api/")) return refusal(404, "There is no such page.");
  // Refuse other websites. They could not read the answer, but a request for freshness would run the project's flows.
  if (/^(cross|same)-site$/.test(String(headers["sec-fetch-site"]))) {
    return refusal(403, "Only the viewer's own page may ask.");
  }
  try {
    return [200, (await site.answer(url.slice("/api/".length))).json];
  } catch (error) {
    const problem = printable(messageOf(error));
    if (!(error instanceof FlowtapeError)) return refusal(500, problem);
    // A corrupt tape is something for the page to show, so that error is sent with status 200.
    return refusal(error.code === "not_shown" ? 404 : 200, problem);
  }
}

/** Starts the server. With no `port` it takes the default port if that is free, and else any free one. */
export async function serve(options: SiteOptions, port: number | undefined): Promise<Viewer> {
  const site = new Site(options);
  const served = { site, html: page(), root: `/${randomBytes(16).toString("hex")}` };
  const server = createServer(async (request, response) => {
    const [status, body, type = "application/json"] = await reply(request, served);
    response.writeHead(status, { ...HEADERS, "content-type": `${type}; charset=utf-8` }).end(body);
  });
  const listen = (at: number) => once(server.listen(at, "127.0.0.1"), "listening");
  await listen(port ?? USUAL_PORT).catch((error) => {
    if (port === undefined) return listen(0);
    const cause = codeOf(error) === "EADDRINUSE" ? "is in use" : `cannot be used (${messageOf(error)})`;
    throw new UsageError("port_unusable", `port ${port} ${cause}`, "take any free one: --port 0");
  });
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${bound.address}:${bound.port}${served.root}/`,
    close: async () => {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await Promise.all([closed, site.checker.stop()]);
    },
  };
}
