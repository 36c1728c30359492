/** The names under which credentials are kept. */

const SECRET_VARIABLE =
  /(API_?KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|(SECRET|ACCESS|PRIVATE|SUBSCRIPTION|MASTER|ADMIN|SIGNING|ENCRYPTION|ACCOUNT|ENVIRONMENT|SERVICE_ROLE)_?KEY|_(PASS|PWD|PAT)|SECRET_KEY_BASE)(_?\d+)?$|(^|_)BEARER_TOKEN_(?!FILE|PATH)/i;

/** Words that say which of several secrets a variable holds, as in `GITHUB_TOKEN_PROD`. */
const WHICH_ONE =
  /(_(PROD(UCTION)?|STAG(E|ING)|DEV(ELOPMENT)?|TEST(ING)?|QA|UAT|SANDBOX|PREVIEW|LIVE|LOCAL|CI|OLD|NEW|BACKUP|FALLBACK|PRIMARY|SECONDARY|RO|RW|READ_?ONLY|EU|US|V\d|B(ASE)?64)){1,2}$/i;
const SECRET_LIST = /((API|ACCESS|SECRET|SIGNING|ENCRYPTION)_?KEYS|(API|ACCESS|AUTH|BEARER|BOT)_TOKENS)$/i;
/** Such a name is of a limit or a switch, as in `MAX_TOKEN_PROD` or `USE_API_KEYS`. */
const SETTING = /(^|_)(MAX|MIN|NUM|USE|REQUIRE|ENABLE|DISABLE|ALLOW|SKIP)_/i;

/** Whether an environment variable of this name holds a secret, or a list of them. */
export function isSecretVariable(name: string): boolean {
  if (SECRET_VARIABLE.test(name)) return true;
  const stem = name.replace(WHICH_ONE, "");
  return (SECRET_VARIABLE.test(stem) || SECRET_LIST.test(stem)) && !SETTING.test(name);
}

export function isSecretList(name: string): boolean {
  return SECRET_LIST.test(name.replace(WHICH_ONE, ""));
}

/** Format 2 hashed all other variables into an MCP server's identity, so what this accepts must never change. */
export function isFormat2SecretVariable(name: string): boolean {
  return SECRET_VARIABLE.test(name);
}

const SECRET_WORD = /(^|_)((API_?KEY|TOKEN|SECRET|PASSWORD)S?(_|$)|(?<=_)KEYS?(_|$))/i;
/** A word that says that the value describes a secret, or is another sort of key or token. */
const OTHER_WORD =
  /_(IDS?|ARN|NAME|FILE|PATH|DIR|UR[LI]|ENDPOINT|ADDR(ESS)?|HASH|SHA\d*|FINGERPRINT|PREFIX|VERSION)$|(^|_)(PUBLIC|PUBLISHABLE|SITE|CACHE|IDEMPOTENCY|PAGE|(STORAGE|OBJECT|S3|PARTITION|SORT|PRIMARY|FOREIGN|ROW|PROJECT|ISSUE|GPG)_KEYS?$)(_|$)/i;

/** Whether a variable's name only suggests a secret, as `SENDGRID_KEY` and `SLACK_TOKEN_SALES` do. */
export function suggestsSecret(name: string): boolean {
  return SECRET_WORD.test(name) && !OTHER_WORD.test(name);
}

export function isPasswordName(name: string): boolean {
  return /pass|pwd/i.test(name);
}

/** Like `isPasswordName`, without names such as `x-bypass-token`, which only hold its letters. */
export function endsInPassword(name: string): boolean {
  return /(passw(or)?ds?|passphrase|(^|[_.-])pass|pwd)(_?\d+)?$/i.test(name.replace(WHICH_ONE, ""));
}

/** Names under which a server hands out a position in a list, or a client labels a request. */
export const PAGING = /next|prev|page|cursor|continu|marker|sync|idempot|cache/i;

const CREDENTIAL_HEADER =
  /^(.*-)?(auth|authorization|password|jwt|secret|api-?key|(subscription|functions)-key|(api|auth|access|security|session|csrf|xsrf|private)-token)$/i;

/** Whether a header of this name is sure to carry a credential. */
export function isCredentialHeader(name: string): boolean {
  return name.length <= LONGEST_NAME && CREDENTIAL_HEADER.test(name);
}

export function isCookieHeader(name: string): boolean {
  return /^(set-)?cookie2?$/i.test(name);
}

export const LONGEST_NAME = 64;

/** How every name of a credential ends. Most names fail this one quick test. */
export const NAME_ENDING =
  "(?:key|token|secret|passw(?:or)?d|_pass)s?(?:_[a-z\\d]{1,16}){0,2}|passphrase|pwd|sig|signature|credential|authorization|auth|appid|code";
const ENDS_LIKE_CREDENTIAL = new RegExp(`(?:${NAME_ENDING})$`, "i");
const CREDENTIAL_NAME =
  /(^|_)((api|secret|access|private|subscription|account|master|admin|signing|encryption)_?key|(access|refresh|id|identity|subject|auth|oauth|authorization|sessions?|bearer|security|api|private|csrf|xsrf|tunnel|bot)_?token|(client)?secret(_value)?|(pg)?passw(or)?ds?|passphrase|x_(amz|goog)_(signature|credential))$/;

/**
 * What a field's or a parameter's name suggests of its value.
 * - `credential`: it is one, as under `api_key`.
 * - `authorization`: it is one unless it is plain words.
 * - `signature`: it is one in a URL, and not in a body, where models sign their reasoning.
 * - `ambiguous`: `key` or `token`, which as often name an object or a page.
 * - `parameter`: it is one if a request sends a long opaque word under it, as with `appid` or `code`.
 * - `variable`: it is one wherever such a word follows it, as with `SENDGRID_KEY`, or a plural such as `apiTokens`.
 */
export type NameHint = "credential" | "authorization" | "signature" | "ambiguous" | "parameter" | "variable";

export function hintOf(name: string): NameHint | undefined {
  if (name.length > LONGEST_NAME || !ENDS_LIKE_CREDENTIAL.test(name)) return undefined;
  const words = snakeCase(name);
  if (CREDENTIAL_NAME.test(words)) return "credential";
  if (/^[A-Z\d]+_[A-Z\d_]+$/.test(name) && !PAGING.test(name)) {
    // A name such as `PROJECT_PWD` is often of a working directory.
    if (isSecretVariable(name) && !/(?<!MYSQL)_PWD$/.test(name)) return "credential";
    if (suggestsSecret(name)) return "variable";
  }
  if (isPluralOfCredential(words)) return "variable";
  if (/^(appid|auth|code|(app|auth|client|consumer|licen[cs]e)_?key)$/.test(words)) return "parameter";
  if (/^(proxy_|cf_aig_|x_(\w+_)?)?authorization$/.test(words)) return "authorization";
  if (/^(sig|signature)$/.test(words)) return "signature";
  return /^(key|token)$/.test(words) ? "ambiguous" : undefined;
}

function snakeCase(name: string): string {
  return name
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/[ .-]/g, "_")
    .toLowerCase();
}

function isPluralOfCredential(words: string): boolean {
  return words.endsWith("s") && CREDENTIAL_NAME.test(words.slice(0, -1));
}

/** The fields that stand beside a credential and only describe it, or page through a list of them. */
const DESCRIBING_FIELD =
  /(^|_)((uu|gu|[us])?ids?|arn|name|ur[li]|hash|sha\d*|digest|etag|fingerprint|prefix|version|by|owner|user|metadata|public_key|cursor|(next|page)_token)$/;

/**
 * The name of the credential that the field `step` is or lies in. `outer` is that of the object or list around it. So
 * `api_keys[0].value` lies in `api_keys`, and `api_keys[0].id` in none.
 */
export function credentialAt(outer: string | undefined, step: PropertyKey): string | undefined {
  if (typeof step !== "string") return outer;
  const hint = hintOf(step);
  if (hint === "credential" || hint === "variable") return step;
  return outer !== undefined && !DESCRIBING_FIELD.test(snakeCase(step)) ? outer : undefined;
}

/** Whether a value under this name is no credential if an earlier reply handed it out. */
export function isDoubtfulName(name: string): boolean {
  const hint = hintOf(name);
  return hint === "ambiguous" || hint === "parameter";
}
