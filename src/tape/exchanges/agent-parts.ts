import { isObject, type Json } from "../../core/json.ts";
import type { BlobSink } from "../blobs.ts";
import { isRunOfBlobs, packValue } from "./values.ts";

/**
 * An agent program sends its own system prompt and tools with every task. They go into blobs, so that a deck holds them
 * once and a tape shows what its task added. Each tool and each section is a blob, since a task may change one of them.
 */

/** Anything shorter stays in the tape. */
const SHORTEST_OUTSIDE = 400;
/** A heading, a paragraph with a label, and a line with a date each begin a section. */
const SECTION_START = /\n(?=#{1,3} |(?<=\n\n)\w+:|.*\b20\d\d-\d\d-\d\d)|(?<=\b20\d\d-\d\d-\d\d.{0,80})\n/;
const SYSTEM_FIELD = /^(system|instructions|systemInstruction)$/;

/** Packs a value that lies under the field `field` of an agent's request. */
export function packAgentsValue(value: Json, field: string, blobs: BlobSink): Json {
  const isSystem =
    SYSTEM_FIELD.test(field) || (isObject(value) && (value.role === "system" || value.role === "developer"));
  return packValue(value, blobs, isSystem ? packSections : undefined);
}

function packSections(text: string, blobs: BlobSink): Json | undefined {
  // A blob is UTF-8, which cannot hold half a surrogate pair.
  if (text.length < SHORTEST_OUTSIDE || /\p{Surrogate}/u.test(text)) return undefined;
  const lines = text
    .split(SECTION_START)
    .flatMap((section): Json[] =>
      section.length < SHORTEST_OUTSIDE ? section.split("\n") : [{ "@blob": blobs.put(section) }],
    );
  return { "@lines": lines };
}

/** The tools of MCP servers are the user's, and stay in the tape. */
export function packTools(tools: Json[], blobs: BlobSink): Json[] {
  const packed: Json[] = [];
  for (const tool of tools) {
    const { name = "", function: inner, functionDeclarations: several } = isObject(tool) ? tool : {};
    const label = String(isObject(inner) ? inner.name : name);
    if (Array.isArray(several) && Object.keys(tool as object).length === 1) {
      packed.push({ functionDeclarations: packTools(several, blobs) });
    } else if (label === "" || label.startsWith("mcp_")) packed.push(packValue(tool, blobs));
    else {
      const entry = `${label} ${blobs.put(JSON.stringify(tool))}`;
      const last = packed.at(-1);
      if (isRunOfBlobs(last)) last["@json"].push(entry);
      else packed.push({ "@json": [entry] });
    }
  }
  return packed;
}
