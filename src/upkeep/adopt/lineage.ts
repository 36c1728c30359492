import { sha256 } from "../../core/hash.ts";
import { canonicalJson } from "../../fingerprint/values.ts";
import type { Tape } from "../../tape/format.ts";

/** The hash of all that a tape says but its lineage, whatever its spacing and key order. */
export function contentHash({ lineage, ...content }: Tape): string {
  return sha256(canonicalJson(JSON.parse(JSON.stringify(content))));
}
