import type { Prices } from "../../core/config/http-config.ts";
import { sumUsage, type Usage } from "../../core/types/task-result.ts";
import type { Exchange } from "../exchange.ts";
import { describeExchange } from "./describe.ts";
import { priced } from "./prices.ts";
import { isModelPath, providerUrl } from "./providers.ts";

const FREE_PATH = /(count_tokens|countTokens|input_tokens|moderations|cancel)\/?$/;

export interface Spending {
  usage?: Usage;
  model?: string;
  /** Why the cost is not known, with what would mend that, if a model answered and may have charged for it. */
  uncounted?: string;
}

/** What one exchange cost, as far as its reply and the config's prices tell. */
export function spendingOf(exchange: Exchange, prices: Prices | undefined): Spending {
  const { api, usage, model, iterations, streamed, method, url, status = 0 } = describeExchange(exchange);
  if (!usage) {
    const path = providerUrl(url).replace(/[?#].*/s, "");
    const isPaid = method === "POST" && status >= 200 && status < 300 && isModelPath(path) && !FREE_PATH.test(path);
    if (!isPaid) return {};
    const canAsk = api === "openai-chat" && streamed && exchange.ended !== "client";
    const remedy = canAsk ? "\n  ask for it with stream_options: { include_usage: true }" : "";
    return { uncounted: `a reply of ${model ?? "a model"} has no usage that flowtape can read${remedy}` };
  }
  const parts = (iterations ?? [{ usage, model }]).map((part) => {
    const name = part.model ?? model;
    return { name, spent: priced(part.usage, name, prices) };
  });
  const unpriced = parts.find(({ spent }) => spent.costUsd === undefined);
  const uncounted = unpriced && `${unpriced.name ?? "the model"} has no price\n  add it to prices in the config`;
  return { usage: sumUsage(parts.map(({ spent }) => spent)), model, uncounted };
}
