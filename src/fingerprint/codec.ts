import type { Json } from "../core/json.ts";
import type { Places } from "../core/places.ts";
import type { Redactor } from "../core/redactor.ts";
import { decodeValue, type Encoding, encodeValue } from "./values.ts";

/** Takes values to and from their stored form: type-tagged, redacted, and with placeholders for directories. */
export class Codec {
  readonly redactor: Redactor;
  readonly places: Places;
  readonly #encoding: Encoding;

  constructor(redactor: Redactor, places: Places) {
    this.redactor = redactor;
    this.places = places;
    this.#encoding = {
      text: (text, key) => places.hide(redactor.field(text, key)),
      bytes: (bytes) => redactor.bytes(bytes),
    };
  }

  text(text: string): string {
    return this.places.hide(this.redactor.text(text));
  }

  /** `root` names the value in the error for one that cannot be stored. */
  encode(value: unknown, root: string): Json {
    return encodeValue(value, root, this.#encoding);
  }

  /** As `encode`, in an order that does not depend on how the value was built. */
  canonical(value: unknown, root: string): Json {
    return encodeValue(value, root, { ...this.#encoding, sorted: true });
  }

  decode(stored: Json | undefined): unknown {
    return decodeValue(stored, this.places.restore);
  }
}
