/** What tells apart two requests whose method, URL and body are equal by value. */
import { agree, isObject, type Json, pathTo } from "../../core/json.ts";
import { fitsRedacted } from "../../core/redact/marks.ts";
import { isSameServer } from "../mcp/server-identity.ts";
import { IDENTITY_HEADER } from "../mcp/stand-in-protocol.ts";
import { asksModel } from "../record/failure.ts";
import type { RequestView } from "./request-view.ts";
import { ANY_VALUE, isNamed, type SelectingHeaders } from "./selecting-headers.ts";

export interface Variant {
  headers: SelectingHeaders;
  /** By the path of each schema's `properties`, their names in order. A model writes its answer in that order. */
  order: Record<string, string>;
}

export function variantOf({ headers = {}, json }: RequestView): Variant {
  return { headers, order: propertyOrder(json) };
}

export function propertyOrder(json: Json | undefined): Variant["order"] {
  const order: Variant["order"] = {};
  const steps: (string | number)[] = [];
  const visit = (value: Json | undefined): void => {
    if (typeof value !== "object" || value === null) return;
    const names = Array.isArray(value) ? [] : propertiesOf(value);
    if (names.length > 1) order[[...steps, "properties"].reduce<string>(pathTo, "")] = names.join(", ");
    for (const [step, item] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      steps.push(step);
      visit(item);
      steps.pop();
    }
  };
  visit(json);
  return order;
}

/** Empty for an object that is no schema, such as an analytics event, which has `properties` too. */
function propertiesOf({ type, properties }: Record<string, Json>): string[] {
  if (!isObject(properties)) return [];
  const isTyped = (schema: unknown) => isObject(schema) && ("type" in schema || "$ref" in schema);
  return /object/i.test(String(type)) || Object.values(properties).every(isTyped) ? Object.keys(properties) : [];
}

interface RecordedRequest {
  url: string;
  /** False on a tape of format 2, which holds only the known headers and the `listed` ones. */
  hasAllHeaders: boolean;
  listed?: readonly string[];
  /** Whether every recording of this request has the same headers. */
  isAlone?(): boolean;
}

/** The names of the headers in which a request asks for something else than a recorded one. */
export function differingHeaders(
  stored: SelectingHeaders,
  sent: SelectingHeaders,
  recording: RecordedRequest,
): string[] {
  const isSame = (name: string) => {
    const [then, now] = [stored[name], sent[name]];
    if (then === ANY_VALUE || agree(then, now, fitsRedacted)) return true;
    if (then !== undefined && now !== undefined)
      return name === IDENTITY_HEADER && isSameServer(then, now, recording.isAlone);
    // Some versions of an SDK send `accept` to a model and some do not, and the reply is the same.
    if (name === "accept") return asksModel(recording.url);
    return then === undefined && (now === ANY_VALUE || !(recording.hasAllHeaders || isNamed(name, recording.listed)));
  };
  return Object.keys({ ...stored, ...sent }).filter((name) => !isSame(name));
}
