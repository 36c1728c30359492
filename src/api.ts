export {
  type BaselineOptions,
  type BaselineReport,
  baseline,
  type CaseOptions,
  type CaseReport,
  runCases,
  type SuiteReport,
} from "./cases/index.ts";
export { type Config, defineConfig } from "./core/config/config.ts";
export { FlowtapeError, MergeConflict, TaskError, UsageError } from "./core/errors.ts";
export type { RunEvent, TaskReport } from "./core/types/events.ts";
export type { Difference } from "./core/types/fingerprint.ts";
export type { Source, Stop, TaskResult, Usage } from "./core/types/task-result.ts";
export { agentTask, partial, task } from "./flow/declare/declare.ts";
export { halt } from "./flow/declare/halt.ts";
export type {
  AgentTaskOptions,
  CallContext,
  CallOptions,
  Task,
  TaskContext,
  TaskOptions,
} from "./flow/declare/options.ts";
export type { Mode } from "./flow/journal/run-format.ts";
export { type CheckedKind, type CheckOptions, type CheckProblem, type CheckReport, check } from "./run/check/index.ts";
export { type Fork, type ForkCommit, fork } from "./run/fork/fork.ts";
export { type ExecOptions, type ExecReport, exec } from "./run/owners/command/index.ts";
export { runFlow } from "./run/owners/flow/run-flow.ts";
export type { TapeMode } from "./run/owners/test/mode.ts";
export { type TapeOptions, withTape } from "./run/owners/test/with-tape.ts";
export type { RunOptions } from "./run/plan/options.ts";
export type { RunReport } from "./run/report.ts";
export * from "./upkeep/index.ts";
export { exportView, type Viewer, type ViewOptions, view } from "./view/index.ts";
