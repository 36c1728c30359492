import type { Prices } from "../../core/config/http-config.ts";
import { ownEntry } from "../../core/json.ts";
import type { Usage } from "../../core/types/task-result.ts";

/**
 * Adds the cost to `usage` if the config has a price for the model. The name is tried as it is, then without its date
 * or version.
 */
export function priced(usage: Usage, model: string | undefined, prices: Prices | undefined): Usage {
  const names = model === undefined ? [] : [model, model.replace(/[-@](\d{4}-\d\d-\d\d|\d{8}|\d{3,4}|latest)$/, "")];
  const price = names.map((name) => ownEntry(prices, name)).find(Boolean);
  if (!price) return usage;
  const millionths =
    (usage.inputTokens ?? 0) * price.input +
    (usage.outputTokens ?? 0) * price.output +
    (usage.cacheReadTokens ?? 0) * (price.cacheRead ?? price.input) +
    (usage.cacheWriteTokens ?? 0) * (price.cacheWrite ?? price.input);
  return { ...usage, costUsd: Math.round(millionths * 1000) / 1e9 };
}
