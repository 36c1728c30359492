import type { Server } from "node:net";
import { addressOf, isLoopback } from "../hosts.ts";
import type { OwnerTraffic } from "../traffic.ts";

/** Says so if a request that a replay lets through goes to an MCP server, whose tools may then repeat their effects. */
export function warnOfMcpServer(url: URL, traffic: OwnerTraffic, sealed: boolean): void {
  if (!/\/(mcp|sse)\/?$/.test(url.pathname)) return;
  const { host, port } = addressOf(url);
  if (isLoopback(host) && isServedHere(port)) return;
  const next = isLoopback(host) ? `list localhost${url.pathname} under http.hosts` : "take it out of http.passthrough";
  traffic.warn(
    `the MCP server at ${url.host}${url.pathname} is not taped, so ${whichReplay(sealed)} reaches it for real\n  to tape it, ${next}`,
  );
}

export const whichReplay = (sealed: boolean) => (sealed ? "this replay" : "a replay");

/** A server in this very process is code under test. Node has no public list of a process's servers. */
export function isServedHere(port: number): boolean {
  const handles = (process as unknown as { _getActiveHandles(): Partial<Server>[] })._getActiveHandles();
  return handles.some(
    (handle) => handle.listening && (handle.address?.() as { port?: number } | undefined)?.port === port,
  );
}
