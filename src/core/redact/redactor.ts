import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { isObject } from "../json.ts";
import { looksGenerated, looksLikePassword, looksSecret } from "./likeness.ts";
import { fieldMark, guessMark, hasRedaction, isMark, keptApart, knownMark, percentDecoded } from "./marks.ts";
import { type NamedValue, namePattern, replaceCookies, replaceField, replaceNamedValues } from "./named-values.ts";
import { hintOf, isCookieHeader, isCredentialHeader, isPasswordName, isSecretVariable } from "./names.ts";
import { outsideMarks, SecretValues } from "./secret-values.ts";
import { replaceKeys, replaceUrlPasswords, standInFor } from "./shapes.ts";

export { fitsRedacted, hasRedaction, isWhollyRedacted } from "./marks.ts";

/** A config rule: a text, a pattern, a variable's value or a field's value to hide; or a made-up secret to leave. */
export type RedactRule =
  string | RegExp | { pattern: string } | { env: string } | { field: string } | { allow: string | RegExp };

export const ALLOW_ADVICE = 'if the secret is made up, allow it in the config: redact: [{ allow: "THE VALUE" }]';

/** What a redactor has been told by the config and the environment. */
export interface SecretSources {
  literals: string[];
  patterns: RegExp[];
  /** The variables that config rules name. */
  namedVariables: Set<string>;
  /** Each secret variable's value, with its name. */
  variables: [value: string, name: string][];
}

/** Variables that are no secrets by their names, and whose values may hold one. */
const MAY_HOLD_SECRET = /(URL|URI|DSN|PROXY|CONNECTION_STRING|_HEADERS|_KEY)$/i;
/** The most values that are remembered in passing. Each slows all later redaction; past this they are hidden in place. */
const MOST_REMEMBERED = 256;
const DEFAULT_NAMES = namePattern([]);

/**
 * Hides secrets in whatever is about to be stored or hashed, in two tiers. A known secret, such as a variable's value,
 * gets a mark that matches any value. A value that only its name suggests is a guess, and gets a mark that matches that
 * value alone. Redacting twice changes nothing more.
 */
export class Redactor {
  readonly sources: SecretSources = { literals: [], patterns: [], namedVariables: new Set(), variables: [] };
  /** Whether `?key=` and `?token=` are guessed at. A reader of stored tapes cannot tell which of them `spare` left. */
  guessesAmbiguous = true;
  readonly #known = new SecretValues();
  readonly #guessed = new SecretValues();
  /** Passwords such as `postgres`, with their marks. Each is hidden only where it stands as a password. */
  readonly #plainPasswords = new Map<string, string>();
  readonly #fields = new Set<string>();
  readonly #allowed: (string | RegExp)[] = [];
  readonly #spared = new Set<string>();
  readonly #seenVariables = new Set<string>();
  readonly #names: RegExp;

  constructor(rules: readonly RedactRule[] = [], env: NodeJS.ProcessEnv = process.env) {
    const { literals, patterns, namedVariables } = this.sources;
    for (const rule of rules) {
      if (typeof rule === "string") literals.push(rule);
      else if (rule instanceof RegExp) patterns.push(new RegExp(rule, `${rule.flags.replace(/[gy]/g, "")}g`));
      else if ("pattern" in rule) patterns.push(new RegExp(rule.pattern, "g"));
      else if ("env" in rule) namedVariables.add(rule.env);
      else if ("field" in rule) this.#fields.add(rule.field.toLowerCase());
      else this.#allowed.push(rule.allow);
    }
    this.#names = this.#fields.size > 0 ? namePattern(this.#fields) : DEFAULT_NAMES;
    for (const literal of literals) this.#know(literal, knownMark("rule"));
    this.learn(env);
  }

  /** Adds the secrets in `env`. Call it again to pick up variables that a flow loaded after the run began. */
  learn(env: NodeJS.ProcessEnv = process.env): void {
    const { namedVariables, variables } = this.sources;
    const isSecret = (name: string) => namedVariables.has(name) || isSecretVariable(name);
    const names = Object.keys(env).filter((name) => isSecret(name) || MAY_HOLD_SECRET.test(name));
    for (const name of names.sort()) {
      const value = env[name]?.trim();
      if (!value || this.#seenVariables.has(`${name}=${value}`)) continue;
      this.#seenVariables.add(`${name}=${value}`);
      if (isSecret(name)) {
        variables.push([value, name]);
        this.#learnVariable(name, value);
      } else if (/_HEADERS$/i.test(name)) this.#learnHeaders(value, name);
      else if (/(?<!PUBLIC|CACHE)_KEY$/i.test(name) && looksGenerated(value)) this.addGuess(name, value);
      this.#learnUrlPasswords(value);
    }
  }

  #learnVariable(name: string, value: string): void {
    const isPassword = isPasswordName(name);
    if (this.sources.namedVariables.has(name)) this.#know(value, knownMark(name));
    // Such a variable says where a secret is kept, or, like `PROJECT_PWD`, is a working directory.
    else if (isAbsolute(value) && existsSync(value)) return;
    else if (isPassword ? looksLikePassword(value) : looksSecret(value)) this.#know(value, knownMark(name));
    else if (isPassword && !this.#isAllowed(value)) this.#plainPasswords.set(value, knownMark(name));
  }

  /** Reads a list such as `x-api-key: abc` or `authorization=Bearer%20abc`, as SDKs and OpenTelemetry take it. */
  #learnHeaders(list: string, variable: string): void {
    for (const [, name = "", value = ""] of list.matchAll(/([\w-]+) ?[:=]([^\n,]+)/g)) {
      const secret = value.trim().split(/ |%20/).at(-1) as string;
      if (isCredentialHeader(name) && looksSecret(secret)) this.addSecret(secret, variable);
    }
  }

  #learnUrlPasswords(text: string): void {
    replaceUrlPasswords(text, (password) => {
      const plain = percentDecoded(password.replaceAll("+", "%2B"));
      if (looksSecret(plain) && this.#known.size < MOST_REMEMBERED) this.addSecret(plain, "password");
      return password;
    });
  }

  /** Makes `value` a known secret, to be hidden wherever it appears. */
  addSecret(value: string, label = "secret"): void {
    this.#know(value, standInFor(value, label));
  }

  #know(value: string, standIn: string): void {
    if (value !== "" && !hasRedaction(value) && !this.#isAllowed(value)) this.#known.add(value, standIn);
  }

  /** Makes `value`, which was found under `name`, a guessed secret, to be hidden wherever it appears. */
  addGuess(name: string, value: string): void {
    if (!looksSecret(value) || this.#isLeft(value) || this.#guessed.has(value)) return;
    if (this.#fields.has(name.toLowerCase())) this.#know(value, fieldMark(name));
    else if (this.#guessed.size < MOST_REMEMBERED) this.#guessed.add(value, guessMark(name, value));
  }

  /** Says that `value` is no secret, whatever name it is found under, unless it is taken for one already. */
  spare(value: string): void {
    if (!this.#guessed.has(value)) this.#spared.add(value);
  }

  #isAllowed(value: string): boolean {
    return this.#allowed.some((rule) => (typeof rule === "string" ? rule === value : value.search(rule) >= 0));
  }

  #isLeft(value: string): boolean {
    return value === "" || hasRedaction(value) || this.#spared.has(value) || this.#isAllowed(value);
  }

  readonly #judge = ({ name, value, isLikely }: NamedValue): string | undefined => {
    const isRuled = this.#fields.size > 0 && this.#fields.has(name.toLowerCase());
    if (isRuled) return value === "" || isMark(value) || this.#isAllowed(value) ? undefined : fieldMark(name);
    if (this.#plainPasswords.has(value) && isPasswordName(name)) return this.#plainPasswords.get(value);
    if (!isLikely || this.#isLeft(value)) return undefined;
    return this.guessesAmbiguous || hintOf(name) !== "ambiguous" ? guessMark(name, value) : undefined;
  };

  readonly #judgeAndRemember = (found: NamedValue): string | undefined => {
    const standIn = this.#judge(found);
    if (standIn !== undefined) this.addGuess(found.name, found.value);
    return standIn;
  };

  /** Hides the known secrets alone. */
  known(text: string): string {
    this.#learnUrlPasswords(text);
    let clean = this.#known.hide(text);
    for (const pattern of this.sources.patterns) clean = outsideMarks(clean, pattern, this.#ruled);
    return replaceUrlPasswords(replaceKeys(clean, this.#key), this.#password);
  }

  readonly #ruled = (secret: string) => (this.#isAllowed(secret) ? secret : knownMark("rule"));
  readonly #key = (secret: string) => this.standIn(secret, "key");
  readonly #password = (secret: string) => this.standIn(secret, "password");

  /** What takes the place of a value that is known to be secret by where it stands. */
  standIn(secret: string, label: string): string {
    return hasRedaction(secret) || this.#isAllowed(secret) ? secret : standInFor(secret, label);
  }

  text(text: string): string {
    return this.field(text);
  }

  /** Redacts like `text`. `key` is the name that the text is kept under, which may make all of it a secret. */
  field(text: string, key?: string): string {
    let clean = this.#guessed.hide(this.known(text));
    if (key !== undefined && (hintOf(key) || this.#fields.size > 0))
      clean = replaceField(key, clean, this.#judgeAndRemember);
    else if (key !== undefined && isCookieHeader(key)) clean = replaceCookies(clean, this.#judgeAndRemember);
    return replaceNamedValues(clean, this.#names, this.#judge, key);
  }

  /**
   * Redacts a parameter of a request. A replay never gives a request back, so a guess costs little here, and a short or
   * plain value is hidden too.
   */
  parameter(name: string, text: string): string {
    const value = this.field(text, name);
    const hint = hintOf(name);
    const isOpaque = looksGenerated(value) || (looksSecret(value) && !/[\s/.]/.test(value));
    const isLikely = hint === "credential" || (hint !== undefined && isOpaque);
    return this.#judge({ name, value, isLikely }) ?? value;
  }

  /** Redacts every string and key of a JSON value. Keys that differ only in a secret stay apart. */
  json<T>(value: T, key?: string): T {
    if (typeof value === "string") return this.field(value, key) as T;
    if (Array.isArray(value)) return value.map((item) => this.json(item, key)) as T;
    if (!isObject(value)) return value;
    const entries = Object.entries(value);
    const names = keptApart(entries.map(([name]) => this.text(name)));
    return Object.fromEntries(entries.map(([name, item], at) => [names[at], this.json(item, name)])) as T;
  }

  /** Redacts bytes of any kind; the same object comes back when they hold no secret. */
  bytes(bytes: Uint8Array): Uint8Array {
    const text = asBuffer(bytes).toString("latin1");
    const clean = this.text(text);
    return clean === text ? bytes : Buffer.from(clean, "latin1");
  }

  /** The label of the first secret that `text` would hide in these bytes, read as UTF-8 or as UTF-16, if there is one. */
  secretIn(bytes: Uint8Array): string | undefined {
    const buffer = asBuffer(bytes);
    const text = buffer.toString("latin1");
    const views = text.includes("\0") ? [text, text.replaceAll("\0", "")] : [text];
    if (this.sources.patterns.length > 0) views.push(buffer.toString());
    for (const view of views) {
      const clean = this.text(view);
      if (clean === view) continue;
      let at = 0;
      while (clean[at] === view[at]) at++;
      const label = /^\[REDACTED:([\w.-]+)/.exec(clean.slice(at, at + 100))?.[1] ?? "key";
      return label === "key" ? "a key" : label === "rule" ? "a redact rule" : label;
    }
    return undefined;
  }
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}
