export { type Config, defineConfig } from "./core/config.ts";
export { FlowtapeError, TaskError, UsageError } from "./core/errors.ts";
export type { RunEvent, TaskReport } from "./core/events.ts";
export type { Difference } from "./core/fingerprint.ts";
export type { Source, Stop, TaskResult, Usage } from "./core/task-result.ts";
export { agentTask, partial, task } from "./flow/declare.ts";
export { halt } from "./flow/halt.ts";
export type { AgentTaskOptions, CallContext, CallOptions, Task, TaskContext, TaskOptions } from "./flow/options.ts";
export type { Mode } from "./flow/run-format.ts";
export { type CheckedKind, type CheckOptions, type CheckProblem, type CheckReport, check } from "./run/check/index.ts";
export { type ExecOptions, type ExecReport, exec } from "./run/exec.ts";
export type { RunOptions } from "./run/options.ts";
export type { RunReport } from "./run/report.ts";
export { runFlow } from "./run/run-flow.ts";
export { type TapeMode, type TapeOptions, withTape } from "./run/with-tape.ts";
export {
  type BaselineOptions,
  type BaselineReport,
  baseline,
  type CaseOptions,
  type CaseReport,
  runCases,
  type SuiteReport,
} from "./suite/index.ts";
export * from "./upkeep/index.ts";
export { exportView, type Viewer, type ViewOptions, view } from "./view/index.ts";
