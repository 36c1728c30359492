import { FlowtapeError } from "../core/errors.ts";
import { isObject, type Json } from "../core/json.ts";
import { hasRedaction, keptApart, withoutClaims } from "../core/redact/marks.ts";
import type { PathPlaceholders } from "../core/redact/path-placeholders.ts";
import type { Redactor } from "../core/redact/redactor.ts";
import { decodeValue, type Encoding, encodeValue } from "./values.ts";

/** The most characters and bytes in one value. Even with JSON's longest escapes, this much still fits in a string. */
const MOST_IN_A_VALUE = 64 * 2 ** 20;

/** An encoding that changes nothing, and throws once the value named `root` has become too large for a tape. */
export function sizeLimit(root: string): Required<Pick<Encoding, "text" | "bytes">> {
  let length = 0;
  const counted = <T extends { length: number }>(piece: T): T => {
    length += piece.length;
    if (length <= MOST_IN_A_VALUE) return piece;
    throw new FlowtapeError(
      "unstorable_value",
      `${root} is larger than ${MOST_IN_A_VALUE / 2 ** 20} MB, which a tape cannot hold`,
      "write it to a file, and pass the path",
    );
  };
  return { text: counted, bytes: counted };
}

/** The strings and keys of a stored value that hold a mark, and likewise its bytes, as Latin-1. */
export function textsWithMarks(stored: Json | undefined, found = { texts: [] as string[], bytes: [] as string[] }) {
  if (typeof stored === "string" && hasRedaction(stored)) found.texts.push(stored);
  if (Array.isArray(stored)) for (const item of stored) textsWithMarks(item, found);
  if (!isObject(stored)) return found;
  if (/(Array|Buffer|View)$/.test(String(stored.$type)) && typeof stored.value === "string") {
    const content = Buffer.from(stored.value, "base64").toString("latin1");
    if (hasRedaction(content)) found.bytes.push(content);
  } else textsWithMarks(Object.entries(stored) as Json, found);
  return found;
}

/** Takes values to and from their stored form: type-tagged, redacted, and with placeholders for directories. */
export class Codec {
  readonly redactor: Redactor;
  readonly places: PathPlaceholders;
  readonly #encoding: Required<Pick<Encoding, "text" | "bytes">>;

  constructor(redactor: Redactor, places: PathPlaceholders) {
    this.redactor = redactor;
    this.places = places;
    this.#encoding = {
      text: (text, key, path) => places.hide(redactor.at(text, path), key),
      bytes: (bytes) => redactor.bytes(bytes),
    };
  }

  text(text: string): string {
    return this.places.hide(this.redactor.text(text));
  }

  /** Like `text`, for a text that is hashed and never given back. */
  canonicalText(text: string): string {
    return withoutClaims(this.text(text));
  }

  /** The stored form of `value`. `root` is its name in the error that is thrown when it cannot be stored. */
  encode(value: unknown, root: string): Json {
    const limit = sizeLimit(root);
    const { text, bytes } = this.#encoding;
    return encodeValue(value, root, {
      text: (plain, key, path) => text(this.redactor.hideEncoded(limit.text(plain)), key, path),
      bytes: (all) => bytes(limit.bytes(all)),
      distinct: keptApart,
    });
  }

  /** Like `encode`, with keys and members sorted, so that equal values hash the same however they were built. */
  canonical(value: unknown, root: string): Json {
    const { text, bytes } = this.#encoding;
    return encodeValue(value, root, {
      sorted: true,
      text: (plain, key, path) => withoutClaims(text(plain, key, path)),
      bytes,
      distinct: keptApart,
    });
  }

  /** Like this codec, but it leaves secrets in clear. What it gives is for comparing, and must never be stored. */
  get unredacted(): Pick<Codec, "canonical" | "canonicalText"> {
    const text = (plain: string, key?: string) => this.places.hide(plain, key);
    return { canonical: (value, root) => encodeValue(value, root, { sorted: true, text }), canonicalText: text };
  }

  /** The value that was stored, with today's directories, and with today's value for each secret whose variable is set. */
  decode(stored: Json | undefined): unknown {
    return decodeValue(stored, this.restore);
  }

  /** Like `decode`, for a text. */
  readonly restore = (stored: string): string => this.redactor.restore(this.places.restore(stored));
}
