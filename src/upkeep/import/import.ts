import { existsSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { timestamp } from "../../core/clock.ts";
import { badOptions, FlowtapeError, UsageError } from "../../core/errors.ts";
import { unlessError } from "../../core/fallible.ts";
import { sha256 } from "../../core/hash.ts";
import { PathPlaceholders } from "../../core/redact/path-placeholders.ts";
import { Redactor } from "../../core/redact/redactor.ts";
import type { Mode } from "../../flow/journal/run-format.ts";
import { storeExchanges } from "../../http/exchanges.ts";
import { redactedRepliesWarning } from "../../http/record/store.ts";
import { redactTape } from "../../replay/record/redact-tape.ts";
import { withSuperseded } from "../../replay/record/superseded.ts";
import { openingManifest, refuseOccupied } from "../../run/deck/deck-directory.ts";
import { wayToProject } from "../../run/deck/open-deck.ts";
import { trafficTape } from "../../run/deck/root-traffic.ts";
import { ownerOf } from "../../run/owners/deck-owner.ts";
import { storableName } from "../../run/owners/test/file/test-names.ts";
import { type BlobSource, MemoryBlobs } from "../../tape/blobs.ts";
import { finalAttempt, tapeChanges } from "../../tape/contents.ts";
import type { Deck } from "../../tape/deck.ts";
import { beginRecording } from "../../tape/deck-lock.ts";
import { type FileChange, FORMAT, type Manifest, type Tape } from "../../tape/format.ts";
import { idOf } from "../../tape/names.ts";
import { ProjectDeck, type UpkeepOptions } from "../decks.ts";
import { exchangesOf } from "../read/snapshot.ts";
import { type ForeignRecording, readForeign } from "./foreign/index.ts";
import { placeOnTests } from "./onto-tests.ts";
import { endingOf, type RunTask, readPastRun } from "./past-run.ts";

export interface ImportOptions extends UpkeepOptions {
  /** For another tool's recording: the name that `withTape` plays it by. Default: the file's base name. */
  name?: string;
  /** The program and arguments that run the tests whose cassettes these are. It is run only to list those tests. */
  command?: readonly string[];
}

export interface ImportReport {
  /** False when a finished task or a recorded call was left out, or nothing was imported. */
  ok: boolean;
  deck: string;
  /** `run`, or the other tool's format. */
  format: string;
  /** The keys of the new tapes. */
  imported: string[];
  notFinished: { key: string; reason: string }[];
  notImported: { key: string; reason: string }[];
  /** The files and entries of another tool's recording that were left out, and held no call. */
  warnings: string[];
}

export async function importTapes(
  source: string,
  directory: string,
  options: ImportOptions = {},
): Promise<ImportReport> {
  const cwd = resolve(options.cwd ?? ".");
  const from = resolve(cwd, source);
  if (!existsSync(from)) {
    throw new UsageError(
      "no_source",
      `there is nothing at ${source}`,
      "name a directory under runs/, or another tool's recording",
    );
  }
  const deck = new ProjectDeck(directory, cwd);
  const isRun = ["run.json", "journal.jsonl"].some((name) => existsSync(join(from, name)));
  if (options.command !== undefined && (isRun || options.name !== undefined)) {
    const other = isRun ? "a run directory" : "--name";
    throw badOptions(`a test command does not go with ${other}`, "leave the command out");
  }
  const result = isRun ? importRun(from, deck) : await importForeign(from, deck, options);
  return { ok: result.imported.length > 0 && result.notImported.length === 0, deck: deck.shown, ...result };
}

type Imported = Omit<ImportReport, "ok" | "deck">;

function importRun(directory: string, deck: ProjectDeck): Imported {
  const { info, project, capture, manifest, tasks, traffic } = readPastRun(directory, "import");
  const existing = manifestForAdding(deck, deck.cwd);
  const imported = { run: info.id, date: timestamp() };
  const usable = tasks.flatMap(({ finished, tape, problem }) =>
    finished && tape && problem === undefined ? [singleAttempt(tape)] : [],
  );
  const leftOut = (some: RunTask[]) =>
    some.flatMap(({ key, finished, tape, problem }) => {
      const reason = !finished && tape ? endingOf(finalAttempt(tape)) : problem;
      return reason === undefined ? [] : { key, reason };
    });
  if (usable.length + traffic.length > 0) {
    const ids = usable.map((tape) => idOf(tape) as string);
    const own = { ...newManifest("flow", deck, project), complete: manifest?.complete ?? false, run: manifest?.run };
    const order = [...new Set([...ids, ...(existing?.order ?? [])])];
    const tapes = [...usable, ...traffic].map((tape) => ({ tape: { ...tape, imported }, blobs: capture.blobs }));
    store(deck, { ...(existing?.run || (existing && !ownerOf(existing).describeRun) ? existing : own), order }, tapes);
  }
  return {
    format: "run",
    warnings: [],
    imported: [...usable, ...traffic].map((tape) => tape.key),
    notFinished: leftOut(tasks.filter(({ finished }) => !finished)),
    notImported: leftOut(tasks.filter(({ finished }) => finished)),
  };
}

/** The last attempt, with what all the attempts together did to the workspace. */
function singleAttempt(tape: Tape): Tape {
  const net = new Map<string, FileChange>();
  for (const change of tapeChanges(tape))
    net.set(change.path, { ...(net.get(change.path) ?? change), after: change.after });
  const files = [...net.values()].filter(({ before, after }) => before || after);
  return { ...tape, attempts: [{ ...finalAttempt(tape), files: files.length > 0 ? files : undefined }] };
}

/** The exchanges that are to become one tape. */
type Named = Pick<ForeignRecording, "name" | "exchanges">;

async function importForeign(source: string, deck: ProjectDeck, options: ImportOptions): Promise<Imported> {
  const { name, command } = options;
  const warnings: string[] = [];
  const recordings = readForeign(source, (message) => warnings.push(message));
  const existing = manifestForAdding(deck, deck.cwd);
  const { redact } = await deck.config();
  const result: Imported = {
    format: [...new Set(recordings.map(({ format }) => format))].join(", "),
    imported: [],
    notFinished: [],
    notImported: recordings.flatMap(({ name: own, lacking }) =>
      lacking.map((reason) => ({ key: name ?? own, reason })),
    ),
    warnings,
  };
  // A name must not depend on the secrets that `redactor` learns from the recordings.
  const from = { source, redactor: new Redactor(redact), names: new Redactor(redact) };
  if (command === undefined) {
    // Under one name, a folder's recordings become one tape.
    const named =
      name === undefined ? recordings : [{ name, exchanges: recordings.flatMap(({ exchanges }) => exchanges) }];
    const tapes = tapesFor(named, deck, from, result);
    if (tapes.length > 0) store(deck, existing ?? newManifest("test", deck, deck.cwd), tapes);
    return result;
  }

  if (existing && existing.type !== "command")
    throw new UsageError("bad_deck", `${deck.shown} is not a command's deck`, "name a new directory, such as tapes/py");
  const { root, words, files, unowned } = await placeOnTests(recordings, command, deck, from.redactor);
  result.notImported.push(...unowned);
  for (const { deck: own, tests } of files) {
    const tapes = tapesFor(tests, own, from, result);
    if (tapes.length === 0) continue;
    if (!deck.manifest()) store(deck, { ...newManifest("command", deck, root), command: words }, []);
    store(own, own.manifest() ?? { ...newManifest("test", own, root), command: words }, tapes);
  }
  return result;
}

/** The tapes to store in `deck`. What becomes of each is added to `result`. */
function tapesFor(
  named: Named[],
  deck: ProjectDeck,
  { source, redactor, names }: { source: string; redactor: Redactor; names: Redactor },
  result: Imported,
) {
  const places = new PathPlaceholders({ workspace: [deck.cwd] }, (doubt) => result.warnings.push(doubt));
  const imported = { run: redactor.text(basename(source)), date: timestamp() };
  return named.flatMap(({ name: key, exchanges }) => {
    if (exchanges.length === 0) {
      result.notFinished.push({ key, reason: "it holds no exchange" });
      return [];
    }
    const blobs = new MemoryBlobs();
    const redacted: string[] = [];
    const onRedacted = (request: string) => redacted.push(request);
    const tape = trafficTape(storableName(key, names), {
      exchanges: storeExchanges(exchanges, { blobs, redactor, places, onRedacted }),
    });
    const previous = replaceable(deck, tape);
    const obstacle = previous && whyKept(previous, deck.blobs, tape, blobs);
    if (obstacle) {
      const reason = `${obstacle}\n  choose another with --name, or delete ${deck.shownFile(idOf(tape) as string)}`;
      result.notImported.push({ key: tape.key, reason });
      return [];
    }
    if (redacted.length > 0) result.warnings.push(redactedRepliesWarning(tape.key, redacted));
    const stored = redactTape({ ...tape, imported }, redactor);
    result.imported.push(stored.key);
    return [{ tape: stored, blobs }];
  });
}

/** Why `tape` must not replace `previous`. It may replace an imported tape all of whose answers it has too. */
function whyKept(previous: Tape, previousBlobs: BlobSource, tape: Tape, blobs: BlobSource): string | undefined {
  if (!previous.imported) return "a recorded tape has that name";
  const answers = new Set(answersOf(tape, blobs));
  if (answersOf(previous, previousBlobs).every((answer) => answers.has(answer))) return undefined;
  return `a tape of that name, imported from ${previous.imported.run}, holds other answers`;
}

function answersOf(tape: Tape, blobs: BlobSource): string[] {
  return exchangesOf(finalAttempt(tape), blobs).map(
    ({ request, response }) =>
      `${request.method} ${request.url} ${sha256(request.body)} ${sha256(response?.body ?? "")}`,
  );
}

function newManifest(type: Manifest["type"], { directory }: Deck, project: string): Manifest {
  return { format: FORMAT, type, complete: true, root: wayToProject(directory, project), order: [] };
}

function store(deck: Deck, manifest: Manifest, tapes: { tape: Tape; blobs: BlobSource }[]): void {
  const end = beginRecording(deck);
  try {
    deck.writeManifest({ ...manifest, complete: false });
    for (const { tape, blobs } of tapes)
      deck.write(withSuperseded(replaceable(deck, tape), tape, { rewound: false }), blobs);
    deck.writeManifest(manifest);
  } finally {
    end();
  }
}

/** Opens a deck that tapes are to be added to, and gives its manifest. Refuses a directory that holds other files. */
export function manifestForAdding(deck: Deck, project: string, mode: Mode = "record-missing"): Manifest | undefined {
  const existing = openingManifest(deck.directory, project, mode);
  if (!existing) refuseOccupied(deck.directory);
  return existing;
}

/** The tape that `tape` would replace. One of a newer format is never overwritten. */
export function replaceable(deck: Deck, tape: Tape): Tape | undefined {
  const previous = deck.tryRead(idOf(tape) as string);
  if (previous instanceof FlowtapeError && previous.code === "newer_format") throw previous;
  return unlessError(previous);
}
