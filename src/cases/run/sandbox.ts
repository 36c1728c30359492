import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import { sleep } from "../../core/clock.ts";
import { makeTemporaryDirectory } from "../../core/fs/temporary-directory.ts";
import { builtProgram } from "../../core/load/own-files.ts";
import { collectText, type Environment, startProgram } from "../../core/process/child-process.ts";
import { isAlive, ProcessTree } from "../../core/process/process-tree.ts";
import { formatDuration } from "../../core/text.ts";
import { spends } from "../../flow/journal/run-format.ts";
import type { Plan } from "../../run/plan/plan.ts";
import { makeRepository } from "../../workspace/copy/repository.ts";
import { copyFixture, copyProject, type Scratch } from "../../workspace/copy/scratch.ts";
import { type Case, wildcard } from "../load/cases.ts";
import { ANSWER_FILE, type Answer, JOB_FILE, type Job, PROGRESS_FILE, type Progress } from "./job.ts";

const ALLOWED = [
  ...[
    "PATH",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TERM",
    "NO_COLOR",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "TEMP",
    "TMP",
  ],
  ...["SystemRoot", "SystemDrive", "WINDIR", "ComSpec", "PATHEXT", "NODE_V8_COVERAGE"],
];
/** Inside a git hook these would point a task's git at the user's own repository. */
const NEVER = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)$|^FLOWTAPE_MODE$/;
/** How long an interrupted case has to store what it has, before it is ended. */
const GRACE_MS = 5000;

export interface Ran {
  answer: Answer;
  pid: number;
  timedOut: boolean;
  costUsd: number | null;
  /** The end of what the process printed. */
  output: string;
  childrenJoined: boolean;
}

/** A case's temporary root, and the process that runs in it. */
export class Sandbox {
  readonly root: string;
  readonly #plan: Plan;
  readonly #scratch: Scratch;
  #exchange: string | undefined;

  constructor(plan: Plan) {
    this.#scratch = plan.fixture === undefined ? copyProject(plan.project) : copyFixture(plan.project, plan.fixture);
    this.root = this.#scratch.root;
    this.#plan = { ...plan, copy: this.root };
    try {
      if (plan.git) makeRepository(this.root);
    } catch (error) {
      this.remove();
      throw error;
    }
  }

  async run(subject: Case, limits: { timeoutMs: number; passEnv: string[]; signal?: AbortSignal }): Promise<Ran> {
    const exchange = makeTemporaryDirectory("case");
    this.#exchange = exchange;
    const mark = randomUUID();
    const job: Job = { subject, plan: this.#plan, mark, userDirectory: process.cwd() };
    writeFileSync(join(exchange, JOB_FILE), serialize(job));
    const env = { ...this.#environment(join(exchange, "home"), limits.passEnv), FLOWTAPE_CASE: mark };
    const child = await startProgram({
      command: [process.execPath, builtProgram("cases/run/case-child.js"), exchange],
      cwd: this.root,
      env,
    });
    const tree = new ProcessTree(child.pid, mark);
    const printed = [child.stdout, child.stderr].map((stream) => collectText(stream, 2 ** 20));
    child.stdin.end();

    const ended = new AbortController();
    void child.ended.then(() => ended.abort());
    await sleep(limits.timeoutMs, limits.signal ? AbortSignal.any([ended.signal, limits.signal]) : ended.signal);
    const timedOut = !ended.signal.aborted && !limits.signal?.aborted;
    if (!ended.signal.aborted) {
      interrupt(child.pid);
      await sleep(GRACE_MS, ended.signal);
    }
    const { code, signal } = await child.stop(0);

    const { costUsd = null, lastKey } = readBack<Progress>(join(exchange, PROGRESS_FILE)) ?? {};
    const where = lastKey === undefined ? "" : `; the last task to start was ${lastKey}`;
    const failure = timedOut
      ? `it did not end within ${formatDuration(limits.timeoutMs)}${where}\n  look for a loop that never ends, or raise timeoutMs`
      : `its process ${signal ? `was ended by ${signal}` : `exited with code ${code}`} before the run ended${where}`;
    const answer = readBack<Answer>(join(exchange, ANSWER_FILE)) ?? { failure };
    if (timedOut && "evidence" in answer) answer.evidence.faults.push(failure);
    const strays = "evidence" in answer ? answer.evidence.leftRunning : [];
    const childrenJoined = tree.members().length === 0 && !strays.some(isAlive);
    return {
      answer,
      pid: child.pid,
      timedOut,
      costUsd,
      output: printed.map((text) => text()).join(""),
      childrenJoined,
    };
  }

  #environment(home: string, passEnv: string[]): Environment {
    const inherited = Object.entries(process.env).filter(([name]) => !NEVER.test(name));
    if (spends(this.#plan.mode)) return Object.fromEntries(inherited);
    const allowed = [...ALLOWED, ...passEnv].map(wildcard);
    mkdirSync(home);
    const kept = inherited.filter(([name]) => allowed.some((pattern) => pattern.test(name)));
    return { HOME: home, USERPROFILE: home, ...Object.fromEntries(kept) };
  }

  /** Gives whether all of it is gone. */
  remove(): boolean {
    try {
      if (this.#exchange) rmSync(this.#exchange, { recursive: true, force: true, maxRetries: 3 });
      this.#scratch.remove();
    } catch {
      return false;
    }
    return !existsSync(this.root);
  }
}

function interrupt(pid: number): void {
  try {
    process.kill(pid, "SIGTERM");
  } catch {
    // It has just ended.
  }
}

/** Undefined for a file that was not written, or not whole. */
function readBack<Content>(path: string): Content | undefined {
  try {
    return deserialize(readFileSync(path));
  } catch {
    return undefined;
  }
}
