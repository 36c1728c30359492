import { isOk } from "../../../core/types/task-result.ts";
import type { RunTask, RunView } from "../../model.ts";
import { counted, formatTime } from "../format.ts";
import { link } from "../route.ts";
import { Badge, toneOf } from "./basics.tsx";
import { Rows } from "./rows.tsx";

export function sourceName({ source }: RunTask): string {
  return source === "played" ? "replay" : source;
}

/** Badges for anything unusual about a task, such as retries, corrections or failover. */
export function Marks({ task, isRunning }: { task: RunTask; isRunning: boolean }) {
  const { stop, history, starts } = task;
  const attempts = Math.max(history.length, starts.length);
  const corrections = history.flatMap((attempt) => attempt.corrections ?? []).length;
  return (
    <>
      {stop !== "completed" && <Badge word={stop ?? (isRunning ? "running" : "unfinished")} />}
      {task.stale && task.source === "played" && <Badge word="stale" />}
      {task.borrowed && <Badge word="borrowed" />}
      {attempts > 1 && <Badge word="retry">{attempts === 2 ? "1 retry" : `${attempts - 1} retries`}</Badge>}
      {corrections > 0 && <Badge word="correction">{counted(corrections, "correction")}</Badge>}
      {history.some((attempt) => attempt.hops?.length) && <Badge word="failover" />}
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
      return <span key={at} class={`bar ${isFailed ? "bad" : toneOf(sourceName(task))}`} style={style} />;
    });
  };
  const head = (
    <>
      <span>Task</span>
      <span>Source</span>
      <span class="axis">
        <span>0</span>
        <span>{formatTime(span)}</span>
      </span>
      <span class="figure wide">Took</span>
    </>
  );
  return (
    <Rows
      label="Tasks"
      layout="timeline"
      head={head}
      items={tasks}
      href={({ key, kind }) => link("task", { run, key, kind })}
    >
      {(task) => (
        <>
          <span class="titled">
            <span class="strong clipped">{task.parent === undefined ? task.key : `↳ ${task.key}`}</span>
            <Marks task={task} isRunning={state === "running"} />
          </span>
          <span>
            <Badge word={sourceName(task)} />
          </span>
          <span class="track">{bars(task)}</span>
          <span class="figure dim wide">{formatTime(task.endedAt && task.endedAt - task.startedAt)}</span>
        </>
      )}
    </Rows>
  );
}
