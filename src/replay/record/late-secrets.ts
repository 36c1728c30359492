/** A task may reveal that a value is a secret, as by sending it as a key, after an earlier task's tape was stored with it. */

import { rmSync } from "node:fs";
import { orError, unlessError } from "../../core/fallible.ts";
import type { Codec } from "../../fingerprint/codec.ts";
import { readExchanges } from "../../http/play/exchange-reader.ts";
import { storeExchanges } from "../../http/record/store.ts";
import { readTranscript, tapeBlobs, withInner } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import { type Attempt, FORMAT, type Tape } from "../../tape/format.ts";
import { committedFiles } from "../../tape/git-record.ts";
import { withLineageOf } from "../../tape/lineage.ts";
import { redactTape } from "./redact-tape.ts";

/** Stores these tapes again, where they hold a secret that is known by now. Gives the tapes that it has changed. */
export function hideLateSecrets(deck: Deck, ids: Iterable<string>, codec: Codec): Tape[] {
  const leaking = new Set<string>();
  const searched = new Set<string>();
  const leaks = (hash: string) => {
    // Many tapes share a blob, such as an agent's system prompt.
    const content = searched.has(hash) ? undefined : unlessError(orError(() => deck.blobs.get(hash)));
    searched.add(hash);
    if (content && codec.redactor.holdsKnown(content.toString("latin1"))) leaking.add(hash);
    return leaking.has(hash);
  };
  const changed: Tape[] = [];
  for (const id of ids) {
    const tape = unlessError(deck.tryRead(id));
    if (tape?.format !== FORMAT) continue;
    const hasLeakingBlob = tapeBlobs(tape).filter(leaks).length > 0;
    if (!hasLeakingBlob && !codec.redactor.holdsKnown(JSON.stringify(tape))) continue;
    const copy = structuredClone(tape);
    for (const { observed, attempts } of withInner(copy)) {
      if (observed?.texts) observed.texts = observed.texts.filter((hash) => !leaking.has(hash));
      for (const attempt of attempts) replaceBlobs(attempt, leaking, deck, codec);
    }
    const clean = withLineageOf(tape, redactTape(copy, codec.redactor));
    deck.write(clean);
    changed.push(clean);
  }
  const needed = new Set(leaking.size > 0 ? [...deck.readable().values()].flatMap(tapeBlobs) : []);
  for (const hash of leaking) if (!needed.has(hash)) rmSync(deck.blobs.pathOf(hash));
  return changed;
}

/** A file cannot be redacted, so one that holds a secret is kept by its hash alone. */
function replaceBlobs(attempt: Attempt, leaking: Set<string>, { blobs }: Deck, { redactor, places }: Codec): void {
  const { exchanges, transcript, files = [], git } = attempt;
  if (exchanges) attempt.exchanges = storeExchanges(readExchanges(exchanges, blobs), { blobs, redactor, places });
  if (transcript && leaking.has(transcript)) {
    const events = redactor.json(readTranscript(transcript, blobs));
    attempt.transcript = blobs.put(events.map((event) => `${JSON.stringify(event)}\n`).join(""));
  }
  const states = files.flatMap(({ before, after }) => [before, after]).filter((state) => state?.type === "file");
  for (const state of [...states, ...committedFiles(git)]) if (leaking.has(state.hash ?? "")) state.hashOnly = "secret";
}
