import { z } from "zod";

export const commandSchema = z.array(z.string()).min(1);

export const agentConfigSchema = z.strictObject({
  type: z.enum(["claude", "codex", "opencode", "pi", "acp", "command"]),
  command: commandSchema.optional(),
  env: z.record(z.string(), z.string()).optional(),
});

export const mcpServerSchema = z.union([
  z.strictObject({
    type: z.literal("stdio").optional(),
    command: z.string(),
    args: z.array(z.string()).optional(),
    env: z.record(z.string(), z.string()).optional(),
  }),
  z.strictObject({
    type: z.enum(["http", "sse"]).optional(),
    url: z.string(),
    headers: z.record(z.string(), z.string()).optional(),
  }),
]);

const routeFields = { agent: z.string().optional(), model: z.string().optional() };

/** What `defaults` and each entry of `tasks` may say about agent tasks. */
export const routingFields = {
  ...routeFields,
  fallbacks: z.array(z.strictObject(routeFields)).optional(),
  maxTurns: z.int().positive().optional(),
  maxPromptLines: z.int().positive().optional(),
};

export const serviceSchema = z.strictObject({ command: commandSchema });

export type AgentConfig = z.infer<typeof agentConfigSchema>;
export type McpServer = z.infer<typeof mcpServerSchema>;
export type ServiceConfig = z.infer<typeof serviceSchema>;
