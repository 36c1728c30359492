/** The secrets that are known by their form alone. */
import { isReference } from "./likeness.ts";
import { knownMark, NO_SIGNATURE } from "./marks.ts";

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
  /AQ\.[\w-]{40,}/,
  /ya29\.[\w.-]{20}[\w-]*(?:\.[\w-]+)?/,
  /(?:AKIA|ASIA)[A-Z0-9]{16}\b/,
  /gh[pousr]_[A-Za-z0-9]{30,}/,
  /github_pat_\w{30,}/,
  /glpat-[\w-]{20,}/,
  /xox[abeprs]-[\w-]{16,}/,
  /(?:hf|npm|gsk)_[A-Za-z0-9]{30,}/,
  /xai-[A-Za-z0-9]{30,}/,
  /(?:ek|r8)_(?=[a-z]{0,40}[A-Z0-9])[A-Za-z0-9]{20,}/,
  /whsec_[A-Za-z0-9+/=]{24,}/,
  /ABSK[A-Za-z0-9+/=]{60,}/,
  /bedrock-api-key-[A-Za-z0-9+/=]{60,}/,
  /GOCSPX-[\w-]{24,}/,
  /auth_tokens\/[A-Za-z0-9]{30,}/,
  /pplx-[A-Za-z0-9]{40,}/,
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
const KEY_SHAPE_HINT =
  /sk-|k_[lt]|AIza|AQ\.|ya29|A[KS]IA|gh[pousr]_|_pat_|glpat|xox|(?:hf|npm|gsk|ek|r8|whsec)_|xai-|ABSK|bedrock-api|GOCSPX|auth_tokens|pplx-|eyJ|PRIVATE KEY/;

/** Passes each key of a well-known shape through `change`. */
export function replaceKeys(text: string, change: (key: string) => string): string {
  if (text.length < 16 || !KEY_SHAPE_HINT.test(text)) return text;
  return text.replace(KEY_SHAPES, (key) => (key.endsWith(`.${NO_SIGNATURE}`) ? key : change(key)));
}

/** A JWT loses only its signature, so that a client can still read when it expires. Any other secret becomes a mark. */
export function standInFor(secret: string, label: string): string {
  const isJwt = secret.length <= 16384 && /^eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+$/.test(secret);
  return isJwt ? secret.slice(0, secret.lastIndexOf(".") + 1) + NO_SIGNATURE : knownMark(label);
}

/** A URL's authority ends at the first `/`, `?` or `#`, and its password at the last `@` before that. */
const URL_LOGIN = /(?<=:\\?\/\\?\/)([\w.%+~@-]{0,128}):([^\s/?#"`<>[\]{}\\]{1,256})@(?=[\w[])(?!sha\d+:)/g;

/** Passes the password of each URL through `change`. */
export function replaceUrlPasswords(text: string, change: (password: string) => string): string {
  if (!text.includes("@")) return text;
  return text.replace(URL_LOGIN, (found, user: string, password: string) => {
    const isPortInAList = /^\d{1,5}[,;|)']/.test(password);
    const isExample = /^user(name)?:pass(word)?@$/.test(found) || (/^[$%*x.]/i.test(password) && isReference(password));
    return isPortInAList || isExample ? found : `${user}:${change(password)}@`;
  });
}
