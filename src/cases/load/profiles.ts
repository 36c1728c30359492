import type { ProfileConfig } from "../../core/config/profile-config.ts";
import { UsageError } from "../../core/errors.ts";
import { suggest } from "../../core/nearest.ts";
import { FLOWTAPE } from "../../core/process/shell.ts";
import { isSealed } from "../../core/scope.ts";
import { spends } from "../../flow/journal/run-format.ts";
import { loadSealedConfig } from "../../run/plan/sealed-config.ts";
import { DEFAULT_MAX_AGE_DAYS } from "../../upkeep/survey/statuses.ts";
import type { CaseOptions } from "./options.ts";

type Optional = "maxCost" | "maxLaunches" | "reset" | "timeoutMs";
export type Profile = { name: string; allowStale?: boolean } & Required<Omit<ProfileConfig, Optional | "extends">> &
  Pick<ProfileConfig, Optional>;

const REPLAY: Omit<Profile, "name"> = {
  mode: "replay",
  strict: false,
  failOn: [],
  maxAgeDays: DEFAULT_MAX_AGE_DAYS,
  models: "all",
  retries: 1,
  retryOn: [
    /^rate_limited: |^deferred: every route/,
    /\b(ECONNRESET|ECONNREFUSED|ETIMEDOUT|EAI_AGAIN|ENOTFOUND|EPIPE)\b/,
    /socket hang up|connection (error|(was )?reset)|overloaded|bad gateway|service unavailable|gateway time-?out/i,
  ],
  passEnv: [],
};

const BUILT_IN = new Map<string, ProfileConfig>([
  ["replay", {}],
  ["record", { mode: "record" }],
  ["live", { mode: "live" }],
  ["dev-live", { mode: "live", models: "first", maxCost: 1, retries: 0 }],
  ["ci-replay", { failOn: ["unused", "expired"] }],
  ["ci-live", { mode: "live", models: "first", maxCost: 5 }],
]);

export function resolveProfile(name: string, configured: Record<string, ProfileConfig> = {}): Profile {
  const own = new Map(Object.entries(configured));
  const settingsOf = (wanted: string, chain: string[]): ProfileConfig => {
    const entry = own.get(wanted);
    if (!entry && !BUILT_IN.has(wanted)) {
      const whose = chain.length > 0 ? `, which ${chain.at(-1)} extends` : "";
      const known = new Set([...BUILT_IN.keys(), ...own.keys()]);
      throw new UsageError(
        "bad_profile",
        `no profile is named "${wanted}"${whose}${suggest(wanted, known)}`,
        "define it under profiles in the config",
      );
    }
    if (chain.includes(wanted)) {
      const circle = [...chain, wanted].join(" extends ");
      throw new UsageError("bad_profile", `profiles extend each other in a circle: ${circle}`, "correct the config");
    }
    const { extends: parent = wanted, ...settings } = entry ?? {};
    const base = parent === wanted ? BUILT_IN.get(wanted) : settingsOf(parent, [...chain, wanted]);
    return { ...base, ...Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined)) };
  };
  return { ...REPLAY, ...settingsOf(name, []), name };
}

/** The profile that the options name, with their limits. Refuses one that spends, unless that is confirmed. */
export async function loadProfile(configs: (string | undefined)[], options: CaseOptions): Promise<Profile> {
  const { profile: name = "replay", confirmProviderUsage: maySpend, allowStale } = options;
  const configured = {};
  for (const path of new Set(configs)) Object.assign(configured, (await loadSealedConfig(path, { maySpend })).profiles);
  const profile = resolveProfile(name, configured);
  if (spends(profile.mode) && !maySpend) {
    const problem = `the profile ${name} runs real agents, which costs money`;
    throw new UsageError("unconfirmed_spending", problem, "to go ahead, add --confirm-provider-usage");
  }
  if (spends(profile.mode) && isSealed()) {
    const problem = `the profile ${name} spends, and this process is replaying`;
    throw new UsageError("sealed", problem, `run it with ${FLOWTAPE} test, or with FLOWTAPE_MODE=live`);
  }
  const { maxCost = profile.maxCost, maxLaunches = profile.maxLaunches } = options;
  return { ...profile, allowStale, maxCost, maxLaunches };
}
