import type { Config } from "../../core/config/config.ts";
import { loadConfig } from "../../core/config/load-config.ts";
import { whileSealed } from "../../http/seal/seal.ts";

/** Loads a config. It is the user's code, so unless the command `maySpend`, a call that it makes is refused. */
export function loadSealedConfig(path: string | undefined, { maySpend = false } = {}): Promise<Config> {
  return maySpend || path === undefined ? loadConfig(path) : whileSealed(() => loadConfig(path));
}
