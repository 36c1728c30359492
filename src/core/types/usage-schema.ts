import { z } from "zod";
import type { Usage } from "./task-result.ts";

const figure = z.number().nonnegative().optional();

export const usageSchema = z.strictObject({
  inputTokens: figure,
  outputTokens: figure,
  cacheReadTokens: figure,
  cacheWriteTokens: figure,
  turns: figure,
  costUsd: figure,
}) satisfies z.ZodType<Usage>;
