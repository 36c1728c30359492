/** What a value looks like. Each test reads only the value's start, so a long value costs no more than a short one. */

const startOf = (value: string) => value.slice(0, 256);

/** Where a secret is kept, or a blank for one: `$TOKEN`, `<key>`, `YOUR_API_KEY`, `process.env.KEY`, `./key.pem`, `***`. */
const REFERENCE =
  /^(\$[{(]|\$[A-Z_][A-Z\d_]*$|\{|<.*>$|%s$|[A-Z][A-Z\d]{0,14}(_[A-Z][A-Z\d]{0,14})+$|your[-_ ]|(process|import\.meta)\.env\b|os\.environ|[/~.].*\.\w{1,5}$|[*xX.…]{3,}$)/;

export function isReference(value: string): boolean {
  return REFERENCE.test(startOf(value));
}

/**
 * Whether a value is particular enough to be hidden wherever it appears. A dummy key such as `ollama` or `not-needed` is
 * not: hiding that word would damage the tape.
 */
export function looksSecret(value: string): boolean {
  return value.length >= 16 || (value.length >= 8 && /\d/.test(value) && /[^\d.]/.test(value));
}

/** Like `looksSecret`, for a value that is sure to be a key or a token: `qhzvkwnxpd`, but not `lm-studio` or `placeholder`. */
export function looksLikeToken(value: string): boolean {
  if (looksSecret(value)) return true;
  if (value.length < 8 || isReference(value) || /^[\d.]+$/.test(value)) return false;
  const isWord = (word: string) => /^([A-Z]?[a-z]{0,12}|[A-Z]{1,12})$/.test(word) && !/[^aeiouy]{5}/i.test(word);
  return !value.split(/[ ._-]/).every(isWord);
}

/** Like `looksSecret`, for a password, which people make up without digits too: `Correct-Horse`, but not `postgres`. */
export function looksLikePassword(value: string): boolean {
  return looksSecret(value) || (value.length >= 8 && !/^([A-Z]?[a-z]{1,11}|[\d.]+)$/.test(value));
}

const DATE_OR_FILE = /^\d{4}-\d\d-\d\dT[\d:.Z+-]+$|\.[a-z][a-z\d]{1,3}$|:\/\//;
const WORDS = /[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g;

/** Whether a program made a value up, as opposed to a person naming something: `f3a9c1e07b42`, not `America/Los_Angeles`. */
export function looksGenerated(whole: string): boolean {
  const value = startOf(whole);
  if (value.length < 12 || !/[a-z]/i.test(value) || DATE_OR_FILE.test(value) || isReference(value)) return false;
  if (/\d{8}|[a-z]{32}|[b-df-hj-np-tv-xz]{7}/i.test(value)) return true;
  // Random text changes between digits, capitals and small letters far more often than words do.
  const glued = value
    .split(/[^a-z\d]+/i)
    .map((run) => run.match(WORDS) ?? [])
    .filter((words) => words.length > 2);
  return glued.flat().filter((word) => word.length <= 2).length >= 3;
}

/** Whether a value is one long word. A path and a blockchain's address are not. */
export function isLongWord(value: string): boolean {
  return value.length >= 17 && /^(?!0x|[/.~])[\w.~+/=:-]+$/.test(startOf(value));
}

/** Whether a value is one long generated word. A product's code is not. */
export function looksLikeKey(value: string): boolean {
  return isLongWord(value) && looksGenerated(value);
}

/** Whether a cookie is a login, as opposed to a preference such as `tz=America/Los_Angeles`. */
export function isSecretCookie(name: string, value: string): boolean {
  return looksGenerated(value) || (/sess|sid$|token|auth(?!or$)|jwt|[cx]srf/i.test(name) && looksSecret(value));
}
