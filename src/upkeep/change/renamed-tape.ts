import { escapeRegExp } from "../../core/text.ts";
import { fromParts } from "../../fingerprint/compute.ts";
import type { BlobSource } from "../../tape/blobs.ts";
import { tapeBlobs } from "../../tape/contents.ts";
import type { Tape } from "../../tape/format.ts";
import { withLineageOf } from "../../tape/lineage.ts";
import { defaultKey, familyOf } from "../../tape/names.ts";

/** A task's kind, the key of a family of calls, or the name of a test or a command. */
export interface Renaming {
  what: "kind" | "key" | "name";
  from: string;
  to: string;
}

/** The tape's name of that sort. Undefined if it has none. */
export function nameOf(tape: Tape, what: Renaming["what"]): string | undefined {
  if (tape.type === "traffic") return what === "name" ? (tape.family ?? tape.key) : undefined;
  return { kind: tape.kind, key: familyOf(tape).key, name: tape.scope }[what];
}

/** The tape, and the tapes inside it, as they are after the renaming. It is the same object if none is concerned. */
export function renamedTape(tape: Tape, renaming: Renaming, blobs: BlobSource): Tape {
  const attempts = tape.attempts.map((attempt) => {
    const tasks = attempt.tasks?.map((inner) => renamedTape(inner, renaming, blobs));
    return tasks?.some((inner, index) => inner !== attempt.tasks?.[index]) ? { ...attempt, tasks } : attempt;
  });
  if (nameOf(tape, renaming.what) !== renaming.from) {
    const isSame = attempts.every((attempt, index) => attempt === tape.attempts[index]);
    return isSame ? tape : withLineageOf(tape, { ...tape, attempts });
  }
  const named = { ...tape, attempts, ...namesAfter(tape, renaming) };
  const definition = definitionAfter(tape, renaming, needsProof(tape, renaming, blobs));
  if (definition === tape.definition) return withLineageOf(tape, named);
  const fingerprint = fromParts({ definition, params: tape.params, inputs: tape.inputs });
  return withLineageOf(tape, { ...named, ...fingerprint, fingerprintVersion: tape.fingerprintVersion });
}

function namesAfter(tape: Tape, { what, from, to }: Renaming): Partial<Tape> {
  if (tape.type === "traffic") return { key: to + tape.key.slice(from.length), family: tape.family && to };
  if (what === "name") return { scope: to };
  const number = tape.key.slice(familyOf(tape).key.length);
  if (what === "kind") {
    const family = familyUnderKind(tape, to);
    return { kind: to, key: family + number, family: tape.family && family };
  }
  const ending = tape.fork === undefined ? undefined : from.slice(tape.fork.length);
  const fork = ending !== undefined && to.endsWith(ending) ? to.slice(0, -ending.length) : tape.fork;
  return { key: to + number, family: to === defaultKey(tape.kind, tape.unit) ? undefined : to, fork };
}

/** The key that a tape's first call would have if its task had another kind. One that the call chose stays. */
export function familyUnderKind({ kind: old, unit, family, fork }: Tape, kind: string): string {
  const usual = (name: string) => (fork === undefined ? "" : `${fork}/`) + defaultKey(name, unit);
  return family === undefined || family === usual(old) ? usual(kind) : family;
}

/** A tape that needs proof keeps its old name in its definition, and so is stale until `refresh` has run its task. */
function definitionAfter({ definition }: Tape, { what, from, to }: Renaming, isUnproved: boolean): Tape["definition"] {
  if (what === "key" && isUnproved) return { ...definition, key: from };
  return what === "kind" && !isUnproved && definition.kind === from ? { ...definition, kind: to } : definition;
}

/**
 * A function is told its kind and key, and may have made a request, a path or its output of them. That is suspected
 * where the old name turns up in its code or in what it did. An agent's instructions are in the fingerprint as rendered.
 */
export function needsProof(tape: Tape, { what, from }: Renaming, blobs: BlobSource): boolean {
  if (what === "name" || tape.type !== "function") return false;
  const { attempts, observed, sourceText = {} } = tape;
  const texts = [
    JSON.stringify([attempts, observed, Object.values(sourceText)]),
    ...tapeBlobs(tape).map((hash) => blobs.get(hash).toString()),
  ];
  const spellings = [from, JSON.stringify(from).slice(1, -1)].map(escapeRegExp).join("|");
  // In JSON, a word at the start of a line follows the `n` of `\n`.
  const word = new RegExp(`(?<=^|[^a-z0-9]|\\\\[nt])(${spellings})(?![a-z0-9])`, "i");
  return texts.some((text) => word.test(text));
}
