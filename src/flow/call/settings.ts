import type { Config } from "../../core/config/config.ts";
import { ownEntry } from "../../core/json.ts";

/** The config's entry for the kind wins, then the declaration, then the config's defaults. */
export function settingOf(
  config: Config,
  kind: string,
  name: "timeoutMs" | "backoffMs" | "maxTurns" | "maxPromptLines",
  declared?: number,
): number | undefined {
  return ownEntry(config.tasks, kind)?.[name] ?? declared ?? config.defaults?.[name];
}
