import { addressOf, isLoopback } from "../hosts.ts";
import { isOwnServer } from "../models/own-app.ts";
import type { OwnerTraffic } from "../traffic.ts";

/** Says so if a request that a replay lets through goes to an MCP server, whose tools may then repeat their effects. */
export function warnOfMcpServer(url: URL, traffic: OwnerTraffic, sealed: boolean): void {
  if (!/\/(mcp|sse)\/?$/.test(url.pathname) || isOwnServer(url)) return;
  const { host } = addressOf(url);
  const next = isLoopback(host) ? `list localhost${url.pathname} under http.hosts` : "take it out of http.passthrough";
  traffic.warn(
    `the MCP server at ${url.host}${url.pathname} is not taped, so ${whichReplay(sealed)} reaches it for real\n  to tape it, ${next}`,
  );
}

export const whichReplay = (sealed: boolean) => (sealed ? "this replay" : "a replay");
