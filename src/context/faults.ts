import { suggest } from "../core/nearest.ts";
import { FLOWTAPE } from "../core/process/shell.ts";
import { plural } from "../core/text.ts";
import { type Fault, type FaultName, formatStrike, type Strike, TASK_FAULTS } from "../core/types/fault.ts";
import type { CallFaults, EffectLog, TrafficFaults } from "../http/faults/contract.ts";

/** What a run is asked to do about faults, as plain data. */
export interface FaultPlan {
  strikes: Strike[];
  /** Set for the runs of `flowtape faults`. One that has no strike lists where faults could strike. */
  sweep?: {
    /** The one task that really runs. */
    executes?: string;
    /** The tasks that the user has named, and that may run even if they act on the outside. */
    keys: readonly string[];
    mayStartPrograms: boolean;
  };
}

/** A call, or an agent's task as a whole, with the faults that fit it. */
export interface FaultSite {
  key: string;
  kind?: string;
  call?: number;
  request: string;
  faults: readonly FaultName[];
  /** The task that must really run for this to be reached. */
  within?: string;
}

/** What a run of a sweep has shown. */
export interface FaultLog {
  sites: FaultSite[];
  /** The function tasks that have something to strike inside them. `obstacle` says why one must not run. */
  tasks: { key: string; kind: string; obstacle?: string }[];
  /** By what was done, how often. `isKeyed` says that each request had an idempotency key. */
  effects: Record<string, { count: number; isKeyed: boolean }>;
  /** The programs that were not started, for lack of consent. */
  starts: string[];
  /** The deck's files that no task wrote this time. A replay puts those back as they were, which would hide that. */
  unwritten: string[];
  /** The paths that the run was seen to write. */
  written: string[];
}

/** The faults of a run and of the runs inside it: which are still to strike, and what has been seen. */
export class RunFaults {
  readonly sweep: FaultPlan["sweep"];
  readonly log: FaultLog = { sites: [], tasks: [], effects: {}, starts: [], unwritten: [], written: [] };
  #pending: Strike[];
  #hasStruck = false;
  /** By key, how many calls it has made. A task's count includes those of the tasks inside it. */
  readonly #counts = new Map<string, number>();
  readonly #struckCalls: TrafficFaults["struckCalls"] = new Map();
  readonly #misfits = new Map<Strike, string>();
  readonly #effects: EffectLog | undefined;

  constructor(plan: FaultPlan | undefined) {
    this.sweep = plan?.sweep;
    this.#pending = [...(plan?.strikes ?? [])];
    this.#effects = plan && effectLog(this.log);
  }

  get isActive(): boolean {
    return this.#pending.length > 0 || this.#hasStruck || this.sweep !== undefined;
  }

  get hasStruck(): boolean {
    return this.#hasStruck;
  }

  get lists(): boolean {
    return this.sweep !== undefined && this.#pending.length === 0 && !this.#hasStruck;
  }

  get pending(): readonly Strike[] {
    return this.#pending;
  }

  add(strike: Strike): void {
    this.#pending.push(strike);
  }

  /** For the calls that `key` makes. `within` is the outermost task around them, and absent for those in no task. */
  of(key: string, within?: string): TrafficFaults {
    let made = 0;
    return {
      isActive: () => this.isActive,
      hasStruck: () => this.#hasStruck,
      isPlanned: this.#effects !== undefined,
      struckCalls: this.#struckCalls,
      effects: this.#effects,
      count: () => {
        const turn = made++;
        const own = this.#count(key);
        const outer = within === undefined || within === key ? own : this.#count(within);
        return (position = turn) => {
          // A call that comes out of turn keeps the number that it has on the tape, as `flowtape show` lists it.
          const shift = position - turn;
          const numbers = new Map([[within ?? key, outer + shift]]).set(key, own + shift);
          return this.#forCall(numbers, within);
        };
      },
    };
  }

  #count(key: string): number {
    const count = (this.#counts.get(key) ?? 0) + 1;
    this.#counts.set(key, count);
    return count;
  }

  /** `numbers` has the call's number under each key that it counts for, the outermost first. */
  #forCall(numbers: Map<string, number>, within: string | undefined): CallFaults {
    const [key, call] = [...numbers][0] as [string, number];
    const isAimed = ({ key: aim = key, call: wanted }: Strike) =>
      numbers.has(aim) && (wanted === "next" || wanted === numbers.get(aim));
    const strike = this.#pending.find(isAimed);
    const struck = () => this.#spend(strike as Strike);
    if (!strike)
      return {
        struck,
        fits: this.lists ? (request, faults) => this.log.sites.push({ key, call, request, faults, within }) : undefined,
      };
    const fits = (request: string, faults: FaultName[]) =>
      this.#misfits.set(
        strike,
        `it does not fit ${request}\n  ${faults.length > 0 ? `use one of ${faults.join(", ")}` : "no fault does; name another call"}`,
      );
    return { due: strike.fault, fits, struck };
  }

  /** The fault for a task's first attempt, if one is due. */
  forTask(
    { key, kind, type }: { key: string; kind: string; type: string },
    within: string | undefined,
  ): Fault | undefined {
    if (!this.#counts.has(key)) this.#counts.set(key, 0);
    if (this.lists && type === "agent")
      this.log.sites.push({ key, kind, request: "its agent", faults: TASK_FAULTS, within });
    const strike = this.#pending.find((one) => one.key === key && one.call === undefined);
    if (strike) this.#spend(strike);
    return strike?.fault;
  }

  #spend(strike: Strike): void {
    this.#pending = this.#pending.filter((one) => one !== strike);
    this.#hasStruck = true;
  }

  /** One for each fault that has struck nothing. */
  problems(): string[] {
    return this.#pending.map((strike) => {
      const { key, call, fault } = strike;
      const named = key === undefined ? `${fault}${call === "next" ? "" : ` on call ${call}`}` : formatStrike(strike);
      return `the fault ${named} struck nothing: ${this.#misfits.get(strike) ?? this.#whyUnreached(strike)}`;
    });
  }

  #whyUnreached({ key, call }: Strike): string {
    const made = key === undefined ? Math.max(0, ...this.#counts.values()) : this.#counts.get(key);
    if (made === undefined)
      return `nothing with the key "${key}" ran${suggest(key as string, this.#counts.keys())}\n  list the keys: ${FLOWTAPE} show`;
    if (call === undefined) return `${key} is no task\n  name one of its calls: ${key}#1`;
    if (call === "next") return "no call was made after it\n  call fault() before the call that it is for";
    return `${key ?? "the test"} made ${plural(made, "call")}\n  calls count from 1, as ${FLOWTAPE} show lists them`;
  }
}

function effectLog({ effects }: FaultLog): EffectLog {
  const keys = new Set<string>();
  return {
    safeTools: new Set(),
    note(effect, idempotencyKey) {
      const keyed = idempotencyKey && `${effect} ${idempotencyKey}`;
      if (keyed && keys.has(keyed)) return;
      if (keyed) keys.add(keyed);
      const { count = 0, isKeyed = true } = effects[effect] ?? {};
      effects[effect] = { count: count + 1, isKeyed: isKeyed && Boolean(keyed) };
    },
  };
}
