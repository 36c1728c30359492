import type { Prices } from "../../core/config/http-config.ts";
import type { JsonObject } from "../../core/json.ts";
import { sumUsage, type Usage } from "../../core/types/task-result.ts";
import { jsonOfBody } from "../body/body.ts";
import { type Exchange, type Header, NO_BYTES } from "../exchange.ts";
import { askedModel, describeExchange } from "./describe.ts";
import { replyDocuments } from "./model-reply.ts";
import { fieldsOf, itemsOf } from "./parts.ts";
import { priced, priceName, toolFee } from "./prices.ts";
import { endpointOf, isModelPath, providerUrl } from "./providers.ts";
import { surchargesOf } from "./surcharges.ts";

const FREE_PATH = /(count_tokens|countTokens|input_tokens|moderations|cancel)\/?$/;
const JOB_PATH = /\/(batches|fine_tuning\/jobs|batchPredictionJobs|model-invocation-job)\/?$|:batchGenerateContent$/;
const JOB_FIELDS = ["input_file_id", "input_files", "requests", "training_file", "batch", "inputConfig", "modelId"];
const PROMPT_FIELDS = ["messages", "input", "prompt", "contents"];

interface Request {
  method: string;
  url: string;
  headers: readonly Header[];
  body: string | Uint8Array;
}

/** A request that a provider charges for. A `job`, such as a batch, is charged long after its reply. */
export type PaidRequest = { type: "call"; model: string | undefined } | { type: "job" };

/** Undefined for a request that costs nothing, as far as its path and its body tell. */
export function paidRequest({ method, url, headers, body }: Request): PaidRequest | undefined {
  const path = endpointOf(url);
  if (method.toUpperCase() !== "POST" || FREE_PATH.test(path)) return undefined;
  const fields = fieldsOf(jsonOfBody(body));
  if (JOB_PATH.test(path) && JOB_FIELDS.some((name) => name in fields)) return { type: "job" };
  const hasPrompt = typeof fields.model === "string" && PROMPT_FIELDS.some((name) => name in fields);
  return hasPrompt || isModelPath(path) ? { type: "call", model: askedModel(fields, url, headers) } : undefined;
}

export interface Spending {
  usage?: Usage;
  model?: string;
  /** Why the cost is not known, with what would mend that, if a model answered and may have charged for it. */
  uncounted?: string;
  /** For a reply that the provider stores. It can be fetched again for nothing. */
  stored?: { id: string; isBackground: boolean; isUnfinished: boolean };
}

/** What one exchange cost, as far as its reply and the prices tell. */
export function spendingOf(exchange: Exchange, prices: Prices | undefined): Spending {
  const { api, usage, model, iterations, streamed, url, status = 0, request } = describeExchange(exchange);
  const events = () => itemsOf(replyDocuments(exchange.response?.body ?? NO_BYTES).documents);
  const stored = api === "openai-responses" || url.includes("/interactions") ? storedReply(events()) : undefined;
  if (!usage) {
    if (status < 200 || status >= 300 || !paidRequest(exchange.request)) return {};
    const canAsk = api === "openai-chat" && streamed;
    const remedy = canAsk ? "ask for it with stream_options: { include_usage: true }" : "run it without --max-cost";
    return { uncounted: `a reply of ${model ?? "a model"} has no usage that flowtape can read\n  ${remedy}`, stored };
  }
  const { tier, toolUses, hourCacheTokens } = surchargesOf(
    events(),
    fieldsOf(jsonOfBody(exchange.request.body)),
    model,
  );
  const asked = { model: request.model, url: providerUrl(url), tier, hourCacheTokens };
  const parts: Usage[] = [];
  const problems = new Set<string>();
  for (const part of iterations ?? [{ usage, model }]) {
    const name = part.model ?? model;
    const spent = priced(part.usage, name, prices, name === model ? asked : { url: asked.url, tier });
    parts.push(spent);
    if (spent.costUsd === undefined) problems.add(noPrice(name && priceName(name, tier)));
  }
  for (const use of toolUses) {
    const costUsd = toolFee(use, model, prices, asked);
    parts.push({ costUsd });
    if (costUsd === undefined) problems.add(noToolPrice(use[0]));
  }
  return { usage: sumUsage(parts), model, uncounted: [...problems].join("\n") || undefined, stored };
}

function noToolPrice(tool: string): string {
  const entry = `prices: { ${JSON.stringify(tool)}: { perUse: … } }`;
  return `the provider's tool ${tool} has no price\n  add it to the config, in US dollars for one use: ${entry}`;
}

export function noPrice(model: string | undefined): string {
  if (model === undefined) return "a reply does not name its model\n  run it without --max-cost";
  const entry = `prices: { ${JSON.stringify(model)}: { input: …, output: … } }`;
  return `${model} has no price\n  add it to the config, in US dollars for a million tokens: ${entry}`;
}

/** OpenAI's responses and Gemini's interactions have an id and a status, whole or in a stream's events. */
function storedReply(events: JsonObject[]): Spending["stored"] {
  const replies = events.map((event) => fieldsOf(event.response ?? event.interaction ?? event));
  const last = replies.findLast((reply) => typeof reply.id === "string" && "status" in reply);
  if (!last) return undefined;
  const isUnfinished = last.status === "queued" || last.status === "in_progress";
  return { id: String(last.id), isBackground: last.background === true, isUnfinished };
}
