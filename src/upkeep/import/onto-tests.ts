/** Finds the tests that a folder of cassettes belongs to, for `import SOURCE DECK -- COMMAND`. */

import { basename, dirname, extname } from "node:path";
import { badOptions } from "../../core/errors.ts";
import { pathWithin, shownPath, toPosix } from "../../core/fs/paths.ts";
import { groupBy } from "../../core/lists.ts";
import { flag, flowtapeCommand, shellCommand } from "../../core/process/shell.ts";
import { learnFromCommand, redactCommand } from "../../core/redact/arguments.ts";
import type { Redactor } from "../../core/redact/redactor.ts";
import { exec } from "../../run/owners/command/exec.ts";
import { deckOfFile } from "../../run/owners/test/file/file-deck.ts";
import { TITLE_SEPARATOR } from "../../run/owners/test/file/test-names.ts";
import { runScope } from "../../run/run-scope.ts";
import { ProjectDeck } from "../decks.ts";
import type { ForeignRecording } from "./foreign/index.ts";

interface ListedTest {
  file: string;
  titles: string[];
  /** Its code, with its decorators. */
  source: string;
}

/** By test file, its deck and what each of its tests is to play. `words` record the deck. */
export async function placeOnTests(
  recordings: ForeignRecording[],
  command: readonly string[],
  deck: ProjectDeck,
  redactor: Redactor,
) {
  const { cwd, shown } = deck;
  const { root, tests } = await listTests(command, deck);
  const modules = new Set(tests.map(({ file }) => stemOf(file)));
  const placed = tests
    .map((test) => ({ ...test, own: cassettesOf(test, recordings, modules) }))
    .filter(({ own }) => own.length > 0);
  const files = [...groupBy(placed, ({ file }) => file)].map(([path, inFile]) => ({
    deck: new ProjectDeck(deckOfFile({ path, root, options: { tapes: deck.directory } }, { records: true }), cwd),
    tests: inFile.map(({ titles, own }) => ({
      name: titles.join(TITLE_SEPARATOR),
      exchanges: own.flatMap((one) => one.exchanges),
    })),
  }));

  const owned = new Set(placed.flatMap(({ own }) => own));
  const unowned = recordings
    .filter((recording) => !owned.has(recording))
    .map(({ name, file }) => ({
      key: name,
      reason: `no test has its name, or names it\n  if a test needs it: ${flowtapeCommand("import", shownPath(file, cwd), `${shown}/TEST_FILE`, "--name", "TEST")}`,
    }));
  learnFromCommand(command, redactor);
  const words = redactCommand(["flowtape", "exec", ...flag("--record", shown), "--", ...command], redactor);
  return { root, words, files, unowned };
}

/** Runs the command as a replay, so that it needs no key and cannot spend, with its runner told to run no test. */
async function listTests(command: readonly string[], { directory, shown, cwd }: ProjectDeck) {
  const tests = new Map<string, ListedTest>();
  let root = cwd;
  const { exitCode } = await runScope.with(
    {
      onListed({ file, tests: all, sources }, itsRoot) {
        root = itsRoot;
        for (const [at, titles] of all.entries())
          tests.set(JSON.stringify([file, titles]), { file, titles, source: sources?.[at] ?? "" });
      },
    },
    () => exec(command, { replay: directory, cwd, allowEmpty: true, stdio: "ignore" }),
  );
  if (exitCode === 0 && tests.size > 0) return { root, tests: [...tests.values()] };
  const cause = exitCode === 0 ? "told of no test" : "failed to list its tests";
  const again = flowtapeCommand("exec", flag("--replay", shown), "--", command);
  throw badOptions(`nothing was imported: ${shellCommand(...command)} ${cause}`, `see what it prints: ${again}`);
}

/** The cassettes that a test's code names, and the one that is named after it. `modules` names all the test files. */
function cassettesOf(test: ListedTest, recordings: ForeignRecording[], modules: Set<string>): ForeignRecording[] {
  const module = stemOf(test.file);
  const folderOf = ({ file }: ForeignRecording) => basename(dirname(file));
  const nearness = (one: ForeignRecording) =>
    2 * Number(folderOf(one) === module) + Number(pathWithin(dirname(test.file), one.file) !== undefined);
  const nearest = (some: ForeignRecording[]) => some.sort((a, b) => nearness(b) - nearness(a)).slice(0, 1);

  const mentioned = mentionsIn(test.source).flatMap((path) =>
    nearest(recordings.filter(({ file }) => [path, path + extname(file)].some((one) => endsIn(file, one)))),
  );
  // pytest-recording has a folder for each test file, and puts a dash for what a file's name cannot hold.
  const name = test.titles.join(".").replace(UNSAFE, "-");
  const isNamed = (one: ForeignRecording) =>
    stemOf(one.file).replace(UNSAFE, "-") === name && (folderOf(one) === module || !modules.has(folderOf(one)));
  return [...new Set([...mentioned, ...nearest(recordings.filter(isNamed))])];
}

const UNSAFE = /[<>?%*:|"'/\\]/g;

/** The paths in quotes that may be a cassette's: those with its extension, and any that is given to `…cassette(`. */
function mentionsIn(source: string): string[] {
  const found = source.matchAll(/["']([^"'\n]+\.(?:ya?ml|json))["']|cassette\(\s*["']([^"'\n]+)["']/g);
  return [...found].map(([, file, name]) => (file ?? (name as string)).replace(/^(\.*\/)+/, ""));
}

function endsIn(file: string, path: string): boolean {
  return toPosix(file).endsWith(`/${path}`);
}

function stemOf(file: string): string {
  return basename(file, extname(file));
}
