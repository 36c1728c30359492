import { join } from "node:path";
import { ownEntry } from "../../core/json.ts";
import { spends } from "../../flow/journal/run-format.ts";
import type { Policy } from "../../replay/choose/policy.ts";
import { Pattern } from "../../workspace/patterns.ts";
import type { Plan, Redo } from "./plan.ts";

/** What a mode means for tapes. `unmatched` lists the `--execute` patterns that no kind has met. */
export function policyOf(plan: Plan): Policy & { unmatched: Set<string> } {
  const patterns = plan.execute.map((glob) => new Pattern(glob));
  const unmatched = new Set(plan.execute.filter((glob) => glob !== "**"));
  return {
    plays: plan.mode === "replay" || plan.mode === "record-missing",
    spends: spends(plan.mode),
    strict: plan.strict,
    redo: plan.redo && redoOf(plan.redo, plan.deck ?? ""),
    refresh: plan.refresh,
    accepts: plan.accepts,
    unmatched,
    executes(kind, type) {
      const matching = patterns.filter(
        (pattern) => pattern.glob === kind || (type === "function" && pattern.matches(kind)),
      );
      for (const { glob } of matching) unmatched.delete(glob);
      return matching.length > 0;
    },
  };
}

function redoOf({ forced, notAsked, kept, oldest = 0, fromStart }: Redo, deck: string): Policy["redo"] {
  const isForced = new Set(forced);
  return {
    isForced: (id) => isForced.has(join(deck, id)),
    notAsked: new Set(notAsked),
    answersKept: (id, { recordedAt }) =>
      ownEntry(kept, join(deck, id)) ?? (fromStart || Date.parse(recordedAt) < oldest ? 0 : Number.POSITIVE_INFINITY),
  };
}
