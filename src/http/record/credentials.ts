import { isObject, type Json } from "../../core/json.ts";
import {
  CREDENTIAL_HEADER,
  CREDENTIAL_PARAMETER,
  hasRedaction,
  type Redactor,
  redactionMark,
} from "../../core/redact/redactor.ts";
import type { Header } from "../exchange.ts";

/** Names that as often hold something harmless, as in `?key=title`. */
const AMBIGUOUS = /^(key|token|sig|signature)$/i;

function isCredentialHeader(name: string): boolean {
  return (
    CREDENTIAL_HEADER.test(name) ||
    /(^|-)(auth|authorization|token|password|jwt)$|^x-(?!.*(idempotency|cache)).*-key$/i.test(name)
  );
}

/**
 * Whether a credential is worth hiding everywhere. A dummy key such as `ollama` or `not-needed` is not: hiding that
 * word would damage the tape.
 */
function looksSecret(value: string): boolean {
  return value.length >= 16 || (value.length >= 8 && /\d/.test(value));
}

/** Whether a query parameter or a form's field holds a credential. */
function isCredentialField(name: string, value: string): boolean {
  if (value === "" || !CREDENTIAL_PARAMETER.test(name) || hasRedaction(value)) return false;
  return !AMBIGUOUS.test(name) || looksSecret(value);
}

export function redactField(name: string, value: string, redactor: Redactor): string {
  return isCredentialField(name, value) ? redactionMark("credential") : redactor.text(value);
}

/** Hides the values of a URL's credential parameters, and leaves the rest as it is spelled. */
export function redactQuery(url: string): string {
  if (!url.includes("=")) return url;
  return url.replace(/([?&#])([\w.-]+)=([^&#\s>]*)/g, (found, lead, name, value) =>
    isCredentialField(name, value) ? `${lead}${name}=${redactionMark("credential")}` : found,
  );
}

export function redactHeader([name, value]: Header, redactor: Redactor): Header {
  if (name === "set-cookie") {
    return [name, redactor.text(value.replace(/^([^=;]*=)?[^;]+/, `$1${redactionMark("cookie")}`))];
  }
  return [name, isCredentialHeader(name) ? redactionMark("credential") : redactor.text(redactQuery(value))];
}

function learn(value: string, redactor: Redactor): void {
  if (looksSecret(value)) redactor.addSecret(value, "credential");
}

/** The secrets that a header carries. */
export function secretsOf([name, value]: Header): string[] {
  if (!isCredentialHeader(name)) return [];
  if (/cookie/i.test(name)) {
    const cookies = value.split(";").slice(0, /^set-/i.test(name) ? 1 : undefined);
    return cookies.map((cookie) => cookie.slice(cookie.indexOf("=") + 1).trim()).filter((text) => text.length >= 16);
  }
  const [, scheme, token = value.trim()] = /^(\w+) +(\S+)$/.exec(value.trim()) ?? [];
  if (scheme?.toLowerCase() !== "basic") return [token].filter(looksSecret);
  const login = Buffer.from(token, "base64").toString();
  return [token, login.slice(login.indexOf(":") + 1) || login.slice(0, -1)].filter(looksSecret);
}

/** Teaches the redactor what a request logs in with, so that it is hidden wherever it is echoed. */
export function learnFromRequest(url: string, headers: readonly Header[], redactor: Redactor): void {
  for (const secret of headers.flatMap(secretsOf)) learn(secret, redactor);
  learn(/^\w+:\/\/[^/:@]*:([^/@]+)@/.exec(url)?.[1] ?? "", redactor);
  if (url.includes("?")) learnFromFields(new URLSearchParams(url.slice(url.indexOf("?"))), redactor);
}

export function learnFromFields(fields: Iterable<[string, string]>, redactor: Redactor): void {
  for (const [name, value] of fields) {
    if (isCredentialField(name, value) && (value.length >= 16 || !AMBIGUOUS.test(name))) learn(value, redactor);
  }
}

/** Teaches the redactor the top-level credential fields of a JSON body, such as `client_secret` and `access_token`. */
export function learnFromJson(body: Json | undefined, redactor: Redactor): void {
  for (const [name, value] of isObject(body) ? Object.entries(body) : []) {
    if (typeof value === "string" && !AMBIGUOUS.test(name) && isCredentialField(name, value)) learn(value, redactor);
  }
}
