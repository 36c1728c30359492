import stableStringify from "fast-json-stable-stringify";
import { sha256 } from "../core/hash.ts";
import type { Tape } from "./format.ts";

/** The hash of all that a tape says but its lineage, whatever its spacing and key order. */
export function contentHash({ lineage, ...content }: Tape): string {
  return sha256(stableStringify(JSON.parse(JSON.stringify(content))));
}

/**
 * Carries a tape's lineage over to an amended copy. The hash is renewed only if it was right before, so that `verify`
 * still finds a tape that was edited by hand.
 */
export function withLineageOf(tape: Tape, amended: Tape): Tape {
  const { lineage } = tape;
  if (lineage?.hash !== contentHash(tape)) return amended;
  return { ...amended, lineage: { ...lineage, hash: contentHash(amended) } };
}
