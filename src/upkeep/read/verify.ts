import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { FlowtapeError } from "../../core/errors.ts";
import { orError } from "../../core/fallible.ts";
import { shownPath, toPosix } from "../../core/fs/paths.ts";
import { FLOWTAPE, shellQuote } from "../../core/process/shell.ts";
import { redactCommand } from "../../core/redact/arguments.ts";
import { looksLikeKey } from "../../core/redact/likeness.ts";
import { ALLOW_ADVICE, Redactor, type RedactRule } from "../../core/redact/redactor.ts";
import type { Exchange } from "../../http/exchange.ts";
import { doubtfulValues, handsOut } from "../../http/record/credentials.ts";
import { sentBody } from "../../http/record/store.ts";
import { redactTape } from "../../replay/record/redact-tape.ts";
import { hashOnlyFiles, tapeBlobs, tapeChanges, withInner } from "../../tape/contents.ts";
import type { Tape } from "../../tape/format.ts";
import { contentHash } from "../../tape/lineage.ts";
import { MANIFEST_FILE } from "../../tape/names.ts";
import { isPlainPath } from "../../workspace/apply/confine.ts";
import { ignoredFiles } from "../../workspace/git.ts";
import { byRepository, type ProjectDeck, pathsByDeck, requireDecks, type UpkeepOptions } from "../decks.ts";
import { decodeAttempts, type Snapshot, snapshotOf } from "./snapshot.ts";

export interface VerifyProblem {
  check: "schema" | "blob" | "lineage" | "secret" | "ignored" | "case" | "path";
  file: string;
  message: string;
}

export interface VerifyReport {
  ok: boolean;
  /** How many of each were read. */
  decks: number;
  tapes: number;
  blobs: number;
  problems: VerifyProblem[];
  warnings: string[];
}

export async function verify(directory?: string, options: UpkeepOptions = {}): Promise<VerifyReport> {
  const report: VerifyReport = { ok: true, decks: 0, tapes: 0, blobs: 0, problems: [], warnings: [] };
  const decks = requireDecks(directory, options);
  const ignored = new Map(byRepository(decks).flatMap((group) => [...pathsByDeck(group, ignoredFiles(group.holder))]));
  for (const deck of decks) {
    const { redact = [] } = await deck.config();
    new DeckCheck(deck, redact, report).run(ignored.get(deck) ?? []);
  }
  return { ...report, ok: report.problems.length === 0 };
}

const LEAKED = `holds a secret\n  revoke the secret if this was ever pushed, then record the tape again\n  ${ALLOW_ADVICE}`;

class DeckCheck {
  readonly #deck: ProjectDeck;
  readonly #redactor: Redactor;
  readonly #withoutRules: Redactor;
  readonly #sent = new SentCredentials();
  readonly #leakingTapes = new Set<string>();

  readonly #report: VerifyReport;

  constructor(deck: ProjectDeck, rules: RedactRule[], report: VerifyReport) {
    this.#deck = deck;
    this.#redactor = new Redactor(rules);
    this.#redactor.guessesAmbiguous = false;
    this.#withoutRules = new Redactor(rules.filter((rule) => typeof rule === "object" && "allow" in rule));

    this.#report = report;
  }

  /** `ignored` are the deck's files that git ignores. */
  run(ignored: string[]): void {
    const deck = this.#deck;
    const { tapes } = snapshotOf(deck);
    this.#report.decks++;
    this.#report.tapes += tapes.size;
    this.#manifest(tapes);
    const hashes = new Set(deck.blobs.list());
    for (const [id, tape] of tapes) {
      if (tape instanceof FlowtapeError) this.#problem("schema", deck.pathOf(id), tape);
      else for (const hash of this.#tape(deck.pathOf(id), tape)) hashes.add(hash);
    }
    for (const path of new Set([...this.#leakingTapes, ...this.#sent.leakingPaths(this.#redactor)]))
      this.#problem("secret", path, LEAKED);
    for (const hash of hashes) this.#blob(hash);
    this.#names(ignored);
  }

  /** `what` is an error, or what to say after the file's name. */
  #problem(check: VerifyProblem["check"], path: string, what: string | FlowtapeError): void {
    const file = shownPath(path, this.#deck.cwd);
    this.#report.problems.push({ check, file, message: typeof what === "string" ? `${file} ${what}` : what.message });
  }

  #manifest(tapes: Snapshot["tapes"]): void {
    const manifest = orError(() => this.#deck.manifest());
    const { warnings } = this.#report;
    const { directory, shown } = this.#deck;
    const path = join(directory, MANIFEST_FILE);
    const undeclared = orError(() => this.#deck.undeclared());
    if (undeclared instanceof FlowtapeError) this.#problem("schema", join(directory, "undeclared.json"), undeclared);
    if (!existsSync(join(directory, ".gitattributes"))) {
      warnings.push(
        `${shown} has no .gitattributes, so git may convert the line ends of its blobs\n  give it one that says: * -text`,
      );
    }
    if (!manifest) this.#problem("schema", path, "is missing\n  restore it from git, or record the deck again");
    else if (manifest instanceof FlowtapeError) this.#problem("schema", path, manifest);
    else {
      const { run, command = [] } = manifest;
      const hidden = [this.#redactor.json(run?.kwargs), redactCommand(command, this.#redactor)];
      if (JSON.stringify(hidden) !== JSON.stringify([run?.kwargs, command])) this.#problem("secret", path, LEAKED);
      if (!manifest.complete) warnings.push(`the recording of ${shown} did not end`);
      for (const id of manifest.order.filter((listed) => !tapes.has(listed))) {
        warnings.push(
          `${shown} lists the tape ${id}, which is not there\n  see whether it is needed: ${FLOWTAPE} freshness ${shellQuote(shown)}`,
        );
      }
    }
  }

  /** Gives the blobs that the tape needs. */
  #tape(path: string, tape: Tape): string[] {
    if (tape.lineage && tape.lineage.hash !== contentHash(tape)) {
      this.#problem(
        "lineage",
        path,
        `was edited after its promotion from run ${tape.lineage.run}: it no longer has the hash in its lineage\n  restore it from git, or promote a run again`,
      );
    }
    for (const file of hashOnlyFiles(tape))
      this.#report.warnings.push(`${tape.key} holds ${file.path} by hash only, so it cannot be played`);
    for (const { path: written } of withInner(tape).flatMap(tapeChanges)) {
      if (!isPlainPath(written))
        this.#problem("path", path, `writes ${written}, outside the workspace or in .git, which a replay refuses`);
    }
    const leaks = orError(() => this.#exchangesLeak(path, tape));
    // A damaged blob is reported once, under its own name.
    if (leaks instanceof FlowtapeError && !leaks.code.endsWith("_blob"))
      this.#problem("schema", path, `cannot be read: ${leaks.message}`);
    const text = JSON.stringify(tape);
    // Names such as a key are beyond `redactTape`. Rules are left out for them, since one for hex would match each hash.
    const holdsSecret =
      JSON.stringify(redactTape(tape, this.#redactor)) !== text || this.#withoutRules.known(text) !== text;
    if (leaks === true || holdsSecret) this.#leakingTapes.add(path);
    return tapeBlobs(tape);
  }

  /** Whether an exchange holds a secret, which its sidecar's bytes may not show. Throws if the tape cannot be decoded. */
  #exchangesLeak(path: string, tape: Tape): boolean {
    const attempts = decodeAttempts(tape, this.#deck.blobs);
    for (const exchanges of attempts) this.#sent.add(path, exchanges);
    return attempts.flat().some(({ request, response }) => {
      const head = Buffer.from([request.url, ...request.headers, ...(response?.headers ?? [])].join("\n"));
      return [request.body, response?.body, head].some((part) => part && this.#redactor.secretIn(part));
    });
  }

  #blob(hash: string): void {
    const { blobs } = this.#deck;
    const content = orError(() => blobs.get(hash));
    this.#report.blobs++;
    if (content instanceof FlowtapeError) this.#problem("blob", blobs.pathOf(hash), content);
    else if (this.#redactor.secretIn(content)) this.#problem("secret", blobs.pathOf(hash), LEAKED);
  }

  #names(ignored: string[]): void {
    const { directory } = this.#deck;
    for (const name of ignored) {
      const path = join(directory, name);
      const rule = `git check-ignore -v ${shellQuote(shownPath(path, this.#deck.cwd))}`;
      this.#problem("ignored", path, `is ignored by git, so a clone will lack it\n  see which rule: ${rule}`);
    }
    const seen = new Map<string, string>();
    for (const name of readdirSync(directory, { recursive: true, encoding: "utf8" }).map(toPosix).sort()) {
      const folded = name.normalize("NFC").toLowerCase();
      const twin = seen.get(folded);
      if (twin !== undefined)
        this.#problem(
          "case",
          join(directory, name),
          `and ${twin} collide by case, as one file on macOS and Windows\n  remove one of them`,
        );
      seen.set(folded, name);
    }
  }
}

/**
 * Finds the keys that a deck's requests send under a name such as `token` or `appid`. A value that a reply handed out
 * before it was sent names a page or an object, in every tape of the deck.
 */
class SentCredentials {
  readonly #pathsByValue = new Map<string, Set<string>>();
  readonly #handedOut = new Set<string>();

  /** `exchanges` are those of one attempt of the tape at `path`. */
  add(path: string, exchanges: readonly Exchange[]): void {
    for (const [position, exchange] of exchanges.entries()) {
      for (const [, value] of doubtfulValues(exchange, sentBody(exchange))) {
        if (!looksLikeKey(value) || value.includes("REDACTED") || this.#handedOut.has(value)) continue;
        if (exchanges.slice(0, position).findLast((earlier) => handsOut(earlier, value))) this.#handedOut.add(value);
        this.#pathsByValue.set(value, (this.#pathsByValue.get(value) ?? new Set<string>()).add(path));
      }
    }
  }

  /** The tapes that hold such a key in clear. */
  leakingPaths(redactor: Redactor): string[] {
    const leaked = [...this.#pathsByValue].filter(
      ([value]) => !this.#handedOut.has(value) && !redactor.isAllowed(value),
    );
    return leaked.flatMap(([, paths]) => [...paths]);
  }
}
