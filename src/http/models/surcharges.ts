/** Reads from a reply what a provider charges for beyond its tokens at the standard rate. */

import type { JsonObject } from "../../core/json.ts";
import { fieldsOf, itemsOf } from "./parts.ts";

export interface Surcharges {
  /** The service tier, such as `priority`, if it is not the standard one. */
  tier?: string;
  /** By name, how often each of the provider's own paid tools was used. */
  toolUses: Map<string, number>;
  /** How many of the tokens written to Anthropic's cache stay there for an hour, which costs more. */
  hourCacheTokens: number;
}

const STANDARD_TIER = /^(default|auto|standard(_only)?|on_demand|\w*unspecified)$/;
/** The items of a Responses reply that have a fee. The other tools cost only tokens. */
const PAID_ITEM = /^(web_search|x_search|file_search|code_interpreter|image_generation)_call$/;
const FREE_TOOL = /^(web_fetch|tool_search)/;
/** These Chat Completions models search once for each request, and their usage does not say so. */
const SEARCHING_MODEL = /^gpt-.*-search-(preview|api)/;

/** `events` are the reply, or the events of its stream. */
export function surchargesOf(events: JsonObject[], request: JsonObject, model = ""): Surcharges {
  const replies = events.map((event) =>
    fieldsOf(event.response ?? (event.type === "message_start" ? event.message : event)),
  );
  const toolUses = new Map([...paidItems(events, replies), ...countedTools(replies)]);
  const searches = SEARCHING_MODEL.test(model) ? 1 : groundedSearches(replies, model);
  if (searches > 0) toolUses.set("web_search", searches);
  const hourCacheTokens = replies
    .map((reply) => fieldsOf(fieldsOf(reply.usage).cache_creation).ephemeral_1h_input_tokens)
    .findLast((tokens) => typeof tokens === "number");
  return { tier: tierOf(replies, request), toolUses, hourCacheTokens: hourCacheTokens ?? 0 };
}

/** A provider may serve a request at another tier than it asked for, so the request counts only if the reply is silent. */
function tierOf(replies: JsonObject[], request: JsonObject): string | undefined {
  const latestFirst = [...replies.toReversed(), request];
  const places = latestFirst.flatMap((one) => [one, fieldsOf(one.usage), fieldsOf(one.usageMetadata)]);
  // Anthropic reports its fast mode beside the tier.
  if (places.find((place) => typeof place.speed === "string")?.speed === "fast") return "fast";
  const named = places
    .flatMap((place) => [place.service_tier, place.serviceTier, fieldsOf(place.serviceTier).type, place.trafficType])
    .find((name) => typeof name === "string");
  const tier = named?.toLowerCase().replace(/^on_demand_/, "");
  return tier && !STANDARD_TIER.test(tier) ? tier : undefined;
}

/** Anthropic and OpenRouter count the uses in the reply's usage. Later figures replace earlier ones. */
function countedTools(replies: JsonObject[]): [string, number][] {
  const counts = replies.flatMap((reply) => Object.entries(fieldsOf(fieldsOf(reply.usage).server_tool_use)));
  return counts.flatMap(([name, uses]): [string, number][] => {
    const isPaid = name.endsWith("_requests") && !FREE_TOOL.test(name) && typeof uses === "number" && uses > 0;
    return isPaid ? [[name.replace(/_requests$/, ""), uses]] : [];
  });
}

/** The Responses API lists each use as an item. A stream's last event repeats them all. */
function paidItems(events: JsonObject[], replies: JsonObject[]): Map<string, number> {
  const repeated = itemsOf(replies.findLast((reply) => itemsOf(reply.output).length > 0)?.output);
  const streamed = events.filter(({ type }) => type === "response.output_item.done").map(({ item }) => fieldsOf(item));
  const uses = new Map<string, number>();
  for (const item of repeated.length > 0 ? repeated : streamed) {
    const tool = PAID_ITEM.exec(String(item.type))?.[1];
    // Opening a page that a search found, or looking through it, has no fee.
    const isFree = /^(open_page|find)/.test(String(fieldsOf(item.action).type));
    if (tool && !isFree) uses.set(tool, (uses.get(tool) ?? 0) + 1);
  }
  return uses;
}

/** Gemini 1 and 2 charge once for a prompt that searched, and later models for each query. */
function groundedSearches(replies: JsonObject[], model: string): number {
  const candidates = replies.flatMap((reply) => itemsOf(reply.candidates));
  const queries = new Set(candidates.flatMap((one) => fieldsOf(one.groundingMetadata).webSearchQueries ?? []));
  queries.delete("");
  return /gemini-[12]\b/.test(model) ? Math.min(queries.size, 1) : queries.size;
}
