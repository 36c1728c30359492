import type { Codec } from "../../fingerprint/codec.ts";
import { version1Codec } from "../../fingerprint/version-1/rules.ts";
import { defaultKey } from "../../tape/names.ts";
import type { TaskGroup } from "./task-group.ts";

/**
 * A call's unit and family as tapes hold them: redacted, and with placeholders. If the deck has the call's tapes only
 * under another form of those names, that form is used, so that they are still found.
 */
export function storedNames(kind: string, unit: string | null, key: string | undefined, { run, backend }: TaskGroup) {
  const { codec, fork } = run;
  const named = (stored: (text: string) => string) => {
    const name = unit === null ? null : stored(unit).normalize("NFC");
    const family = key === undefined ? defaultKey(kind, name) : stored(key).normalize("NFC");
    return { unit: name, family: fork ? `${fork.name}/${family}` : family };
  };
  const today = named((text) => codec.canonicalText(text));
  if (backend.hasTapes?.(kind, today.family) !== false) return today;
  const others = OTHER_NAMINGS.map((naming) => named((text) => naming(text, codec)));
  return others.find(({ family }) => family !== today.family && backend.hasTapes?.(kind, family)) ?? today;
}

/** As version 1 stored a name, and as a run did that guessed at no secret in it, or judged its paths otherwise. */
const OTHER_NAMINGS: ((name: string, codec: Codec) => string)[] = [
  (name, codec) => version1Codec(codec).canonicalText(name),
  (name, { redactor, places }) => places.hideAll(redactor.known(name)),
  (name, { redactor }) => redactor.known(name),
];
