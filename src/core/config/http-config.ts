import { z } from "zod";
import { orNothing } from "../fallible.ts";

export const patternSchema = z
  .string()
  .refine((text) => orNothing(() => new RegExp(text)), "not a valid regular expression");

export const VOLATILE_KINDS = ["uuid", "date", "timestamp", "id"] as const;
export type VolatileKind = (typeof VOLATILE_KINDS)[number];

const volatileSchema = z.union(
  [z.enum(VOLATILE_KINDS), z.strictObject({ pattern: patternSchema })],
  `it must be one of ${VOLATILE_KINDS.join(", ")}, or { pattern }`,
);

export const httpConfigSchema = z.strictObject({
  /** Loopback hosts, or paths on them, to tape, although loopback is otherwise left alone. */
  hosts: z.array(z.string()).optional(),
  /** Hosts, or paths on them, that are left alone, also in a replay. */
  passthrough: z.array(z.string()).optional(),
  /** Telemetry, as hosts or paths on them: answered with an empty success, and never taped. */
  drop: z.array(z.string()).optional(),
  /** The kinds of value that differ in each run. One of today's then matches the recorded one in its place. */
  volatile: z.array(volatileSchema).optional(),
  /** More request headers that select an answer, and so are matched. */
  headers: z.array(z.string()).optional(),
  ignore: z.array(z.string()).optional(),
  replace: z
    .array(z.strictObject({ pattern: z.union([patternSchema, z.instanceof(RegExp)]), with: z.string().optional() }))
    .optional(),
});

const usdPerMillion = z.number().nonnegative();

const modelPriceSchema = z.strictObject({
  input: usdPerMillion,
  output: usdPerMillion,
  cacheRead: usdPerMillion.optional(),
  cacheWrite: usdPerMillion.optional(),
});
const toolPriceSchema = z.strictObject({ perUse: z.number().nonnegative() });

/** In US dollars: by model or `model:tier` for a million tokens, and by a provider's own tool for one use. */
export const pricesSchema = z.record(z.string(), z.union([modelPriceSchema, toolPriceSchema]));

export type HttpConfig = z.infer<typeof httpConfigSchema>;
export type Prices = z.infer<typeof pricesSchema>;
