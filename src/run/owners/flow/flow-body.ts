import { dirname, join, resolve, sep } from "node:path";
import { FlowtapeError } from "../../../core/errors.ts";
import { entriesOf } from "../../../core/fs/access.ts";
import { shownPath } from "../../../core/fs/paths.ts";
import { noteKwargMarks } from "../../../replay/play/played-marks.ts";
import { Deck } from "../../../tape/deck.ts";
import type { Run, RunHooks } from "../../create-run.ts";
import type { OpenDeck } from "../../deck/open-deck.ts";
import { type Entry, type Flow, loadFlow, parseEntry } from "../../plan/entry.ts";
import { type FlowSubject, fileInCopy, type Plan } from "../../plan/plan.ts";
import { type EndedRun, startRun } from "../../run.ts";

/** Runs a plan's flow in this process: `given`, or else the one that its entry names. */
export function runFlowBody(plan: Plan, hooks: RunHooks, given?: Flow<unknown>): Promise<EndedRun> {
  const subject = plan.subject as FlowSubject;
  return startRun(plan, hooks, async ({ run, noteKwargs, begin }) => {
    const kwargs = subject.kwargs ? subject.kwargs.value : recordedKwargs(run);
    noteKwargs(kwargs);
    noteKwargMarks(run, kwargs);
    const flow = given ?? (await loadInCopy(run, subject.entry as Entry));
    begin();
    const { openDeck } = run;
    if (plan.mode === "replay" && openDeck && !openDeck.manifest && openDeck.tapes.size === 0) {
      const { directory } = openDeck.deck;
      const others = decksBeside(directory, plan.name).map((path) => shownPath(path));
      const next =
        others.length > 0
          ? `; this flow is recorded in ${others.join(", ")}\n  name that after --replay, or record a new deck`
          : "\n  record it";
      run.warn(`there is no deck in ${shownPath(directory)}${next}: ${run.remedies.missing()}`, "no_deck");
    } else if (plan.mode === "replay" && openDeck?.manifest?.complete === false) {
      run.warn(
        `the recording of ${shownPath(openDeck.deck.directory)} did not end\n  finish it: ${run.remedies.missing()}`,
      );
    }
    const home = openDeck && otherProject(plan, openDeck);
    if (home) {
      run.warn(
        `${shownPath(openDeck.deck.directory)} was recorded in ${home}, and this run takes its paths from ${plan.project}\n  run it from there`,
      );
    }
    return flow(kwargs);
  });
}

/** If the deck's flow is being run from another directory than it was recorded in, gives the one of the recording. */
function otherProject({ project, subject }: Plan, { deck, manifest }: OpenDeck): string | undefined {
  const { entry } = subject as FlowSubject;
  if (manifest?.root === undefined || !manifest.run?.entry) return undefined;
  const home = resolve(deck.directory, manifest.root);
  return home !== project && parseEntry(manifest.run.entry, home).file === entry?.file ? home : undefined;
}

/** A replay takes its deck's kwargs, and so does a recording or a stub run that is given none. */
function recordedKwargs(run: Run): unknown {
  const { openDeck, plan } = run;
  const stored = openDeck ? openDeck.manifest?.run?.kwargs : (plan.subject as FlowSubject).storedKwargs;
  if (stored === undefined) return {};
  return run.codec.decode(stored);
}

/** A failure names the project's own files, since the scratch copy is gone by the time that it is read. */
async function loadInCopy(run: Run, entry: Entry): Promise<Flow<unknown>> {
  const { plan, observer } = run;
  try {
    return await loadFlow({ ...entry, file: fileInCopy(plan, entry.file) });
  } catch (error) {
    if (error instanceof FlowtapeError && plan.copy !== undefined && plan.fixture === undefined) {
      // The copy lacks what git ignores. Finding those imports takes a walk of the code, so it waits for a failure.
      const lacking = observer.ignoredImportsOf(entry.file);
      if (lacking.filter((path) => observer.files.fetch(path)).length > 0) return loadInCopy(run, entry);
      const project = shownPath(plan.project);
      error.message = error.message.replaceAll(plan.copy + sep, () => (project === "." ? "" : project + sep));
    }
    throw error;
  }
}

/** The decks beside `directory` that hold a recording of this flow. */
function decksBeside(directory: string, flow: string): string[] {
  const parent = dirname(directory);
  return entriesOf(parent)
    .map((name) => join(parent, name))
    .filter((path) => new Deck(path).intactManifest()?.run?.flow === flow);
}
