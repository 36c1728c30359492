import { isObject, mapStrings } from "../json.ts";
import { escapeRegExp } from "../text.ts";
import { isSecretVariable } from "./names.ts";

/** A config rule: text to hide, a pattern to hide, or a variable whose value to hide. */
export type RedactRule = string | RegExp | { pattern: string } | { env: string };

/** What a redactor has been told by the config and the environment. */
export interface SecretSources {
  literals: string[];
  patterns: RegExp[];
  /** The variables that config rules name. */
  namedVariables: Set<string>;
  /** Each secret variable's value, with its name. */
  variables: [value: string, name: string][];
}

export const CREDENTIAL_HEADER =
  /^((proxy-)?authorization|(set-)?cookie2?|(.*-)?(api-?key|subscription-key|(auth|access|security|session|csrf|xsrf|private)-token|secret))$/i;
export const CREDENTIAL_PARAMETER =
  /^(key|api[_-]?key|(access|refresh|id|auth|session)[_-]?token|token|(client[_-]?)?secret|password|passwd|sig|signature|x-(amz|goog)-(signature|credential|security-token))$/i;

const SHORTEST_SECRET = 16;
const MARK = /\[REDACTED(?::[\w.-]+)?\]/;
const MARKS = new RegExp(`(${MARK.source})`);

/** What stands in a tape where a secret was. */
export function redactionMark(label: string): string {
  return `[REDACTED:${label.replace(/[^\w.-]/g, "_")}]`;
}

export function hasRedaction(text: string): boolean {
  return text.includes("[REDACTED") && MARK.test(text);
}

/**
 * Rewrites `x{16,}` as `x{16}x*`. For the first, V8 keeps a stack entry for each character, and so throws on megabytes
 * of text.
 */
function forLongText({ source, flags }: RegExp): RegExp {
  return new RegExp(source.replace(/(\[[^\]]*\]|\\[wS])\{(\d+),\}/g, "$1{$2}$1*"), flags);
}

const TOKENS = [
  /sk-(?:ant|proj|or|svcacct|admin)-[\w-]{16,}/,
  /sk-(?=[\w-]{0,40}[A-Z0-9])[\w-]{0,12}[A-Za-z0-9]{20}[\w-]*/,
  /[sr]k_(?:live|test)_[A-Za-z0-9]{16,}/,
  /AIza[\w-]{35,}/,
  /ya29\.[\w-]{20,}/,
  /(?:AKIA|ASIA)[A-Z0-9]{16}\b/,
  /gh[pousr]_[A-Za-z0-9]{30,}/,
  /github_pat_\w{30,}/,
  /glpat-[\w-]{20,}/,
  /xox[abeprs]-[\w-]{16,}/,
  /(?:hf|npm|gsk)_[A-Za-z0-9]{30,}/,
  /xai-[A-Za-z0-9]{30,}/,
  /eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}/,
].map((shape) => forLongText(shape).source);
const PRIVATE_KEY =
  /-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=:,\\]|-(?!----)){32,16384}-----END [A-Z ]*PRIVATE KEY-----/;
// A key must start a word, but it may follow `\n` or `%20`, whose last character would otherwise look like part of that
// word.
const KEY_SHAPES = new RegExp(
  `(?<=^|[^\\w-]|\\\\[nrt]|%[0-9A-F]{2})(?:${TOKENS.join("|")})|${PRIVATE_KEY.source}`,
  "g",
);
const KEY_SHAPE_HINT = /sk-|k_[lt]|AIza|ya29|A[KS]IA|gh[pousr]_|_pat_|glpat|xox|(?:hf|npm|gsk)_|xai-|eyJ|PRIVATE KEY/;

/** Credentials known by what precedes them. In free text only a long value counts: `?key=title` is no secret. */
const BY_CONTEXT = [
  /(\b(?:authorization|x-api-key|x-goog-api-key|api-key)\\?["']?: ?\\?["']?(?:(?:Bearer|Basic|Token) )?)(?=[\w+/=.~-]*\d)[\w+/=.~-]{16,}/gi,
  /(\b(?:set-)?cookie: ?[\w.-]+=)[\w+/=.%~-]{16,}/gi,
  /([?&](?:key|api[_-]?key|(?:access_|refresh_|auth_)?token|(?:client_)?secret|password|sig|signature|x-amz-signature)=)[\w+/=.%~-]{16,}/gi,
  /(:\/\/[\w.%-]{1,64}:)[^\s/@"'[\]<>${}]{4,256}(?=@[\w.-]+)/g,
].map(forLongText);
const BY_CONTEXT_HINT = /authorization|key|cookie|token=|secret=|password=|sig(?:nature)?=|@/i;
const CREDENTIAL_VALUE = forLongText(/^(?:(?:Bearer|Basic|Token) \S+|\S{16,}|[\w.-]+=\S+(?:; .*)?)$/i);

/** Hides secrets in whatever is about to be stored or hashed. Redacting twice changes nothing more. */
export class Redactor {
  readonly #rules: readonly RedactRule[];
  readonly sources: SecretSources = { literals: [], patterns: [], namedVariables: new Set(), variables: [] };
  readonly #patterns = this.sources.patterns;
  /** Each spelling of each known secret, and the name to mark it with. */
  readonly #labels = new Map<string, string>();
  readonly #newSecrets = new Map<string, string>();
  #compiled: RegExp | undefined;

  constructor(rules: readonly RedactRule[] = [], env: NodeJS.ProcessEnv = process.env) {
    this.#rules = rules;
    for (const rule of rules) {
      if (typeof rule === "string") this.addSecret(rule, "rule");
      else if (rule instanceof RegExp) this.#patterns.push(new RegExp(rule, `${rule.flags.replace(/[gy]/g, "")}g`));
      else if ("pattern" in rule) this.#patterns.push(new RegExp(rule.pattern, "g"));
    }
    this.sources.literals = rules.filter((rule) => typeof rule === "string");
    this.learn(env);
  }

  /** Adds the secrets in `env`. Call it again to pick up variables that a flow loaded after the run began. */
  learn(env: NodeJS.ProcessEnv = process.env): void {
    const named = new Set(this.#rules.flatMap((rule) => (isObject(rule) && "env" in rule ? [rule.env] : [])));
    for (const name of Object.keys(env).sort()) {
      if (!named.has(name) && !isSecretVariable(name)) continue;
      const value = env[name]?.trim();
      if (named.has(name)) this.sources.namedVariables.add(name);
      const { variables } = this.sources;
      if (value && !variables.some((seen) => seen[0] === value && seen[1] === name)) variables.push([value, name]);
      if (value && (named.has(name) || value.length >= SHORTEST_SECRET)) this.addSecret(value, name);
    }
  }

  addSecret(value: string, label: string): void {
    if (value === "" || this.#labels.has(value) || hasRedaction(value)) return;
    if (!this.#newSecrets.has(value)) this.#newSecrets.set(value, label);
  }

  /**
   * The pattern that matches every known secret. It is built at first use, since every test has a redactor and most
   * never need it.
   */
  get #values(): RegExp | undefined {
    if (this.#newSecrets.size === 0) return this.#compiled;
    for (const [value, label] of this.#newSecrets) {
      for (const spelling of spellings(value)) if (!this.#labels.has(spelling)) this.#labels.set(spelling, label);
    }
    this.#newSecrets.clear();
    const longestFirst = [...this.#labels.keys()].sort((a, b) => b.length - a.length);
    this.#compiled = new RegExp(longestFirst.map(escapeRegExp).join("|"), "g");
    return this.#compiled;
  }

  text(text: string): string {
    let clean = text;
    if (this.#values) clean = outsideMarks(clean, this.#values, (found) => this.#labels.get(found) ?? "secret");
    for (const pattern of this.#patterns) clean = outsideMarks(clean, pattern, () => "rule");
    if (clean.length < SHORTEST_SECRET) return clean;
    if (KEY_SHAPE_HINT.test(clean)) clean = clean.replace(KEY_SHAPES, redactionMark("key"));
    if (!BY_CONTEXT_HINT.test(clean)) return clean;
    for (const pattern of BY_CONTEXT) clean = clean.replace(pattern, `$1${redactionMark("credential")}`);
    return clean;
  }

  /**
   * Redacts like `text`. If `key` is the name of a credential header, a value that looks like a credential is hidden
   * whole.
   */
  field(text: string, key?: string): string {
    const clean = this.text(text);
    const isCredential = key !== undefined && CREDENTIAL_HEADER.test(key) && CREDENTIAL_VALUE.test(clean);
    return isCredential && !hasRedaction(clean) ? redactionMark("credential") : clean;
  }

  /** Redacts every string and key of a JSON value. */
  json<T>(value: T): T {
    return mapStrings(value, (text, key) => this.field(text, key));
  }

  /** Redacts bytes of any kind; the same object comes back when they hold no secret. */
  bytes(bytes: Uint8Array): Uint8Array {
    const text = latin1(bytes);
    const clean = this.text(text);
    return clean === text ? bytes : Buffer.from(clean, "latin1");
  }

  /**
   * The label of a secret that these bytes hold, if any. A file cannot be redacted, only left off the tape. So text
   * that looks like a credential only by its context, such as `postgres://user:password@host` in a README, does not
   * count.
   */
  secretIn(bytes: Uint8Array): string | undefined {
    const text = latin1(bytes);
    for (const view of text.includes("\0") ? [text, text.replaceAll("\0", "")] : [text]) {
      const value = this.#values && view.match(this.#values)?.[0];
      if (value) return this.#labels.get(value);
      if (KEY_SHAPE_HINT.test(view) && view.search(KEY_SHAPES) >= 0) return "a key";
    }
    const decoded =
      this.#patterns.length > 0 ? Buffer.from(bytes).toString().replaceAll(new RegExp(MARK, "g"), "") : "";
    return this.#patterns.some((pattern) => decoded.match(pattern)?.some(Boolean)) ? "a redact rule" : undefined;
  }
}

function latin1(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("latin1");
}

function outsideMarks(text: string, pattern: RegExp, label: (found: string) => string): string {
  const hide = (part: string) => part.replace(pattern, (found) => found && redactionMark(label(found)));
  if (!text.includes("[REDACTED")) return hide(text);
  return text
    .split(MARKS)
    .map((part, index) => (index % 2 ? part : hide(part)))
    .join("");
}

/** A value as it appears plain, in JSON, in a URL or form, as raw bytes, and inside base64 at any offset. */
function spellings(value: string): Set<string> {
  const bytes = Buffer.from(value);
  const json = JSON.stringify(value).slice(1, -1);
  const url = encodeURIComponent(bytes.toString());
  const all = new Set([value, bytes.toString("latin1"), json, json.replaceAll("/", "\\/"), url]);
  all.add(url.replace(/%[0-9A-F]{2}/g, (code) => code.toLowerCase()));
  all.add(url.replaceAll("%2F", "/"));
  all.add(new URLSearchParams({ v: value }).toString().slice(2));
  if (bytes.length < 8) return all;
  for (const alphabet of ["base64", "base64url"] as const) {
    all.add(bytes.toString(alphabet));
    for (const offset of [0, 1, 2]) {
      const encoded = Buffer.concat([Buffer.alloc(offset), bytes]).toString(alphabet);
      all.add(encoded.slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3)));
    }
  }
  return all;
}

/**
 * Whether `actual` equals `stored` when each redaction mark is a wildcard. Inside a longer text a mark matches only one
 * word, so that a sentence added beside a secret still counts as a change.
 */
export function fitsRedacted(stored: string, actual: string): boolean {
  if (stored === actual) return true;
  if (!hasRedaction(stored)) return false;
  if (isWhollyRedacted(stored)) return true;
  const [head = "", ...fixed] = stored.split(MARK);
  if (!actual.startsWith(head)) return false;
  let at = head.length;
  return fixed.every((part, index) => {
    const start = index === fixed.length - 1 ? actual.length - part.length : actual.indexOf(part, at);
    if (start < at || !actual.startsWith(part, start) || /\s/.test(actual.slice(at, start))) return false;
    at = start + part.length;
    return true;
  });
}

export function isWhollyRedacted(stored: unknown): boolean {
  return typeof stored === "string" && stored.startsWith("[REDACTED") && stored.replace(MARK, "") === "";
}
