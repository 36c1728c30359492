import { groupBy, total } from "../../../core/lists.ts";
import { formatCost } from "../../../core/text.ts";
import { isOk } from "../../../core/types/task-result.ts";
import type { RunTask, RunView } from "../../resources/runs.ts";
import { counted, formatAnswers, formatTime } from "../format.ts";
import { link } from "../route.ts";
import { Badge, toneOf } from "./basics.tsx";
import { Rows } from "./rows.tsx";

export function taskLink(run: string, { key, kind, call }: RunTask): string {
  return link("task", { run, key, kind, call: call > 1 ? String(call) : undefined });
}

/** A fork's tasks are listed together, from where its first one began, so that each fork is a lane. */
function inLanes(tasks: RunTask[]): RunTask[] {
  const laneOf = (task: RunTask): string | RunTask =>
    task.caller === undefined ? (task.fork ?? task) : laneOf(tasks[task.caller] as RunTask);
  return [...groupBy(tasks, laneOf).values()].flat();
}

/** What a task's answers cost when they were given. It is in brackets where this run did not pay all of that. */
function costOf({ history, source }: RunTask): string {
  const cost = total(history.map(({ usage }) => usage?.costUsd));
  const isPaid = source === "live" && !history.some(({ answers }) => answers?.reused);
  return cost === undefined || isPaid ? formatCost(cost) : `(${formatCost(cost)})`;
}

/** Badges for anything unusual about a task, such as retries, corrections or failover. */
export function Marks({ task, isRunning }: { task: RunTask; isRunning: boolean }) {
  const { stop, history, starts } = task;
  const attempts = Math.max(history.length, starts.length);
  const corrections = history.flatMap((attempt) => attempt.corrections ?? []).length;
  const [reused = 0, paid = 0] = (["reused", "paid"] as const).map((kind) =>
    total(history.map(({ answers }) => answers?.[kind])),
  );
  return (
    <>
      {stop !== "completed" && <Badge word={stop ?? (isRunning ? "running" : "unfinished")} />}
      {task.stale && task.source === "played" && <Badge word="stale" />}
      {task.borrowed && <Badge word="borrowed" />}
      {attempts > 1 && <Badge word="retry">{attempts === 2 ? "1 retry" : `${attempts - 1} retries`}</Badge>}
      {corrections > 0 && <Badge word="correction">{counted(corrections, "correction")}</Badge>}
      {history.some((attempt) => attempt.hops?.length) && <Badge word="failover" />}
      {reused > 0 && <Badge word="reused">{formatAnswers({ reused, paid })}</Badge>}
    </>
  );
}

export function Timeline({ view }: { view: RunView }) {
  const { run, tasks, endedAt, state } = view;
  const from = tasks[0]?.startedAt ?? view.startedAt;
  const span = Math.max(1, tasks.reduce((last, task) => Math.max(last, task.endedAt ?? endedAt), from) - from);
  const share = (ms: number) => `${(100 * ms) / span}%`;
  const bars = (task: RunTask) => {
    const starts = task.starts.length > 0 ? task.starts : [task.startedAt];
    return starts.map((start, at) => {
      const isFailed = at < starts.length - 1 || (task.stop !== undefined && !isOk(task.stop));
      const style = { left: share(start - from), width: share((starts[at + 1] ?? task.endedAt ?? endedAt) - start) };
      return <span key={at} class={`bar ${isFailed ? "bad" : toneOf(task.source)}`} style={style} />;
    });
  };
  const forks = new Map(view.forks.map((fork) => [fork.name, fork]));
  const laneTone = ({ fork = "" }: RunTask) => toneOf(forks.get(fork)?.state ?? "");
  const ownKey = ({ key, fork }: RunTask) => (key.startsWith(`${fork}/`) ? key.slice(`${fork}/`.length) : key);
  const head = (
    <>
      <span>Task</span>
      <span>Source</span>
      <span class="axis">
        <span>0</span>
        <span>{formatTime(span)}</span>
      </span>
      <span class="figure wide">Took</span>
      <span class="figure wide" title="In brackets: the recorded cost, which this run did not pay in full">
        Cost
      </span>
    </>
  );
  return (
    <Rows label="Tasks" layout="timeline" head={head} items={inLanes(tasks)} href={(task) => taskLink(run, task)}>
      {(task) => (
        <>
          <span class="titled">
            {task.fork !== undefined && <span class={`lane clipped ${laneTone(task)}`}>{task.fork}/</span>}
            <span class="strong clipped">{task.parent === undefined ? ownKey(task) : `↳ ${ownKey(task)}`}</span>
            <Marks task={task} isRunning={state === "running"} />
          </span>
          <span>
            <Badge word={task.source} />
          </span>
          <span class={task.fork === undefined ? "track" : `track forked ${laneTone(task)}`}>{bars(task)}</span>
          <span class="figure dim wide">{formatTime(task.endedAt && task.endedAt - task.startedAt)}</span>
          <span class="figure dim wide">{costOf(task)}</span>
        </>
      )}
    </Rows>
  );
}
