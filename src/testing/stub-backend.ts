import { routeName } from "../agents/routes.ts";
import type { RunContext } from "../context/run-context.ts";
import type { Declared, OpenTask, Outcome, TaskBackend, TaskCall, Work } from "../context/task-backend.ts";
import { nextTurn } from "../core/clock.ts";
import { ownEntry } from "../core/json.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import { formatCost, formatDuration, indent, joinLines, plural } from "../core/text.ts";
import { isOk } from "../core/types/task-result.ts";
import { OwnerTraffic } from "../http/traffic.ts";
import { trafficScope } from "../http/traffic-scope.ts";
import type { Policy } from "../replay/choose/policy.ts";
import { type Enclosing, enclosingInFork } from "../replay/execute/enclosing.ts";
import { Execution } from "../replay/execute/execution.ts";
import type { ReplayContext } from "../replay/observe/observer.ts";
import { trafficOptions } from "../replay/record/run-traffic.ts";
import { RecordedAnswers } from "../replay/resume/recorded-answers.ts";
import { exampleOutput } from "./example.ts";

/** A loop that waits for another answer repeats one call, or makes ever new ones of one kind. */
const MOST_EQUAL_CALLS = 1000;
const MOST_CALLS_OF_A_KIND = 50_000;

export interface StubParts {
  run: ReplayContext;
  policy: Pick<Policy, "executes">;
  /** Each launch that is stood in for is described. */
  verbose?: boolean;
}

/** Answers each task with its script if it has one, by running it if it is to be executed, and else with its example. */
export class StubBackend implements TaskBackend {
  readonly alwaysLive = false;
  readonly fingerprints = "optional";
  readonly source = "stub";
  readonly #parts: StubParts;
  readonly enclosing: Enclosing | undefined;
  readonly #counts = new Map<string, number>();

  constructor(parts: StubParts, enclosing?: Enclosing) {
    this.#parts = parts;
    this.enclosing = enclosing;
  }

  forFork(run: ReplayContext): TaskBackend {
    return new StubBackend({ ...this.#parts, run }, this.enclosing && enclosingInFork(this.enclosing, run));
  }

  hold(): () => void {
    return () => {};
  }

  open(call: TaskCall): OpenTask {
    const { policy } = this.#parts;
    const { taskStub } = this.#parts.run;
    this.#endLoop(call);
    this.#announce(call);
    const executes = call.type === "function" && (policy.executes(call.kind, call.type) || this.enclosing);
    const isScripted = taskStub?.scripts(call);
    return {
      source: executes && !isScripted ? "executed" : "stub",
      attempt: (_, work) => (isScripted || executes ? this.#perform(call, work) : this.#example(call, work)),
      // Without a turn of the event loop, a flow of examples alone could not be interrupted.
      close: () => nextTurn().then(() => ({})),
    };
  }

  #announce({ kind, key, declared: { agent } }: TaskCall): void {
    const { run, verbose } = this.#parts;
    if (!agent) return;
    // The router says a kind's routes the first time that it is asked for them.
    run.router.current(kind, agent.routes);
    if (verbose) run.say(describeLaunch(key, agent, run));
  }

  #endLoop({ kind, family, fingerprint }: TaskCall): void {
    const same = `${kind}/${family}/${typeof fingerprint === "string" ? "" : fingerprint.fingerprint}`;
    this.#count(same, family, MOST_EQUAL_CALLS);
    this.#count(kind, kind, MOST_CALLS_OF_A_KIND);
  }

  #count(id: string, name: string, most: number): void {
    const count = (this.#counts.get(id) ?? 0) + 1;
    this.#counts.set(id, count);
    if (count <= most) return;
    this.#parts.run.abort(
      `${name} was called more than ${most} times, in a loop that its answers never end\n  bound the loop, or give an example or a reply that leaves it: ${FLOWTAPE} docs dry-runs`,
    );
  }

  /** Runs a task with no recorded exchanges, so its every request is refused. Routes are chosen as in a live run. */
  #perform(call: TaskCall, work: Work): Promise<Outcome> {
    const parts = { run: this.#parts.run, enclosing: this.enclosing };
    return new Execution(parts, call, { onMiss: "fail", makesTape: true, tapeKey: call.key }).attempt(work, {
      answers: RecordedAnswers.all([]),
      inner: (enclosing) => new StubBackend(this.#parts, enclosing),
    });
  }

  async #example({ key, type }: TaskCall, work: Work): Promise<Outcome> {
    const { run } = this.#parts;
    const traffic = new OwnerTraffic(trafficOptions(run, key, run.remedies.missing));
    const outcome = await trafficScope.with({ traffic }, () =>
      work.supply((schema, context) => exampleOutput(type, schema, context), new StubBackend(this.#parts)),
    );
    for (const miss of (await traffic.close()).misses) run.fail(miss);
    const { stop, reason = "", failedChecks } = outcome.record;
    if (isOk(stop)) return outcome;
    const names = failedChecks?.map((name) => (name === "schema" ? "its schema" : name)).join(", ");
    const cause = names ? `its example was refused by ${names}` : "its example could not be used";
    const next = `give its output one that passes, with .meta({ examples: [...] }): ${FLOWTAPE} docs dry-runs`;
    if (stop !== "cancelled") run.fail(`${key}: ${cause}\n${indent(run.codec.places.restore(reason))}\n  ${next}`, key);
    return { ...outcome, record: { ...outcome.record, retryable: false } };
  }
}

/** What a live run would start for an agent task. Variables are only named, since their values may be secrets. */
function describeLaunch(key: string, agent: NonNullable<Declared["agent"]>, run: RunContext): string {
  const { route, mcpServers, plugin, maxTurns, timeoutMs, retries } = agent;
  const servers = Object.entries(mcpServers).map(([name, server]) => {
    const variables = Object.keys(("command" in server && server.env) || {});
    return variables.length > 0 ? `${name} (with ${variables.join(", ")})` : name;
  });
  const { costLeft } = run.budget;
  const limits = [
    maxTurns !== undefined && plural(maxTurns, "turn"),
    timeoutMs !== undefined && formatDuration(timeoutMs),
    retries && plural(retries, "retry", "retries"),
    costLeft !== undefined && formatCost(costLeft),
  ];
  const variables = Object.keys(ownEntry(run.config.agents, route.agent)?.env ?? {});
  return joinLines(
    `[launch] ${key}: ${routeName(route)}`,
    `  directory: ${run.workspace.root}`,
    plugin && `  plugin: ${plugin}`,
    `  MCP servers: ${servers.join(", ") || "none"}`,
    `  variables, besides this process's: ${variables.join(", ") || "none"}`,
    `  limits: ${limits.filter(Boolean).join(", ") || "none"}`,
  );
}
