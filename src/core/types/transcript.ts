import { z } from "zod";

/** One step of a conversation, in the same shape whichever agent held it. */
export const transcriptEventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("prompt"), text: z.string(), round: z.int().optional() }),
  z.object({ type: z.literal("message"), text: z.string() }),
  z.object({ type: z.literal("thinking"), text: z.string() }),
  z.object({
    type: z.literal("tool_call"),
    id: z.string().optional(),
    name: z.string(),
    input: z.unknown().optional(),
    /** For an ACP agent: the kind of tool, such as `read` or `execute`, and the files that the call names. */
    kind: z.string().optional(),
    locations: z.array(z.string()).optional(),
  }),
  z.object({
    type: z.literal("tool_result"),
    id: z.string().optional(),
    text: z.string(),
    failed: z.boolean().optional(),
  }),
  /** `denied` marks the notice of a call that a rule in `allowedTools` could have permitted. */
  z.object({ type: z.literal("notice"), text: z.string(), denied: z.literal(true).optional() }),
]);

export type TranscriptEvent = z.infer<typeof transcriptEventSchema>;
