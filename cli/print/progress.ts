import { clearRealTimeout, now, realTimeout } from "../../src/core/clock.ts";
import { clip, firstLine, formatCost, formatDuration, plural, printable } from "../../src/core/text.ts";
import type { RunEvent, TaskEvent } from "../../src/core/types/events.ts";
import { isOk, sumUsage } from "../../src/core/types/task-result.ts";
import { type Colour, paint, warningLine } from "./output.ts";

const REDRAW_MS = 80;
/** After this many lines about tasks, one is printed only after a pause, so that a thousand quick tasks are no flood. */
const MOST_AT_ONCE = 16;
const PAUSE_MS = 5000;
const ERASE_LINE = "\r\u001b[2K";

/** Shows a run on stderr: a line for each task as it ends and, in a terminal, a status line beneath them. */
export class Progress {
  readonly #stream = process.stderr;
  readonly #isLive = process.stderr.isTTY && process.env.TERM !== "dumb";
  readonly #running = new Set<string>();
  readonly #counts = { played: 0, done: 0, failed: 0 };
  #costUsd: number | undefined;
  #pending = "";
  #timer: NodeJS.Timeout | undefined;
  #hasStatus = false;
  readonly #explainsLater: boolean;
  readonly #verbose: boolean;
  readonly #lines = { printed: 0, skipped: 0, lastAt: 0 };
  /** By cause, how many stale tapes have been warned of. */
  readonly #causes = new Map<string, number>();

  /** With `explainsLater`, a failed task's line has no reason, because the caller prints that whole when the run ends. */
  constructor({ explainsLater = false, verbose = false } = {}) {
    this.#verbose = verbose;
    this.#explainsLater = explainsLater;
  }

  readonly onEvent = (event: RunEvent): void => {
    if (event.event === "cost") this.#costUsd = event.costUsd;
    else if (event.event === "task") this.#ended(event);
    else if (event.event === "attempt") {
      if (event.parent === undefined) this.#running.add(event.key);
      if (event.attempt > 1) this.#line("yellow", "retrying", `${event.key}, attempt ${event.attempt}`);
      else if (!this.#isLive) this.#line("dim", "running", event.key);
    } else if (event.event === "notice") this.#pending += `${printable(event.message)}\n`;
    else if (event.event === "warning" && this.#isNews(event.cause)) this.#pending += warningLine(event.message);
    // Played tasks come by the thousand, so their lines are batched.
    if (event.event === "task" && event.source !== "live")
      this.#timer ??= realTimeout(() => this.#draw(), REDRAW_MS).unref();
    else this.#draw();
  };

  #ended(task: TaskEvent): void {
    const ok = isOk(task.stop);
    if (task.parent === undefined) {
      this.#running.delete(task.key);
      const success = task.source === "played" ? "played" : "done";
      this.#counts[ok ? success : "failed"]++;
    }
    // A stub run's summary lists its tasks.
    if (task.source === "stub") return;
    const costUsd =
      task.source === "live" ? sumUsage(task.history.map((attempt) => attempt.usage))?.costUsd : undefined;
    const isExplainedLater = !ok && this.#explainsLater && task.parent === undefined;
    const ending = isExplainedLater ? task.stop : `${task.stop}: ${clip(firstLine(task.reason ?? ""), 120)}`;
    const notes = [
      task.stop !== "completed" && ending,
      task.parent !== undefined && `inside ${task.parent}`,
      task.attempts > 1 && plural(task.attempts, "attempt"),
      task.stale && task.source === "played" && "stale",
      task.borrowed && `borrowed from ${task.tape}`,
      (task.source === "live" || task.source === "executed") && formatDuration(task.endedAt - task.startedAt),
      costUsd !== undefined && formatCost(costUsd),
    ].filter(Boolean);
    const text = notes.length > 0 ? `${task.key} (${notes.join(", ")})` : task.key;
    if (ok) this.#line("green", task.source === "live" ? "done" : task.source, text);
    else this.#line("red", "failed", text);
  }

  #isNews(cause: string | undefined): boolean {
    if (cause === undefined || this.#verbose) return true;
    this.#causes.set(cause, (this.#causes.get(cause) ?? 0) + 1);
    return this.#causes.get(cause) === 1;
  }

  #line(colour: Colour, label: string, text: string): void {
    const lines = this.#lines;
    const isWanted = this.#verbose || lines.printed < MOST_AT_ONCE;
    if (!isWanted && now() - lines.lastAt < PAUSE_MS) {
      lines.skipped++;
      return;
    }
    lines.printed++;
    lines.lastAt = now();
    this.#pending += `${paint(colour, label.padEnd(8), this.#stream)} ${printable(text).replaceAll("\n", " ")}\n`;
  }

  #draw({ withStatus = true } = {}): void {
    clearRealTimeout(this.#timer);
    this.#timer = undefined;
    const status =
      this.#isLive && withStatus
        ? paint("cyan", clip(this.#status(), (this.#stream.columns || 80) - 1), this.#stream)
        : "";
    // The cursor waits at the start of the status line, where the flow's own output then overwrites it.
    const text = `${this.#hasStatus ? ERASE_LINE : ""}${this.#pending}${status && `${status}\r`}`;
    if (text) this.#stream.write(text);
    this.#hasStatus = status !== "";
    this.#pending = "";
  }

  #status(): string {
    const { played, done, failed } = this.#counts;
    const names = [...this.#running].slice(0, 8).join(", ").replace(/\s/g, " ");
    return `running ${this.#running.size} · played ${played} · done ${done} · failed ${failed} · cost ${formatCost(this.#costUsd)}  ${names}`;
  }

  close(): void {
    for (const [id, count] of this.#causes)
      if (count > 1)
        this.#pending += warningLine(`${count} stale tapes share cause ${id}, which is shown for the first`);
    if (this.#lines.skipped > 0)
      this.#pending += `and ${plural(this.#lines.skipped, "more line")}; --verbose lists every task\n`;
    this.#draw({ withStatus: false });
  }
}
