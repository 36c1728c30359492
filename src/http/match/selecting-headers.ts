/** The request headers that select an answer. They are stored with the request, and tell equal requests apart. */
import { byCodeUnit } from "../../core/fs/paths.ts";
import { isCookieHeader, isCredentialHeader } from "../../core/redact/names.ts";
import type { Header } from "../exchange.ts";
import { IDENTITY_HEADER } from "../mcp/stand-in-protocol.ts";

/** By name, in lower case. */
export type SelectingHeaders = Record<string, string>;

/** An SDK sets these by itself, so an upgrade can change them under an unchanged program. */
const API_VERSION = /^(anthropic|openai|stripe|notion|x-ms)-(beta|version)$|(^|-)api-version$/;

const SELECTING = new RegExp(
  [
    "^(accept|accept-language|prefer|range|content-range|last-event-id|depth|destination|soapaction)$",
    "^if-(match|none-match|modified-since|unmodified-since|range)$",
    "^x-(http-method(-override)?|method-override|ms-range|amz-(target|copy-source(-range)?))$",
    "^x-goog-(fieldmask|request-params|copy-source|if-.+|upload-(command|offset|protocol))$",
    "(^|-)(continuation|cursor|page|offset|(continuation|page|next|paging|pagination)-?token)$",
    // flowtape's own, which place a message in its conversation.
    `^(websocket-(number|message)|${IDENTITY_HEADER})$`,
    API_VERSION.source,
  ].join("|"),
);

/** `more` are the names in the config's `http.headers`. Undefined when the request has none. */
export function selectingHeaders(
  headers: readonly Header[],
  more: readonly string[] = [],
): SelectingHeaders | undefined {
  const found = new Map<string, string>();
  for (const [given, value] of headers) {
    const name = given.toLowerCase();
    const isListed =
      more.some((listed) => listed.toLowerCase() === name) && !isCredentialHeader(name) && !isCookieHeader(name);
    if (!isListed && !SELECTING.test(name)) continue;
    found.set(name, found.has(name) ? `${found.get(name)}, ${value}` : value);
  }
  const selecting = [...found]
    .map(([name, value]) => [name, byValue(name, value.trim())] as const)
    .filter(([, value]) => value !== "");
  return selecting.length > 0 ? Object.fromEntries(selecting.sort(([a], [b]) => byCodeUnit(a, b))) : undefined;
}

/** What clients send when their caller chose nothing: fetch and Python's, axios, and Java's. */
const ANYTHING = ["*", "*/*", "application/json, text/plain, */*", "text/html, image/gif, image/jpeg, */*; q=0.2"];

function byValue(name: string, value: string): string {
  if (!/^accept|-beta$/.test(name)) return value;
  const items = value.split(",").map((item) => item.trim());
  if (name.startsWith("accept")) return ANYTHING.includes(items.join(", ")) ? "" : items.join(", ");
  // The `oauth` beta says how the client logged in, and a replay logs in with a placeholder key.
  return items
    .filter((item) => !item.startsWith("oauth-"))
    .sort()
    .join(",");
}

/** Whether two requests that differ in these headers may be one request, between two versions of a client or a server. */
export function mayBeClientsDoing(names: string[], recorded: SelectingHeaders = {}, sent: SelectingHeaders = {}) {
  return names.every(
    (name) =>
      API_VERSION.test(name) || name === IDENTITY_HEADER || (name === "accept" && !(recorded.accept && sent.accept)),
  );
}
