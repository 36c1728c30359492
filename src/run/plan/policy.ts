import { spends } from "../../flow/journal/run-format.ts";
import type { Policy } from "../../replay/choose/policy.ts";
import { Pattern } from "../../workspace/patterns.ts";
import type { Plan } from "./plan.ts";

/** What a mode means for tapes. `unmatched` lists the `--execute` patterns that no kind has met. */
export function policyOf(plan: Plan): Policy & { unmatched: Set<string> } {
  const patterns = plan.execute.map((glob) => new Pattern(glob));
  const unmatched = new Set(plan.execute.filter((glob) => glob !== "**"));
  return {
    plays: plan.mode === "replay" || plan.mode === "record-missing",
    spends: spends(plan.mode),
    strict: plan.strict,
    redo: plan.redo && { ids: new Set(plan.redo.ids), spared: new Set(plan.redo.spared) },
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
