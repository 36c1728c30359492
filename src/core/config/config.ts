import { z } from "zod";
import { UsageError } from "../errors.ts";
import { FLOWTAPE } from "../process/shell.ts";
import { schemaProblems } from "../schema-problems.ts";
import { indent } from "../text.ts";
import { FAULTS } from "../types/fault.ts";
import { agentConfigSchema, routingFields, serviceSchema } from "./agent-config.ts";
import { httpConfigSchema, patternSchema, pricesSchema } from "./http-config.ts";
import { observeSchema } from "./observe-config.ts";
import { profileSchema } from "./profile-config.ts";

const taskFields = {
  ...routingFields,
  timeoutMs: z.number().positive().optional(),
  /** The wait before a live task's second attempt; it doubles for each further one. */
  backoffMs: z.number().nonnegative().optional(),
};

const ALLOWED_FAULT = new RegExp(`^.+=(\\*|${FAULTS.join("|")})$`);

export const configSchema = z.strictObject({
  agents: z.record(z.string(), agentConfigSchema).optional(),
  defaults: z.strictObject({ ...taskFields, concurrency: z.int().positive().optional() }).optional(),
  tasks: z.record(z.string(), z.strictObject(taskFields)).optional(),
  services: z.record(z.string(), serviceSchema).optional(),
  redact: z
    .array(
      z.union([
        z.string().min(1),
        z.instanceof(RegExp),
        z.strictObject({ pattern: patternSchema }),
        z.strictObject({ env: z.string() }),
        z.strictObject({ field: z.string().regex(/^[\w.-]{1,64}$/, "expected a name, such as api_key") }),
        z.strictObject({ allow: z.union([z.string().min(1), z.instanceof(RegExp)]) }),
      ]),
    )
    .optional(),
  http: httpConfigSchema.optional(),
  observe: observeSchema.optional(),
  faults: z
    .strictObject({
      /** The findings of `flowtape faults` that are meant, as `KIND=FAULT`. Either may be `*`. */
      allow: z
        .array(z.string().regex(ALLOWED_FAULT, `expected KIND=FAULT, with * or one of ${FAULTS.join(", ")}`))
        .optional(),
    })
    .optional(),
  prices: pricesSchema.optional(),
  profiles: z.record(z.string(), profileSchema).optional(),
});

export type Config = z.infer<typeof configSchema>;

/** Gives a config file its types. */
export function defineConfig(config: Config): Config {
  return config;
}

/** Validates a config, or throws a `UsageError`. `origin`, such as a file name, names the config in that error. */
export function checkConfig(value: unknown, origin: string): Config {
  const parsed = configSchema.safeParse(value, { jitless: true });
  if (parsed.success) return parsed.data;
  const problems = indent(schemaProblems(configSchema, parsed.error).join("\n"));
  throw new UsageError(
    "bad_config",
    `${origin} is not a valid config\n${problems}`,
    `the keys: ${FLOWTAPE} docs config`,
  );
}
