import { PROVIDER_URLS } from "../core/types/relay.ts";
import type { Launch } from "./launch/launch.ts";

/** Where a provider that opencode and pi know by name is reached, unless their settings say otherwise. */
export function knownProviderUrl({ env }: Launch, provider: string): string | undefined {
  const from = (name: keyof typeof PROVIDER_URLS) => (env[name] || PROVIDER_URLS[name]).replace(/\/+$/, "");
  if (provider === "anthropic") return from("ANTHROPIC_BASE_URL").replace(/\/v1$/, "");
  if (provider === "openai") return from("OPENAI_BASE_URL");
  if (provider === "google") return `${from("GOOGLE_GEMINI_BASE_URL")}/v1beta`;
  return provider === "openrouter" ? "https://openrouter.ai/api/v1" : undefined;
}

/** The name that a provider's exchanges are taped under. */
export function upstreamName(provider: string): string {
  return `${provider.toUpperCase().replace(/\W/g, "_")}_BASE_URL`;
}

/** The provider of a model that is written `provider/model`. */
export function providerOf(model: string | undefined): string | undefined {
  return /^([^/]+)\//.exec(model ?? "")?.[1];
}

export const NO_PROVIDER = 'its model is not written as "provider/model"';

export function unknownAddress(provider: string): string {
  return `the address of the provider "${provider}" is not in the agent's settings`;
}
