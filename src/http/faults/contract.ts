import type { Fault, FaultName } from "../../core/types/fault.ts";

/** What the exchanges of one attempt, test or command must know of their run's faults. */
export interface TrafficFaults {
  /** False while the run has no fault, and its calls are only counted. */
  isActive(): boolean;
  hasStruck(): boolean;
  /** True in a sweep and under `--fault`, and false where only a test's own `fault()` can strike. */
  isPlanned: boolean;
  /** Counts a call as it is made. The returned function takes its place on the tape, where that decides its number. */
  count(): (position: number | undefined) => CallFaults;
  /** By request, the calls that have been struck in any attempt. A further fault may wait for the same call. */
  struckCalls: Map<string, () => CallFaults>;
  /** Present in a sweep, and under `--fault`. */
  effects?: EffectLog;
}

export interface CallFaults {
  due?: Fault;
  /** Is told which faults fit the call, if the run lists them or one is due. */
  fits?(request: string, faults: FaultName[]): void;
  struck(): void;
}

/** What a run did that is not safe to repeat. */
export interface EffectLog {
  /** Requests with the same `idempotencyKey` count once. */
  note(effect: string, idempotencyKey: string | undefined): void;
  /** The MCP tools that their servers have called read-only or idempotent. */
  readonly safeTools: Set<string>;
}
