import type { Usage } from "../../../core/types/task-result.ts";
import type { Launch } from "../../launch/launch.ts";
import { amount, items, parseFields } from "../../launch/loose-json.ts";

const sum = (path: string) => `total(json_extract(part.data, '$.${path}'))`;

const QUERY = `select count(*) as turns, ${sum("cost")} as cost, ${sum("tokens.input")} as input,
  ${sum("tokens.output")} + ${sum("tokens.reasoning")} as output,
  ${sum("tokens.cache.read")} as read, ${sum("tokens.cache.write")} as written
  from part join session on session.id = part.session_id
  where session.parent_id is not null and json_extract(part.data, '$.type') = 'step-finish'`.replace(/\s+/g, " ");

/**
 * All that the conversation's sub-agents have spent; undefined if opencode does not tell. Their steps are not among its
 * events, so they are read from the launch's own session store.
 */
export async function subAgentUsage(launch: Launch): Promise<Usage | undefined> {
  if (launch.signal.aborted) return undefined;
  const { stdout } = await launch.run(["db", "--format=json", QUERY], {});
  const [row] = items(parseFields(`{"rows":${stdout}}`)?.rows);
  if (!row) return undefined;
  return {
    inputTokens: amount(row.input),
    outputTokens: amount(row.output),
    cacheReadTokens: amount(row.read),
    cacheWriteTokens: amount(row.written),
    // opencode reports 0 for a model whose price it does not know.
    costUsd: amount(row.cost) || undefined,
    turns: amount(row.turns),
  };
}
