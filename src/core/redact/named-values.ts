/** Finds the values in a text that stand after a name, and judges whether that name makes them likely secrets. */
import { escapeRegExp } from "../text.ts";
import {
  isLongWord,
  isReference,
  isSecretCookie,
  looksGenerated,
  looksLikeKey,
  looksLikePassword,
  looksSecret,
} from "./likeness.ts";
import { percentDecoded } from "./marks.ts";
import { credentialAt, hintOf, isSecretList, LONGEST_NAME, NAME_ENDING, PAGING } from "./names.ts";

export interface NamedValue {
  name: string;
  value: string;
  /** Whether the name and the value's look make it a likely secret. */
  isLikely: boolean;
}

/** Gives the text that takes a value's place, or undefined to leave it. */
type Judge = (found: NamedValue) => string | undefined;

const SCHEMES = "(?:Bearer|Basic|Token|ApiKey|Bot) ";
const SCHEME = new RegExp(`^${SCHEMES}`, "i");
const VALUE = /[^\s"'`\\<>&?#,;()[\]{}]*/y;
const MORE_ITEMS = /(?:,[\w.~+/=:-]{1,512}){0,64}/y;
/** A quote, which in JSON text is escaped once for each level. */
const QUOTE = /(?:\\{0,3}["'])?/.source;
const COOKIE_LINE = new RegExp(`(cookie${QUOTE}: ?${QUOTE})([^\\r\\n"'\\\\]{1,8192})`, "gi");

/** Matches the end of a name and what joins it to its value: `key=`, `token": "`, `Key>`, `authorization: Bearer `. */
export function namePattern(moreNames: Iterable<string>): RegExp {
  const endings = [NAME_ENDING, ...[...moreNames].map(escapeRegExp)].join("|");
  return new RegExp(`(${endings})(${QUOTE} ?[:=] ?${QUOTE}|>)(${SCHEMES})?`, "gi");
}

/** Passes each named value of free text to `judge`. `key` is the name that the whole text is kept under. */
export function replaceNamedValues(text: string, names: RegExp, judge: Judge, key = ""): string {
  let [clean, copied] = ["", 0];
  let hasNested = false;
  names.lastIndex = 0;
  for (let match = names.exec(text); match; match = names.exec(text)) {
    const run = matchAt(VALUE, text, names.lastIndex);
    const written = /[^.:][.:]$/.test(run.slice(-2)) ? run.slice(0, -1) : run;
    const end = names.lastIndex + written.length;
    const found = written === "" || written.includes("REDACTED") ? undefined : namedValueAt(match, written, key);
    const standIn = found && judge(found);
    const isOpening = text[end] === "[" || text[end] === "{";
    hasNested ||= isOpening && credentialAt(undefined, namedValueAt(match, "", key)?.name ?? "") !== undefined;
    if (standIn !== undefined) {
      clean += text.slice(copied, names.lastIndex) + standIn;
      copied = end;
    }
    if (found && standIn !== undefined && isSecretList(found.name)) {
      const items = matchAt(MORE_ITEMS, text, end);
      clean += items.replace(/[^,]+/g, (value) => judge({ ...found, value, isLikely: looksSecret(value) }) ?? value);
      copied += items.length;
    }
    // A short value may hold another name. A long one is passed over, or each name in it would read it again.
    if (standIn !== undefined || run.length > 256) names.lastIndex = Math.max(end, copied);
  }
  const flat = copied === 0 ? text : clean + text.slice(copied);
  const rest = hasNested ? replaceNestedKeys(flat, judge) : flat;
  return rest.replace(COOKIE_LINE, (_, header: string, cookies: string) => header + replaceCookies(cookies, judge));
}

/** A closing bracket; or an opening one or a long quoted word, each with its name if it has one. */
const NESTING = new RegExp(
  `[\\]}]|(?:(?<![\\w.-])([\\w.-]{1,${LONGEST_NAME}})${QUOTE} ?[:=] ?)?(?:[[{]|\\\\{0,3}["']([\\w.~+/=:-]{17,})(?=\\\\{0,3}["']))`,
  "g",
);

/** In a text with JSON or code in it: passes each word in a credential's list or object to `judge`. */
function replaceNestedKeys(text: string, judge: Judge): string {
  const credentials: (string | undefined)[] = [];
  return text.replace(NESTING, (found, field: string | undefined, value: string | undefined) => {
    const name = credentialAt(credentials.at(-1), field ?? 0);
    if (found === "]" || found === "}") credentials.pop();
    else if (value === undefined) credentials.push(name);
    else if (name !== undefined)
      return found.slice(0, -value.length) + (judge({ name, value, isLikely: looksLikeKey(value) }) ?? value);
    return found;
  });
}

function matchAt(sticky: RegExp, text: string, at: number): string {
  sticky.lastIndex = at;
  return sticky.exec(text)?.[0] ?? "";
}

/** `match` is of `namePattern`, and `written` is the value that follows it. Undefined inside a mark. */
function namedValueAt(match: RegExpExecArray, written: string, key: string): NamedValue | undefined {
  const { input: text, index, 0: opening, 1: ending = "", 2: joint, 3: scheme } = match;
  let start = index;
  while (index - start < LONGEST_NAME && /[\w.-]/.test(text[start - 1] ?? "")) start--;
  const word = text.slice(start, index) + ending;
  const lead = text.slice(Math.max(0, start - 10), start);
  if (lead === "[REDACTED:") return undefined;
  // In JSON text a name may follow `\n` or an escaped `&`, which are no part of it.
  const name = word.replace(lead.endsWith("\\") ? /^(u0026|[nrt])/ : /^-+/, "");
  const isInQuery = joint === "=" && (/([?&#]|&amp;)$/.test(lead) || word.startsWith("u0026"));
  const value = isInQuery ? percentDecoded(written) : written;
  const end = index + opening.length + written.length;

  const hint = hintOf(name);
  if (hint === undefined) {
    const isInList = isInQuery || /; ?$/.test(lead) || text[end] === ";" || name.endsWith("_PWD");
    return { name, value, isLikely: joint === "=" && isInList && isPwdPassword(name, value) };
  }
  if (hint === "variable") return { name, value, isLikely: looksLikeKey(value) };
  if (hint === "parameter") return { name, value, isLikely: isInQuery && looksLikeKey(value) };
  if (hint === "signature" || hint === "ambiguous") {
    const isPageLink = () =>
      name === "token" && PAGING.test(key + text.slice(Math.max(0, start - 120), start) + text.slice(end, end + 24));
    return { name, value, isLikely: isInQuery && looksGenerated(written) && !isPageLink() };
  }
  const isInElement = joint === ">" && text.startsWith("</", end);
  // Other text may be source code, where `apiKey: options.apiKey` holds no secret.
  const isData = isInQuery || scheme !== undefined || isInElement || isSetting(lead, name, joint, value);
  return { name, value, isLikely: isCredential(value, { isData }) };
}

function isSetting(lead: string, name: string, joint: string | undefined, value: string): boolean {
  return /^=["']?$/.test(joint ?? "") && (/^[A-Z\d_]+$/.test(name) || lead.endsWith(";")) && /\d/.test(value);
}

function isCredential(value: string, { isData }: { isData: boolean }): boolean {
  return looksGenerated(value) || (isData && looksSecret(value) && !isReference(value));
}

/** `pwd` names a password in a connection string, a working directory in a shell, and a variable in source code. */
function isPwdPassword(name: string, value: string): boolean {
  const isPathOrCode = /^[~.$%]|\/|^[a-z_]+(\.[a-z_]+)*$/i.test(value);
  return /(^|_)pwd$/i.test(name) && !isPathOrCode && looksLikePassword(value) && !isReference(value);
}

/** Passes each cookie of a `cookie` or `set-cookie` header's value to `judge`. */
export function replaceCookies(cookies: string, judge: Judge): string {
  return cookies.replace(/((?:^|;) {0,2})([\w.-]{1,64})=([^\s;]+)/g, (found, lead, name: string, value: string) => {
    const isAttribute = /^(path|domain|expires|max-age|samesite)$/i.test(name);
    if (isAttribute || value.includes("REDACTED")) return found;
    return `${lead}${name}=${judge({ name, value, isLikely: isSecretCookie(name, value) }) ?? value}`;
  });
}

/** Passes the value of an object's field to `judge`. An authorization scheme, such as `Bearer`, stays. */
export function replaceField(name: string, text: string, judge: Judge): string {
  const scheme = SCHEME.exec(text)?.[0] ?? "";
  const value = text.slice(scheme.length);
  const hint = hintOf(name);
  if (hint === "variable") return scheme + (judge({ name, value, isLikely: looksLikeKey(value) }) ?? value);
  const isWords = hint === "authorization" && !scheme && !/\d/.test(value);
  const isLikely =
    (hint === "credential" || hint === "authorization") &&
    !/\s/.test(value) &&
    (looksGenerated(value) || ((scheme !== "" || looksSecret(value)) && !isReference(value) && !isWords));
  return scheme + (judge({ name, value, isLikely }) ?? value);
}

/** Passes a text to `judge` if its `path` in a value leads into a credential's list or object. */
export function replaceNestedField(path: readonly PropertyKey[], value: string, judge: Judge): string {
  const isValueField = path.at(-1) === "value" || path.at(-1) === "Value";
  // Nearly every text fails this test, which is quicker than reading its path.
  if (path.length < 2 || !(isValueField || isLongWord(value))) return value;
  const name = path.reduce(credentialAt, undefined);
  if (name === undefined) return value;
  if (isValueField) return replaceField(name, value, judge);
  return judge({ name, value, isLikely: looksLikeKey(value) }) ?? value;
}

/** A password's name, and then a quoted value, or one word that ends its line or its setting. A sentence is no value. */
const NAMED_PASSWORD =
  /((?:passw(?:or)?d|passphrase|["'_]pass|pwd)\d?["']?[ \t]*[:=>][ \t]*)(?:"[^"\n]{0,256}"|'[^'\n]{0,256}'|[^\s;&<]{1,256}(?=[;&<\r\n]|$))/gi;

/**
 * Leaves out the value after a password's name, however plain it looks. It is for a text of which only a hash is kept,
 * since a reader could try likely passwords against that hash.
 */
export function withoutNamedPasswords(text: string): string {
  return text.replace(NAMED_PASSWORD, "$1");
}
