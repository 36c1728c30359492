/** The messages of any model API as one flat list. A block of an unknown type is kept as data, never dropped. */
import { isObject, type Json, type JsonObject } from "../../core/json.ts";
import { jsonOf } from "../body/body.ts";

/** One piece of a conversation. */
export type Part = { role: "system" | "user" | "assistant" } & (
  | { type: "text" | "thinking"; text: string }
  /** `url` is a `data:` URL where the image itself was sent. */
  | { type: "image"; url: string }
  | { type: "data"; name: string; value: Json }
  | { type: "call"; id?: string; name: string; input: Json }
  /** `id` is its call's. Where an API has no ids, `name` is its tool's. */
  | { type: "result"; id?: string; name?: string; content: Part[]; failed?: boolean }
);

type Role = Part["role"];

export const fieldsOf = (value: unknown): JsonObject => (isObject(value) ? (value as JsonObject) : {});
export const stringOf = (value: unknown): string => (typeof value === "string" ? value : "");
export const itemsOf = (value: unknown): JsonObject[] => (Array.isArray(value) ? value.map(fieldsOf) : []);

const SYSTEM_FIELDS = ["system", "instructions", "systemInstruction", "system_instruction"];
const MESSAGE_FIELDS = ["messages", "input", "contents", "prompt"];
const TOOL_FIELDS = ["tools", "functions", "toolConfig", "mcp_servers"];

/** All that a request's body holds: its settings, its tools, the system prompt, and then the messages in order. */
export function sentParts(body: JsonObject): Part[] {
  const known = [...SYSTEM_FIELDS, ...MESSAGE_FIELDS, ...TOOL_FIELDS];
  const data = (name: string, isHeld: (field: string) => boolean): Part[] => {
    const entries = Object.entries(body).filter(([field]) => isHeld(field));
    return entries.length > 0 ? [dataPart("system", name, Object.fromEntries(entries))] : [];
  };
  return [
    ...data("settings", (field) => !known.includes(field)),
    ...data("tools", (field) => TOOL_FIELDS.includes(field)),
    // Gemini's SDKs give the system prompt the role `user`.
    ...SYSTEM_FIELDS.flatMap((field) => partsOf(fieldsOf(body[field]).parts ?? body[field], "system")),
    ...MESSAGE_FIELDS.flatMap((field) => partsOf(body[field], "user")),
  ];
}

/** Reads a text, a block, a message, or a list of those. `role` holds where a message names none. */
export function partsOf(value: Json | undefined, role: Role): Part[] {
  if (value === undefined || value === null || value === "") return [];
  if (typeof value === "string") return [{ role, type: "text", text: value }];
  if (Array.isArray(value) && typeof value[0] !== "number") return value.flatMap((item) => partsOf(item, role));
  if (!isObject(value)) return [dataPart(role, "data", value)];
  const isMessage = value.type === "message" || ("role" in value && value.type === undefined);
  return isMessage ? messageParts(value, role) : (toolParts(value, role) ?? blockParts(value, role));
}

function messageParts(message: JsonObject, otherwise: Role): Part[] {
  const named = stringOf(message.role);
  const isModel = named === "assistant" || named === "model";
  const otherRole = named === "system" || named === "developer" ? "system" : otherwise;
  const role = isModel ? "assistant" : otherRole;
  if ((named === "tool" || named === "function") && !message.parts) {
    return [result(role, message.tool_call_id, message.content, false, message.name ?? message.tool_name)];
  }
  const contents = [message.content, message.parts, message.refusal, fieldsOf(message.audio).transcript];
  const legacyCall: JsonObject[] = message.function_call ? [{ function: message.function_call }] : [];
  const images = Array.isArray(message.images) ? message.images : [];
  return [
    ...thinking(stringOf(message.reasoning_content) || stringOf(message.reasoning) || stringOf(message.thinking)),
    ...contents.flatMap((content) => partsOf(content, role)),
    ...images.flatMap((image) =>
      typeof image === "string" ? inlineImage(role, "image/png", image) : partsOf(image, role),
    ),
    ...sources(role, message.annotations),
    ...[...itemsOf(message.tool_calls), ...legacyCall].map(({ id, function: tool, custom }) => {
      const { name, arguments: written, input } = fieldsOf(tool ?? custom);
      return call(id, name, written ?? input);
    }),
  ];
}

/** A tool's call or result, whether the client or the provider runs the tool. */
function toolParts(block: JsonObject, role: Role): Part[] | undefined {
  const { type: given, id, call_id, status, ...rest } = block;
  const type = stringOf(given);
  if (type.endsWith("tool_use")) return [call(id, block.name, block.input)];
  if (type.endsWith("tool_result")) return [result(role, block.tool_use_id, block.content, block.is_error === true)];
  if (type.endsWith("_call_output")) return [result(role, call_id, block.output, status === "failed")];
  if (type.endsWith("_call")) {
    const { name = type, output, outputs, results, result: image, error, ...asked } = rest;
    const made = call(call_id ?? id, name, asked.arguments ?? asked.input ?? asked.action ?? asked);
    const content = [
      ...partsOf(error ?? output ?? outputs ?? results, role),
      ...(type === "image_generation_call" && image ? [inlineImage(role, "image/png", image)] : partsOf(image, role)),
    ];
    const answer: Part = { role, type: "result", id: stringOf(call_id ?? id), content, failed: Boolean(error) };
    return content.length > 0 ? [made, answer] : [made];
  }
  return untypedToolParts(block, role);
}

/** Gemini's and Bedrock's blocks have no `type`, and are known by their one field. */
function untypedToolParts(block: JsonObject, role: Role): Part[] | undefined {
  const { functionCall, functionResponse, toolUse, toolResult } = block;
  const tool = fieldsOf(functionCall ?? toolUse ?? functionResponse ?? toolResult);
  const toolId = tool.id ?? tool.toolUseId;
  if (functionCall ?? toolUse) return [call(toolId, tool.name, tool.args ?? tool.input)];
  if (toolResult) return [result(role, toolId, tool.content, tool.status === "error")];
  if (!functionResponse) return undefined;
  const { output, ...more } = fieldsOf(tool.response);
  const isPlain = typeof output === "string" && Object.keys(more).length === 0;
  const returned = isPlain ? partsOf(output, role) : [dataPart(role, "data", tool.response ?? null)];
  const content = [...returned, ...partsOf(tool.parts, role)];
  return [{ role, type: "result", id: stringOf(toolId), name: stringOf(tool.name), content, failed: "error" in more }];
}

function blockParts(block: JsonObject, role: Role): Part[] {
  const { type, cache_control: _, ...value } = block;
  if (type === "thinking") return thinking(stringOf(block.thinking) || HIDDEN);
  if (type === "redacted_thinking") return thinking(HIDDEN);
  if (type === "reasoning") {
    const texts = [...itemsOf(block.summary), ...itemsOf(block.content)].map(({ text }) => stringOf(text));
    return thinking(texts.join("\n\n") || HIDDEN);
  }
  if (block.reasoningContent)
    return thinking(stringOf(fieldsOf(fieldsOf(block.reasoningContent).reasoningText).text) || HIDDEN);
  const text = block.text ?? block.refusal;
  if (typeof text === "string" && (type === undefined || /text$|^refusal$/.test(stringOf(type)))) {
    if (block.thought) return thinking(text);
    return [...partsOf(text, role), ...sources(role, block.citations ?? block.annotations)];
  }
  const image = imageIn(block, role);
  if (image) return [image];
  // These mark a place for the provider's cache, and say nothing.
  if (block.cachePoint || Object.keys(block).every((field) => field === "thoughtSignature")) return [];
  return [dataPart(role, stringOf(type) || "data", value)];
}

function imageIn(block: JsonObject, role: Role): Part | undefined {
  const source = fieldsOf(block.source);
  const url = stringOf(fieldsOf(block.image_url).url ?? block.image_url ?? (block.type === "image" && source.url));
  if (url) return { role, type: "image", url };
  const bedrock = fieldsOf(block.image);
  const inline = fieldsOf(block.inlineData ?? block.inline_data ?? block.source ?? block);
  const data = inline.data ?? fieldsOf(bedrock.source).bytes;
  const mediaType = stringOf(
    inline.media_type ?? inline.mimeType ?? inline.mime_type ?? (block.image && `image/${bedrock.format}`),
  );
  return typeof data === "string" && mediaType.startsWith("image/") ? inlineImage(role, mediaType, data) : undefined;
}

export function dataPart(role: Role, name: string, value: Json): Part {
  return { role, type: "data", name, value };
}

export function inlineImage(role: Role, mediaType: string, base64: Json): Part {
  return { role, type: "image", url: `data:${mediaType};base64,${base64}` };
}

export const HIDDEN = "(not disclosed by the provider)";

function thinking(text: string): Part[] {
  return text ? [{ role: "assistant", type: "thinking", text }] : [];
}

function sources(role: Role, value: Json | undefined): Part[] {
  return Array.isArray(value) && value.length > 0 ? [dataPart(role, "citations", value)] : [];
}

function call(id: Json | undefined, name: Json | undefined, input: Json | undefined): Part {
  const parsed = typeof input === "string" ? (jsonOf(input || "{}") ?? input) : (input ?? {});
  return { role: "assistant", type: "call", id: stringOf(id), name: stringOf(name), input: parsed };
}

function result(role: Role, id: Json | undefined, content: Json | undefined, failed: boolean, name?: Json): Part {
  return { role, type: "result", id: stringOf(id), name: stringOf(name), content: partsOf(content, role), failed };
}
