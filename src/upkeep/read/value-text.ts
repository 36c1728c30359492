import { stringify } from "yaml";

/** A longer value is shown as JSON, because writing it as YAML would take too long. */
const LONGEST_YAML = 2 * 1024 ** 2;

/** YAML, because it shows a string of several lines as those lines. */
export function asYaml(value: unknown): string {
  const json = JSON.stringify(value, null, 2);
  if (json.length > LONGEST_YAML) return json;
  try {
    return stringify(value, { lineWidth: 0, blockQuote: "literal", aliasDuplicateObjects: false });
  } catch {
    // It nests deeper than the YAML writer's stack allows.
    return json;
  }
}

export function asText(value: unknown): string {
  return typeof value === "string" ? value : asYaml(value);
}
