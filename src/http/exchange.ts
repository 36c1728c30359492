import type { PathPlaceholders } from "../core/redact/path-placeholders.ts";

import type { Ending } from "../tape/exchanges/format.ts";

/** A name and a value. A name may come more than once. */
export type Header = [name: string, value: string];

export interface ExchangeRequest {
  method: string;
  url: string;
  headers: Header[];
  /** Those of its headers that select an answer, by name. */
  selecting?: Record<string, string>;
  body: Uint8Array;
}

export interface ExchangeResponse {
  status: number;
  statusText?: string;
  headers: Header[];
  /** Decoded, whatever a `content-encoding` header says. */
  body: Uint8Array;
  /** The size of each piece in which the body arrived; by default it is one piece. */
  chunks?: number[];
  /** Where redirects led. */
  url?: string;
}

/** One request and its response, in plain form. */
export interface Exchange {
  request: ExchangeRequest;
  /** Absent when the call ended before any headers came. */
  response?: ExchangeResponse;
  ended: Ending;
  /** The network's error, when `ended` is `server`. When it is `client`, it says that the client had timed out. */
  error?: { code?: string; message: string };
  /** The wait before the headers, before each chunk, and before the end. */
  delaysMs?: number[];
  /** The directories to hide in it, which for a child include those of its launch. */
  places?: PathPlaceholders;
  /** True when it was read from a tape: its directories are placeholders already, and must not be hidden again. */
  placesHidden?: boolean;
  /**
   * True when a replayed request must have the same selecting headers. It is not set on what another tool recorded,
   * through another client, nor on a tape of format 1.
   */
  matchesHeaders?: boolean;
  /** True when `selecting` lacks no header that counts. Format 2 stored only those that it knew. */
  hasAllHeaders?: boolean;
  /** The request is a known agent program's, so its system prompt and tools are that program's own. */
  isAgents?: boolean;
}

/** What became of a request: its response, if it got one, and how that ended. */
export type Answer = Omit<Exchange, "request">;

export const NO_BYTES: Uint8Array = new Uint8Array(0);

export function headerValue(headers: readonly Header[], name: string): string | undefined {
  return headers.find(([given]) => given.toLowerCase() === name)?.[1];
}

export function withoutHeaders(headers: readonly Header[], names: RegExp): Header[] {
  return headers.filter(([name]) => !names.test(name));
}

/** Headers that describe one connection, not the message. */
export const HOP_HEADER = /^(connection|keep-alive|proxy-connection|te|trailer|transfer-encoding|upgrade)$/i;

export function mayHaveBody(method: string, status: number): boolean {
  return method !== "HEAD" && status !== 204 && status !== 205 && status !== 304;
}

/** Pairs up a flat list of names and values, as `rawHeaders` is. */
export function pairHeaders(flat: readonly (string | Buffer)[]): Header[] {
  const text = (index: number) => flat[index]?.toString("latin1") ?? "";
  return Array.from({ length: flat.length >> 1 }, (_, pair) => [text(pair * 2).toLowerCase(), text(pair * 2 + 1)]);
}

/** By name, with a list where a name comes more than once. */
export function groupHeaders(headers: readonly Header[]): Record<string, string | string[]> {
  const groups = new Map<string, string | string[]>();
  for (const [name, value] of headers) {
    const earlier = groups.get(name);
    groups.set(name, earlier === undefined ? value : [earlier, value].flat());
  }
  return Object.fromEntries(groups);
}

export function ungroupHeaders(groups: Record<string, unknown>): Header[] {
  return Object.entries(groups).flatMap(([name, values]) =>
    [values ?? []].flat().map((value): Header => [name.toLowerCase(), String(value)]),
  );
}

/** Headers in any of the shapes that clients take: an object, a flat list, or pairs. */
export function ungroupAnyHeaders(headers: unknown): Header[] {
  if (typeof headers !== "object" || headers === null) return [];
  if (!(Symbol.iterator in headers)) return ungroupHeaders(headers as Record<string, unknown>);
  const items = [...(headers as Iterable<unknown>)];
  const pairs = Array.isArray(items[0]) ? items : items.flatMap((name, at) => (at % 2 ? [] : [[name, items[at + 1]]]));
  return (pairs as [string, unknown][]).flatMap(([name, values]) => ungroupHeaders({ [name]: values }));
}

/** Makes a `content-length` header, if there is one, say `length`. */
export function withLength(headers: Header[], length: number): Header[] {
  return headers.map((header) => (header[0] === "content-length" ? [header[0], String(length)] : header));
}
