import { asBuffer } from "../bytes.ts";
import { isObject } from "../json.ts";
import { getOrInsert } from "../memo.ts";
import { looksGenerated, looksLikeKey, looksSecret } from "./likeness.ts";
import {
  fieldMark,
  guessMark,
  hasRedaction,
  isMark,
  keptApart,
  knownMark,
  marksIn,
  percentDecoded,
  variableOf,
} from "./marks.ts";
import {
  type NamedValue,
  namePattern,
  replaceCookies,
  replaceField,
  replaceNamedValues,
  replaceNestedField,
} from "./named-values.ts";
import { hintOf, isCookieHeader, isDoubtfulName, isPasswordName, isSecretVariable } from "./names.ts";
import { aroundSignedValues, isSignedValue } from "./opaque.ts";
import { outsideMarks, SecretValues } from "./secret-values.ts";
import { replaceKeys, replaceUrlPasswords, replaceUrlSecrets, standInFor } from "./shapes.ts";
import { restorer } from "./todays-values.ts";
import { isWhollySecret, mayHoldSecret, secretsOfVariable, type VariableSecrets } from "./variables.ts";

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

/** The most values that are remembered in passing. Each slows all later redaction; past this they are hidden in place. */
const MOST_REMEMBERED = 256;
/** How many characters of texts that held no secret are remembered. */
const MOST_CLEAN_CHARACTERS = 2_000_000;
const MOST_COOKIE_VALUES = 16;
const DEFAULT_NAMES = namePattern([]);

/**
 * Hides secrets in whatever is about to be stored or hashed, in two tiers. A known secret, such as a variable's value,
 * gets a mark that matches any value. A value that only its name suggests is a guess, and gets a mark that matches that
 * value alone. Redacting twice changes nothing more.
 */
export class Redactor {
  readonly sources: SecretSources = { literals: [], patterns: [], namedVariables: new Set(), variables: [] };
  /** Whether `?key=` and `?token=` are guessed at. A reader of stored tapes cannot tell which of them `markHarmless` left. */
  guessesAmbiguous = true;
  readonly #known = new SecretValues();
  readonly #guessed = new SecretValues();
  /** Passwords such as `postgres`, with their marks. Each is hidden only where it stands as a password. */
  readonly #plainPasswords = new Map<string, string>();
  readonly #fields = new Set<string>();
  readonly #allowed: (string | RegExp)[] = [];
  readonly #harmless = new Set<string>();
  readonly #cookieCounts = new Map<string, number>();
  readonly #seenVariables = new Set<string>();
  /** By name, the latest value of each variable that may hold a secret. */
  readonly #variables = new Map<string, string>();
  #restore: ((stored: string) => string) | undefined;
  readonly #names: RegExp;
  /** By key, the texts that hold nothing to hide at this `version`. Streams repeat their fields, and conversations their turns. */
  #clean: { version: number; characters: number; texts: Map<string | undefined, Set<string>> } | undefined;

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

  /** Changes whenever something is learnt that may change what is hidden. */
  get version(): number {
    const learnt = this.#known.size + this.#guessed.size + this.#harmless.size + this.#plainPasswords.size;
    return 2 * learnt + Number(this.guessesAmbiguous);
  }

  /** Adds the secrets in `env`. Call it again to pick up variables that a flow loaded after the run began. */
  learn(env: NodeJS.ProcessEnv = process.env): void {
    const names = Object.keys(env).filter((name) => this.#isWatched(name));
    const added: string[] = [];
    for (const name of names.sort()) {
      const value = env[name]?.trim();
      if (!value) continue;
      if (this.#variables.get(name) !== value) this.#restore = undefined;
      this.#variables.set(name, value);
      if (this.#seenVariables.has(`${name}=${value}`)) continue;
      this.#seenVariables.add(`${name}=${value}`);
      this.#learnVariable(name, value);
      added.push(value);
    }
    // These come last, so that a password which is also a variable's value is marked with that variable's name.
    for (const value of added) this.#learnUrlPasswords(value);
  }

  #isWatched(variable: string): boolean {
    return this.sources.namedVariables.has(variable) || mayHoldSecret(variable);
  }

  #learnVariable(name: string, value: string): void {
    const { namedVariables, variables } = this.sources;
    if (namedVariables.has(name) || isSecretVariable(name)) variables.push([value, name]);
    const secrets: VariableSecrets = namedVariables.has(name)
      ? { whole: "known", parts: [] }
      : secretsOfVariable(name, value);
    const { whole, parts, guesses = [] } = secrets;
    if (whole === "known") this.#know(value, knownMark(name));
    else if (whole === "guess") this.addGuess(name, value);
    else if (whole === "plain password" && !this.isAllowed(value)) this.#plainPasswords.set(value, knownMark(name));
    for (const part of parts) this.addSecret(part, whole === "known" ? `${name}.part` : name);
    for (const guess of guesses) this.addGuess(name, guess);
  }

  /** Puts today's value in the place of each secret whose variable is set. Other marks stay. */
  restore(stored: string): string {
    if (!hasRedaction(stored)) return stored;
    this.learn();
    this.#restore ??= restorer(
      [...this.#variables].map(([name, value]) => ({
        name,
        value,
        hidden: this.text(value),
        isWhollySecret: this.sources.namedVariables.has(name) || isWhollySecret(name),
      })),
    );
    return this.#restore(stored);
  }

  /** Call it before redacting a text that `restore` will be given, so that no plain value replaces an encoded one. */
  hideEncoded(text: string): string {
    return this.#known.hideEncoded(text);
  }

  /** The marks in a text that a redactor can have put there. A program's own `[REDACTED:email]` is none of them. */
  marksIn(text: string): string[] {
    return marksIn(text).filter((mark) => {
      const variable = variableOf(mark);
      return (variable === undefined || this.#isWatched(variable)) && !this.isAllowed(mark);
    });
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

  /** As `addSecret`. A load balancer sets a new value in every reply, so only the first few under each name are learnt. */
  addCookie(name: string, value: string): void {
    const count = this.#cookieCounts.get(name) ?? 0;
    if (this.#known.has(value) || count >= MOST_COOKIE_VALUES) return;
    this.#cookieCounts.set(name, count + 1);
    this.addSecret(value);
  }

  /** Whether a text holds the value of a secret that has been learnt. It is for what was redacted when less was known. */
  holdsLearnt(text: string): boolean {
    return this.#guessed.hide(this.#known.hide(text)) !== text;
  }

  /** As `holdsLearnt`, without the guesses. */
  holdsKnown(text: string): boolean {
    return this.#known.hide(text) !== text;
  }

  #know(value: string, standIn: string): void {
    if (value !== "" && !hasRedaction(value) && !this.isAllowed(value)) this.#known.add(value, standIn);
  }

  /** Makes `value`, which was found under `name`, a guessed secret, to be hidden wherever it appears. */
  addGuess(name: string, value: string): void {
    if (!looksSecret(value) || this.#isLeft(value) || this.#guessed.has(value)) return;
    if (this.#fields.has(name.toLowerCase())) this.#know(value, fieldMark(name));
    else if (this.#guessed.size < MOST_REMEMBERED) this.#guessed.add(value, guessMark(name, value));
  }

  /** Says that `value` is no secret, whatever name it is found under, unless it is taken for one already. */
  markHarmless(value: string): void {
    if (!this.#guessed.has(value)) this.#harmless.add(value);
  }

  /** Whether the config says that `value` is made up. */
  isAllowed(value: string): boolean {
    return this.#allowed.some((rule) => (typeof rule === "string" ? rule === value : value.search(rule) >= 0));
  }

  #isLeft(value: string): boolean {
    return value === "" || hasRedaction(value) || this.#harmless.has(value) || this.isAllowed(value);
  }

  readonly #judge = ({ name, value, isLikely }: NamedValue): string | undefined => {
    const isRuled = this.#fields.size > 0 && this.#fields.has(name.toLowerCase());
    if (isRuled) return value === "" || isMark(value) || this.isAllowed(value) ? undefined : fieldMark(name);
    if (this.#plainPasswords.has(value) && isPasswordName(name)) return this.#plainPasswords.get(value);
    if (!isLikely || this.#isLeft(value)) return undefined;
    return this.guessesAmbiguous || !isDoubtfulName(name) ? guessMark(name, value) : undefined;
  };

  readonly #judgeAndRemember = (found: NamedValue): string | undefined => {
    const standIn = this.#judge(found);
    if (standIn !== undefined) this.addGuess(found.name, found.value);
    return standIn;
  };

  /** Hides the known secrets alone. */
  known(text: string): string {
    return aroundSignedValues(text, this.#hideKnown, this.#isSignedSecret);
  }

  readonly #hideKnown = (text: string): string => {
    this.#learnUrlPasswords(text);
    let clean = this.#known.hide(text);
    for (const pattern of this.sources.patterns) clean = outsideMarks(clean, pattern, this.#ruled);
    return replaceUrlSecrets(replaceUrlPasswords(replaceKeys(clean, this.#key), this.#password), this.#key);
  };

  readonly #ruled = (secret: string) => (this.isAllowed(secret) ? secret : knownMark("rule"));
  readonly #key = (secret: string) => this.standIn(secret, "key");
  readonly #password = (secret: string) => this.standIn(secret, "password");

  /** What takes the place of a value that is known to be secret by where it stands. */
  standIn(secret: string, label: string): string {
    return hasRedaction(secret) || this.isAllowed(secret) ? secret : standInFor(secret, label);
  }

  text(text: string): string {
    return this.field(text);
  }

  /** Whether a text holds nothing to hide. */
  isClean(text: string): boolean {
    return this.field(text) === text;
  }

  /** Redacts like `text`. `key` is the name that the text is kept under, which may make all of it a secret. */
  field(text: string, key?: string): string {
    const { version } = this;
    if (this.#clean?.version !== version || this.#clean.characters > MOST_CLEAN_CHARACTERS)
      this.#clean = { version, characters: 0, texts: new Map() };
    const remembered = this.#clean;
    if (remembered.texts.get(key)?.has(text)) return text;
    const clean = this.#hideField(text, key);
    if (clean !== text || text.length > MOST_CLEAN_CHARACTERS) return clean;
    getOrInsert(remembered.texts, key, () => new Set()).add(text);
    // An entry takes room of its own.
    remembered.characters += text.length + 32;
    return text;
  }

  /** Redacts like `field`, given all the names and indexes that lead to the text. Any of them may make it a secret. */
  at(text: string, path?: readonly PropertyKey[]): string {
    if (!path) return this.field(text);
    const last = path.at(-1);
    const key = typeof last === "string" ? last : path.findLast((step) => typeof step === "string");
    return replaceNestedField(path, this.field(text, key), this.#judgeAndRemember);
  }

  #hideField(text: string, key: string | undefined): string {
    if (isSignedValue(key, text) && !this.#isSignedSecret(text, key as string)) return text;
    let clean = this.#guessed.hide(this.known(text));
    if (key !== undefined && (hintOf(key) || this.#fields.size > 0))
      clean = replaceField(key, clean, this.#judgeAndRemember);
    else if (key !== undefined && isCookieHeader(key)) clean = replaceCookies(clean, this.#judgeAndRemember);
    return replaceNamedValues(clean, this.#names, this.#judge, key);
  }

  /** Whether what is named like a signature is a secret after all: by a rule for that name, its value or its whole shape. */
  readonly #isSignedSecret = (text: string, name: string): boolean => {
    if (this.#fields.has(name.toLowerCase()) || this.#guessed.has(text)) return true;
    return this.#known.hide(text) !== text || isMark(replaceKeys(text, this.#key));
  };

  /**
   * Redacts a parameter of a request. A replay never gives a request back, so a guess costs little here, and a short or
   * plain value is hidden too.
   */
  parameter(name: string, text: string): string {
    const value = this.field(text, name);
    const hint = hintOf(name);
    if (hint === "parameter" || hint === "variable")
      return this.#judge({ name, value, isLikely: looksLikeKey(value) }) ?? value;
    const isOpaque = looksGenerated(value) || (looksSecret(value) && !/[\s/.]/.test(value));
    const isLikely = hint === "credential" || (hint !== undefined && isOpaque);
    return this.#judge({ name, value, isLikely }) ?? value;
  }

  /** Redacts every string and key of a JSON value. Keys that differ only in a secret stay apart. */
  json<T>(value: T, key?: string): T {
    return this.#jsonAt(value, key === undefined ? [] : [key]);
  }

  #jsonAt<T>(value: T, path: string[]): T {
    if (typeof value === "string") return this.at(value, path) as T;
    if (Array.isArray(value)) return value.map((item) => this.#jsonAt(item, path)) as T;
    if (!isObject(value)) return value;
    const entries = Object.entries(value);
    const names = keptApart(entries.map(([name]) => this.text(name)));
    const fields = entries.map(([name, item], at) => {
      path.push(name);
      const clean = this.#jsonAt(item, path);
      path.pop();
      return [names[at], clean];
    });
    return Object.fromEntries(fields) as T;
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
      if (label === "key") return "a key";
      return label === "rule" ? "a redact rule" : label;
    }
    return undefined;
  }
}
