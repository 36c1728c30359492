import { formatCost } from "../../../core/text.ts";
import { address, isLoaded, type Query } from "../../protocol.ts";
import type { RunTask, RunView } from "../../resources/runs.ts";
import type { TapeView } from "../../resources/tape.ts";
import { useData, usePolling } from "../data.ts";
import { counted, formatAnswers, formatCount, formatDate, formatTime } from "../format.ts";
import {
  Badge,
  Facts,
  Fold,
  Heading,
  LinkButton,
  ListSection,
  Note,
  Section,
  Some,
  Waiting,
} from "../parts/basics.tsx";
import { Attempt, File, SearchedRecording, TapeFacts } from "../parts/recording.tsx";
import { Code, Prose } from "../parts/text.tsx";
import { Marks, Timeline, taskLink } from "../parts/timeline.tsx";
import { link } from "../route.ts";
import { useSite } from "../site.ts";
import { Neighbours } from "./tape.tsx";

/** Loads a run, and loads it again while it is in progress or when a newer replay reuses its directory. */
function useRun(run: string) {
  const listed = useSite().index.runs.find((each) => each.run === run);
  const view = useData("run", { run });
  const isBehind = isLoaded(view) && (view.state === "running" || view.startedAt < (listed?.startedAt ?? 0));
  usePolling(address("run", { run }), 1000, isBehind === true);
  return view;
}

function Fork({ name, state, label, reason, files }: RunView["forks"][number]) {
  const summary = (
    <>
      <span>{state === "working" ? name : `${name}: ${counted(files.length, "file")}`}</span>
      {label && <Badge word={label} />}
    </>
  );
  return (
    <Fold summary={summary}>
      {reason && <Note tone="bad">{reason}</Note>}
      <Some of={files} first={20}>
        {(file) => <File key={file.path} file={file} />}
      </Some>
    </Fold>
  );
}

export function RunPage({ run }: { run: string }) {
  const view = useRun(run);
  if (!isLoaded(view)) {
    return (
      <>
        <Heading title={run} within={{}} />
        <Waiting for={view} />
      </>
    );
  }
  const { state, deck } = view;
  return (
    <>
      <Heading title={run} within={{}}>
        <Badge word={state}>{view.haltedAt === undefined ? state : `halted at ${view.haltedAt}`}</Badge>
      </Heading>
      <Facts
        facts={{
          Mode: view.mode,
          Started: formatDate(view.startedAt),
          Took: formatTime(state === "killed" ? undefined : view.endedAt - view.startedAt),
          Tasks: formatCount(view.tasks.length),
          Spent: view.mode === "replay" || view.mode === "stub" ? "nothing" : formatCost(view.costUsd),
          Answers: view.answers && formatAnswers(view.answers),
          Deck: deck && <a href={link("deck", { deck })}>{deck}</a>,
          Commit: view.commit,
        }}
      />
      {state === "killed" && <Note tone="warn">Its process is gone, and it never wrote how it ended.</Note>}
      {view.error !== undefined && (
        <Note tone="bad">
          <Prose text={view.error} />
        </Note>
      )}
      <Section title="Timeline">
        <Timeline view={view} />
      </Section>
      <ListSection title="Forks" of={view.forks} first={20}>
        {(fork) => <Fork key={fork.name} {...fork} />}
      </ListSection>
      <ListSection title="Warnings" of={view.warnings} first={5}>
        {(warning, at) => <Code key={at} text={warning} />}
      </ListSection>
      <Section title="Result">{view.value && <Code {...view.value} />}</Section>
    </>
  );
}

/** What the run's journal knows of a task for which there is no tape to show. */
function Journalled({ view: { run, state, endedAt }, task }: { view: RunView; task: RunTask }) {
  const { key, history, parent } = task;
  const loaded = useData("output", task.stop !== undefined && parent === undefined && { run, key });
  const text = isLoaded(loaded) ? loaded.output : undefined;
  return (
    <>
      {task.stop === undefined && (
        <Note tone={state === "running" ? "info" : "warn"}>
          {state === "running"
            ? `Attempt ${task.starts.length} has been running for ${formatTime(endedAt - (task.starts.at(-1) ?? endedAt))}. What it did appears here when the task ends.`
            : `The run ended during attempt ${task.starts.length}, so the run directory holds no tape of it.`}
        </Note>
      )}
      {history.length === 0 && task.reason && <Note tone="bad">{task.reason}</Note>}
      {history.map((attempt, at) => {
        const output = text !== undefined && at === history.length - 1 ? { text, isData: true } : undefined;
        return <Attempt key={at} number={at + 1} attempt={{ ...attempt, output }} />;
      })}
    </>
  );
}

/** Finds a task's recording inside the tape of the outermost task around it. */
function tapeOf(task: RunTask, tasks: RunTask[], outermost: TapeView): TapeView | undefined {
  const caller = tasks[task.caller ?? -1];
  if (!caller) return outermost;
  const calls = tasks.filter((other) => other.caller === task.caller && other.key === task.key);
  const taped = tapeOf(caller, tasks, outermost)?.attempts.flatMap((attempt) => attempt.tasks) ?? [];
  const namesakes = taped.filter(({ key }) => key === task.key);
  // If a call is not on the tape, the positions do not tell which recording is whose.
  return namesakes.length === calls.length ? namesakes[calls.indexOf(task)] : undefined;
}

function Task({ view, task, search }: { view: RunView; task: RunTask; search: string }) {
  const { run, deck, tasks } = view;
  let outermost = task;
  while (outermost.caller !== undefined) outermost = tasks[outermost.caller] as RunTask;
  const { source, id, captureId } = outermost;
  const isPlayed = source === "played" && deck !== undefined && id !== undefined;
  const captured = useData("capture", captureId !== undefined && { run, id: captureId });
  const played = useData("tape", isPlayed && { deck, id });
  const loaded = captured ?? played;
  if (!isPlayed && captureId === undefined) return <Journalled view={view} task={task} />;
  if (!isLoaded(loaded)) return <Waiting for={loaded} />;
  const tape = tapeOf(task, tasks, loaded);
  if (!tape) return <Journalled view={view} task={task} />;
  // The task can end differently from its tape: the tape was refused, or today's checks rejected its output.
  const endedOtherwise = task.stop !== tape.attempts.at(-1)?.stop;
  return (
    <>
      <TapeFacts tape={tape} />
      {endedOtherwise && task.reason && <Note tone="bad">{task.reason}</Note>}
      {isPlayed && loaded.writtenAt > task.startedAt + 1 && (
        <Note tone="warn">The tape was written again after this run. What follows may not be what the run played.</Note>
      )}
      <SearchedRecording tape={tape} search={search} />
    </>
  );
}

export function TaskPage({ run, query: { key, kind, call = "1", q = "" } }: { run: string; query: Query }) {
  const view = useRun(run);
  if (!isLoaded(view)) return <Waiting for={view} />;
  const at = view.tasks.findIndex(
    (task) => task.key === key && (kind ?? task.kind) === task.kind && task.call === Number(call),
  );
  const task = view.tasks[at];
  if (!task) return <Note tone="warn">This run has no such task.</Note>;
  const caller = view.tasks[task.caller ?? -1];

  const actions = (
    <>
      <LinkButton href={view.deck && task.id && link("tape", { deck: view.deck, id: task.id })}>
        Open in the deck
      </LinkButton>
      <Neighbours of={view.tasks} at={at} href={(other) => taskLink(run, other)} />
    </>
  );
  return (
    <>
      <Heading title={task.key} within={{ run }} actions={actions}>
        <Badge word={task.source} />
        <Marks task={task} isRunning={view.state === "running"} />
      </Heading>
      {caller && (
        <Note tone="plain">
          It was called inside <a href={taskLink(run, caller)}>{caller.key}</a>.
        </Note>
      )}
      <Task view={view} task={task} search={q} />
    </>
  );
}
