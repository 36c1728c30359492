import { anyOf } from "../text.ts";
import { encodedMark, knownMark, MARKS } from "./marks.ts";

/** A set of values, each with the text that takes its place, found in any of their spellings. */
export class SecretValues {
  readonly #standIns = new Map<string, string>();
  readonly #bySpelling = new Map<string, string>();
  #unspelled: string[] = [];
  #pattern: RegExp | undefined;

  get size(): number {
    return this.#standIns.size;
  }

  has(value: string): boolean {
    return this.#standIns.has(value);
  }

  /** A value keeps the first stand-in that it was given. */
  add(value: string, standIn: string): void {
    if (this.has(value)) return;
    this.#standIns.set(value, standIn);
    this.#unspelled.push(value);
  }

  hide(text: string): string {
    if (this.#unspelled.length > 0) this.#compile();
    return this.#pattern ? outsideMarks(text, this.#pattern, (found) => this.#bySpelling.get(found) as string) : text;
  }

  /** Hides only the values that stand encoded, with marks that say so. */
  hideEncoded(text: string): string {
    if (this.#unspelled.length > 0) this.#compile();
    const hide = (found: string) => (this.has(found) ? found : encodedMark(this.#bySpelling.get(found) as string));
    return this.#pattern ? outsideMarks(text, this.#pattern, hide) : text;
  }

  /** The pattern is built at first use, since every test has a redactor and most never need it. */
  #compile(): void {
    for (const value of this.#unspelled.splice(0)) {
      const standIn = this.#standIns.get(value) as string;
      // A JWT's stand-in is of use only where the token stands plain.
      const encoded = standIn.startsWith("[") ? standIn : knownMark("key");
      for (const spelling of spellings(value)) {
        if (!this.#bySpelling.has(spelling)) this.#bySpelling.set(spelling, spelling === value ? standIn : encoded);
      }
    }
    this.#pattern = new RegExp(anyOf(this.#bySpelling.keys()), "g");
  }
}

/** Passes each match of `pattern` through `change`, and leaves the marks that are there already. */
export function outsideMarks(text: string, pattern: RegExp, change: (found: string) => string): string {
  const hide = (part: string) => part.replace(pattern, (found) => found && change(found));
  if (!text.includes("[REDACTED")) return hide(text);
  return text
    .split(MARKS)
    .map((part, index) => (index % 2 ? part : hide(part)))
    .join("");
}

function inJson(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

/**
 * A value as it appears plain, in JSON up to three levels deep, in XML, in a URL or form, as the raw bytes of any of
 * those, and inside base64 at any offset.
 */
function spellings(value: string): Set<string> {
  const bytes = Buffer.from(value);
  const json = inJson(value);
  const url = encodeURIComponent(bytes.toString());
  const all = new Set([value, json, json.replaceAll("/", "\\/"), url]);
  all.add(inJson(json)).add(inJson(inJson(json)));
  all.add(json.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`));
  const xml = value.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  all.add(xml).add(xml.replaceAll('"', "&quot;"));
  for (const spelling of [...all]) all.add(Buffer.from(spelling).toString("latin1"));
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
