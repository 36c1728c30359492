/** The kinds of value that `http.volatile` can name, and how each is found in a request. */
import type { VolatileKind } from "../../core/config/http-config.ts";
import { isObject } from "../../core/json.ts";
import type { RequestView } from "./request-view.ts";

/** A kind of value that differs in each run, or the pattern of an id of the user's own. */
export type Volatile = VolatileKind | { pattern: string };

const MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?";
const WEEKDAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?";
const DAY = [
  "(?:19|20)\\d\\d[-/][01]\\d[-/][0-3]\\d",
  "[0-3]?\\d[/.][0-3]?\\d[/.](?:19|20)\\d\\d",
  `(?:${WEEKDAY},? )?(?:${MONTH} \\d\\d?(?:st|nd|rd|th)?,?|\\d\\d? ${MONTH}) \\d{4}`,
].join("|");
const ZONE = "Z|[+-]\\d\\d:?\\d\\d| (?:GMT|UTC)(?:[+-]\\d{4}(?: \\([\\w ]+\\))?)?";
const TIME = `\\d\\d?:\\d\\d(?::\\d\\d(?:\\.\\d+)?)?(?:\\s[AP]M)?(?:${ZONE})?`;

/** Where two overlap, the earlier one wins. */
const PATTERNS: Record<VolatileKind, string> = {
  uuid: "[\\da-fA-F]{8}(?:-[\\da-fA-F]{4}){3}-[\\da-fA-F]{12}",
  date: `(?:${DAY})(?:(?:T|,? | at )${TIME})?`,
  timestamp: "1[5-9]\\d{8}(?:\\d{3})?",
  // Letters alone are an id only where their case changes too often for words.
  id: "(?=[a-zA-Z]*\\d|(?:[a-zA-Z]{0,3}?[a-z][A-Z]){3})[a-zA-Z\\d]{16,64}",
};

/** The date in a model's name or an API's version selects the answer, and so does the hash of binary content. */
const FIXED_FIELD = /^(model(_?(id|name))?|blob)$|version$|-beta$/i;
const FIXED_IN_URL = /(version=[^&]*|\/(?:models?|deployments)\/[^/?]*)/i;

/** A short word, after the word that a dash or an underscore joins to it, if any. */
const SHORT_WORD = /(?<![a-z\d])([a-z\d]+[-_])?([a-z\d]{4,15})(?![a-z\d])/gi;

/** A pattern for each short word that looks random and differs between two texts, as in `ci-b75751` and `ci-928b71`. */
export function tagPatterns(recorded: string, today: string): string[] {
  const todays = [...today.matchAll(SHORT_WORD)];
  return [...recorded.matchAll(SHORT_WORD)].flatMap(([, prefix = "", word = ""], at) => {
    const other = todays[at]?.[2] ?? "";
    const both = word + other;
    const changed = [...word].filter((character, index) => character !== other[index]).length;
    if (changed <= word.length / 2 || !/\d/.test(both) || !/[a-z]/i.test(both)) return [];
    if (/^[\da-f]+$/.test(both)) return `${prefix}[0-9a-f]{${word.length}}`;
    const letters = /[A-Z]/.test(both) ? "a-zA-Z" : "a-z";
    // With no prefix, only a digit tells the tag from any other word of its length.
    return `${prefix || `(?=[${letters}]*[0-9])`}[0-9${letters}]{${word.length}}`;
  });
}

export type Change = (value: string, kind: VolatileKind, place: string) => string;

export class VolatileKinds {
  readonly #kinds: VolatileKind[];
  readonly #pattern: RegExp;

  constructor(kinds: readonly Volatile[]) {
    this.#kinds = (Object.keys(PATTERNS) as VolatileKind[]).filter((kind) => kinds.includes(kind));
    const ownIds = kinds.flatMap((kind) => (typeof kind === "string" ? [] : kind.pattern));
    const any = [...this.#kinds.map((kind) => `(${PATTERNS[kind]})`), ...ownIds].join("|");
    this.#pattern = new RegExp(`(?<![a-zA-Z\\d])(?:${any})(?![a-zA-Z\\d])`, "g");
  }

  inText(text: string, change: Change, place = ""): string {
    return text.replace(this.#pattern, (value, ...groups) =>
      change(value, this.#kinds[groups.indexOf(value)] ?? "id", place),
    );
  }

  /** Changes each such value of a request, but for those in the names of fields. */
  inRequest(view: RequestView, change: Change): RequestView {
    const { url, ...rest } = view;
    const pieces = url.split(FIXED_IN_URL).map((piece, at) => (at % 2 ? piece : this.inText(piece, change, "url")));
    return { ...(this.#inValue(rest, change, "") as typeof rest), url: pieces.join("") };
  }

  /** What is compared: the request with the name of its kind in place of each value. */
  readonly mask = (view: RequestView): RequestView => this.inRequest(view, (_, kind) => `<${kind}>`);

  #inValue(value: unknown, change: Change, place: string): unknown {
    if (typeof value === "string") return this.inText(value, change, place);
    if (typeof value === "number" && this.#kinds.includes("timestamp") && /^1[5-9]\d{8}(\d{3})?(\.|$)/.test(`${value}`))
      return change(String(value), "timestamp", place);
    if (Array.isArray(value)) {
      const isFixedFormField = /^\.form\.\d+$/.test(place) && FIXED_FIELD.test(value[0]);
      return isFixedFormField ? value : value.map((item, at) => this.#inValue(item, change, `${place}.${at}`));
    }
    if (!isObject(value) || (place.startsWith(".parts.") && FIXED_FIELD.test(String(value.name)))) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [
        key,
        FIXED_FIELD.test(key) ? item : this.#inValue(item, change, `${place}.${key}`),
      ]),
    );
  }
}
