/** Which of a child's requests belong on the tape. */
import { existsSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { join } from "node:path";
import { isAgent } from "../children/recognize-agent.ts";
import { addressOf, isListed, isLoopback, isTaped } from "../hosts.ts";
import { isModelRequest } from "../models/local-servers.ts";
import { isServedHere } from "../models/own-app.ts";
import { isModelPath } from "../models/providers.ts";
import { SERVED_PORTS } from "../preload/settings.ts";
import { isDropped } from "../telemetry.ts";
import type { HostedRelay } from "./listener.ts";

/** To go on the tape; to go on untaped; to get an empty success; to be turned down; to lose its connection; or not to be known yet. */
type Fate = "tape" | "pass" | "drop" | "decline" | "cut" | "by its body";

/** What they fetch depends on their caches, so another run asks for other things. */
const PACKAGE_MANAGER = /^(npm|pnpm|yarn|corepack|pip|uv|poetry|conda|cargo|git|gradle)[/ ]/i;
const OPEN_TELEMETRY = /^OTel-/;
/** Where a cloud's SDKs look for the login of the machine itself. */
const INSTANCE_METADATA = /^169\.254\.|^metadata\.google\.internal$/;

export function fateOf(url: URL, request: IncomingMessage, relay: HostedRelay, body?: Buffer): Fate {
  const { http } = relay.owner;
  const [address, path] = [addressOf(url), url.pathname];
  const isLocal = isLoopback(address.host);
  if (isListed(http?.passthrough, address, path)) return "pass";
  if (isDropped(address, path, http, isTaped(address, path, http))) return "drop";
  if (isListed(http?.hosts, address, path)) return "tape";
  if (isLocal && isCodeUnderTest(address.port, relay)) return "pass";
  if (isModelPath(path) || (isLocal && isTaped(address, path, http))) return "tape";

  const isAside = isAsideRequest(address.host, request);
  if (!isLocal && !isAside && relay.request.tapes !== "models") return "tape";
  if (request.method === "POST" && !/^(multipart|application\/(grpc|octet|x-git))/.test(typeOf(request))) {
    if (!body) return "by its body";
    if (isModelRequest(address, path, body)) return "tape";
  }
  if (isLocal || !relay.sealed) return "pass";
  // These would try again for long after a lost connection.
  return isAside ? "decline" : "cut";
}

/** Whether a request is the machine's or a tool's own business, and no part of what the program does. */
function isAsideRequest(host: string, request: IncomingMessage): boolean {
  const userAgent = request.headers["user-agent"] ?? "";
  if (PACKAGE_MANAGER.test(userAgent) || OPEN_TELEMETRY.test(userAgent)) return true;
  return isAgentsRequest(request) || INSTANCE_METADATA.test(host);
}

/** An agent asks its maker for many things besides answers, such as updates, and does without them. */
export function isAgentsRequest({ headers }: IncomingMessage): boolean {
  return isAgent(headers["user-agent"] ?? "");
}

function typeOf({ headers }: IncomingMessage): string {
  return headers["content-type"] ?? "";
}

/** Whether the test itself, or one of the run's children, serves a port. What such a server asks of a model is taped. */
function isCodeUnderTest(port: number, relay: HostedRelay): boolean {
  if (existsSync(join(relay.authority().directory, SERVED_PORTS, String(port)))) return true;
  return relay.request.tapes !== "models" && isServedHere(port);
}
