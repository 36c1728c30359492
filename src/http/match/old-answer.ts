/** Whether a model could have given its recorded answer to today's request too. */

import type { Ajv2020 } from "ajv/dist/2020.js";
import { messageOf } from "../../core/errors.ts";
import { agree, type Json, type JsonObject, mapStrings } from "../../core/json.ts";
import { onDemand } from "../../core/load/on-demand.ts";
import { jsonOf } from "../body/body.ts";
import { type Answer, NO_BYTES } from "../exchange.ts";
import { replyIn } from "../models/model-reply.ts";
import { fieldsOf, itemsOf, stringOf } from "../models/parts.ts";

const ajv = onDemand<typeof import("ajv/dist/2020.js")>("ajv/dist/2020.js");
let validator: Ajv2020 | undefined;

/** `recorded` and `today` are the bodies of the two requests. Undefined if the answer can stand. */
export function whyAnswerCannotStand(recorded: Json | undefined, today: Json | undefined, outcome: Answer) {
  const [then, now] = [fieldsOf(recorded), fieldsOf(today)];
  if (Boolean(then.stream) !== Boolean(now.stream))
    return `its answer was recorded ${then.stream ? "as a stream" : "whole"}, and is now asked for the other way`;
  const [oldTools, tools] = [toolSchemas(then), toolSchemas(now)];
  for (const { text, toolCalls } of replyIn(outcome.response?.body ?? NO_BYTES).messages) {
    for (const { name, input } of toolCalls) {
      if (oldTools.has(name) && !tools.has(name))
        return `its answer calls the tool ${name}, which is no longer offered`;
      const misfit = newMisfit(input, oldTools.get(name), tools.get(name));
      if (misfit) return `its answer's call of ${name} breaks today's schema: ${misfit}`;
    }
    const forced = forcedTool(now);
    if (forced && forced !== forcedTool(then) && !toolCalls.some(({ name }) => forced === ANY_TOOL || name === forced))
      return `its answer does not call ${forced}, as it now must`;
    const misfit = toolCalls.length === 0 && newMisfit(jsonOf(text) ?? text, outputSchema(then), outputSchema(now));
    if (misfit) return `its answer breaks today's schema: ${misfit}`;
  }
  return undefined;
}

/** By name, the schema of each tool's arguments, in the spelling of OpenAI, Anthropic, Gemini or Bedrock. */
function toolSchemas({ tools, functions, toolConfig }: JsonObject): Map<string, Json | undefined> {
  const listed = [tools, functions, fieldsOf(toolConfig).tools].flatMap(itemsOf);
  const declared = listed.flatMap((tool): JsonObject[] => {
    const several = tool.functionDeclarations ?? tool.function_declarations;
    return several ? itemsOf(several) : [fieldsOf(tool.function ?? tool.custom ?? tool.toolSpec ?? tool)];
  });
  return new Map(
    declared.map((tool) => [
      stringOf(tool.name),
      tool.parameters ?? tool.parametersJsonSchema ?? tool.input_schema ?? fieldsOf(tool.inputSchema).json,
    ]),
  );
}

const ANY_TOOL = "a tool";

function forcedTool({ tool_choice: choice }: JsonObject): string | undefined {
  const { type, name, function: named } = fieldsOf(choice);
  if (choice === "required" || type === "any") return ANY_TOOL;
  return stringOf(name ?? fieldsOf(named).name) || undefined;
}

function outputSchema({ response_format, text, output_config, output_format, generationConfig }: JsonObject) {
  const format = fieldsOf(response_format ?? fieldsOf(text ?? output_config).format ?? output_format);
  if (format.type === "json_object") return { type: "object" };
  const gemini = fieldsOf(generationConfig);
  return fieldsOf(format.json_schema ?? format).schema ?? gemini.responseJsonSchema ?? gemini.responseSchema;
}

/** An answer that broke the recorded schema in the same way is the model's own slip, which a test may rely on. */
function newMisfit(value: Json, recorded: Json | undefined, today: Json | undefined): string | undefined {
  if (today === undefined || agree(withoutProse(recorded), withoutProse(today))) return undefined;
  try {
    const misfit = misfitOf(value, today);
    return recorded !== undefined && misfit === misfitOf(value, recorded) ? undefined : misfit;
  } catch (error) {
    return `it cannot be checked (${messageOf(error)})`;
  }
}

function misfitOf(value: Json, schema: Json): string | undefined {
  validator ??= new (ajv().Ajv2020)({
    strict: false,
    validateSchema: false,
    validateFormats: false,
    allErrors: true,
    addUsedSchema: false,
  });
  const { $schema, ...rules } = fieldsOf(schema);
  // Gemini spells types in capitals.
  const plain = mapStrings(rules, (text, key) => (key === "type" ? text.toLowerCase() : text));
  return validator.validate(plain, value) ? undefined : validator.errorsText(validator.errors, { dataVar: "value" });
}

function withoutProse(schema: Json | undefined): Json | undefined {
  return mapStrings(schema, (text, key) => (key === "description" || key === "title" ? "" : text));
}
