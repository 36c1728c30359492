import type { Agent } from "../../agents/agent.ts";
import type { Router } from "../../agents/routes.ts";
import type { TaskBackend } from "../../context/task-backend.ts";
import type { Config } from "../../core/config/config.ts";
import type { Json } from "../../core/json.ts";
import type { RunEvent } from "../../core/types/events.ts";
import type { Codec } from "../../fingerprint/codec.ts";
import type { Attempt } from "../../tape/format.ts";
import { Claims } from "../../workspace/claims.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { TaskStub } from "../attempt/task-stub.ts";
import { Limiter } from "./limiter.ts";

declare module "../../core/scope.ts" {
  interface Scope {
    /** The group that a task called here joins. */
    readonly group?: TaskGroup;
    /** The flow whose body is running. */
    readonly flow?: RunningFlow;
  }
}

/** What a run lends to its tasks. */
export interface Host {
  readonly config: Config;
  readonly workspace: Workspace;
  /** Where the flow's own files are. */
  readonly projectRoot: string;
  /** The project as `sources` and plugins are read from it: the workspace, unless that is a fixture. */
  readonly sources: Workspace;
  readonly codec: Codec;
  readonly router: Router;
  readonly concurrency: number;
  /** Replaces the model of every agent task's first route. */
  readonly model?: string;
  /** Aborts when the run is interrupted, and ends the tasks that are running. */
  readonly interrupted: AbortSignal;
  agentFor(name: string): Agent;
  readonly taskStub?: TaskStub;
  /** Resolves when these services are up. */
  requireServices(names: readonly string[], signal: AbortSignal): Promise<void>;
  /** Told of each route before its first launch. */
  beforeLaunch?(kind: string, routes: { agent: string; model?: string }[]): Promise<void>;
  emit(event: RunEvent): void;
  /** Each message is passed on once. */
  warn(message: string): void;
  /** Where the run directory takes what tasks produce. Values are in their stored form. */
  readonly keep?: {
    log(name: string, row: Json): void;
    save(name: string, value: Json): void;
    transcript(key: string, attempt: number, lines: string): void;
    output(key: string, value: Json | undefined, parent?: string): void;
  };
}

export interface RunningFlow {
  halt(name: string): void;
  /** Told of each task that the flow called, in the order of the calls, and again when it ends. */
  called(definitionFile: string | undefined): (event: Extract<RunEvent, { event: "task" }>) => void;
}

/** The attempt inside which a group's tasks are called. */
export interface Parent {
  key: string;
  signal: AbortSignal;
  notes: Pick<Attempt, "logs" | "saves">;
}

/** The tasks of one flow, or those called inside one attempt: they share keys, a concurrency limit and file claims. */
export class TaskGroup {
  readonly host: Host;
  readonly backend: TaskBackend;
  readonly parent: Parent | undefined;
  #limiter: Limiter | undefined;
  #claims: Claims | undefined;
  #calls: Map<string, number> | undefined;
  #dropping: AbortController | undefined;
  #running = 0;
  #onIdle: (() => void) | undefined;
  #lateCalls = 0;
  #closed = false;

  constructor(host: Host, backend: TaskBackend, parent?: Parent) {
    this.host = host;
    this.backend = backend;
    this.parent = parent;
  }

  get limiter(): Limiter {
    this.#limiter ??= new Limiter(this.host.concurrency);
    return this.#limiter;
  }

  get claims(): Claims {
    this.#claims ??= new Claims();
    return this.#claims;
  }

  /** Aborts when the tasks that have not begun are no longer wanted. */
  get dropped(): AbortSignal {
    this.#dropping ??= new AbortController();
    return this.#dropping.signal;
  }

  /** Which call of its family this is, from 1. */
  count(kind: string, family: string): number {
    this.#calls ??= new Map();
    const id = `${kind}/${family}`;
    const call = (this.#calls.get(id) ?? 0) + 1;
    this.#calls.set(id, call);
    return call;
  }

  taskBegan(): void {
    this.#running++;
  }

  taskEnded(): void {
    if (--this.#running === 0) this.#onIdle?.();
  }

  get running(): number {
    return this.#running;
  }

  get isOpen(): boolean {
    return !this.#closed;
  }

  /** Counts a call that came after the group had closed, and gives how many have. */
  turnAway(): number {
    return ++this.#lateCalls;
  }

  /** Takes no more calls, and waits for the tasks that are under way, so that what they cost is kept. */
  close({ dropWaiting }: { dropWaiting: boolean }): Promise<unknown> | undefined {
    this.#closed = true;
    if (dropWaiting) this.#dropping?.abort();
    if (this.#running === 0) return undefined;
    return new Promise<void>((resolve) => {
      this.#onIdle = resolve;
    });
  }
}
