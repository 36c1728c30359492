/** Notes which variables' values this process has sent, so that a deck can name those that its replay needs. */

import { asBuffer } from "../../core/bytes.ts";
import { unobserved } from "../../core/process/activity.ts";
import { isSecretVariable } from "../../core/redact/names.ts";
import { processWide } from "../../core/scope.ts";
import { PROVIDER_URLS } from "../../core/types/relay.ts";
import type { Call } from "../call.ts";
import type { Header } from "../exchange.ts";
import { AWS_KEYS, providerUrl } from "../models/providers.ts";

/** A shorter value turns up in a request by chance. */
const SHORTEST_SECRET = 8;

/** By the address at which a child reached its provider: the key that it accepts in place of a login. */
const KEY_FOR_LOGIN = Object.entries({
  ANTHROPIC_API_KEY: PROVIDER_URLS.ANTHROPIC_BASE_URL,
  OPENAI_API_KEY: PROVIDER_URLS.OPENAI_BASE_URL,
  GEMINI_API_KEY: PROVIDER_URLS.GOOGLE_GEMINI_BASE_URL,
  CODEX_API_KEY: "https://chatgpt.com/backend-api/codex",
});

export const sentVariables = processWide("http.sentVariables", () => ({
  secrets: new Set<string>(),
  /** Those that hold the start of a request's URL. */
  urls: new Set<string>(),
  /** The keys that stand in for a login which no variable held, such as an AWS profile or an agent's account. */
  logins: new Set<string>(),
}));

export function noteSentVariables({ url, body, launch }: Call, headers: Header[]): void {
  const head = [url, ...headers.map(([, value]) => value)].join("\n");
  const content = typeof body === "string" ? body : asBuffer(body);
  let heldSecret = false;
  for (const [name, given = ""] of unobserved(() => Object.entries(process.env))) {
    const value = given.trim();
    if (/^https?:\/\/./.test(value) && url.startsWith(value.replace(/\/$/, ""))) sentVariables.urls.add(name);
    const isSecret = (isSecretVariable(name) || name.endsWith("_KEY")) && value.length >= SHORTEST_SECRET;
    if (!isSecret || !(head.includes(value) || content.includes(value))) continue;
    sentVariables.secrets.add(name);
    heldSecret = true;
  }
  if (/^AWS4-/m.test(head)) for (const name of AWS_KEYS) sentVariables.logins.add(name);
  const [key] = KEY_FOR_LOGIN.find(([, address]) => providerUrl(url).startsWith(`${address}/`)) ?? [];
  if (key && launch && !heldSecret) sentVariables.logins.add(key);
}
