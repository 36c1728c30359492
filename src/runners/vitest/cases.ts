import type { CaseOptions } from "../../cases/load/options.ts";
import { FlowtapeError } from "../../core/errors.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { printable } from "../../core/text.ts";

const OPTIONS = {
  profile: true,
  confirmProviderUsage: true,
  allowStale: true,
  case: true,
  shard: true,
  accept: true,
  maxCost: true,
  maxLaunches: true,
  config: true,
  runsDir: true,
  cwd: true,
} as const;

export type TestCasesOptions = Pick<CaseOptions, keyof typeof OPTIONS>;

/**
 * Declares a Vitest test for each case in these files and directories; by default, for all of the project's. Await it
 * at the top of a test file, or in an async `describe`.
 */
export async function testCases(files: string | readonly string[] = [], options: TestCasesOptions = {}): Promise<void> {
  // Imported here and not at the top, because a Vitest config loads this module too and needs none of these.
  const [{ describe, test }, { Suite }, { noCases }, { caseOptionsSchema }, { checkOptions }, { projectOf }] =
    await Promise.all([
      import("vitest"),
      import("../../cases/run/suite.ts"),
      import("../../cases/run/run-cases.ts"),
      import("../../cases/load/options.ts"),
      import("../../run/plan/options.ts"),
      import("../../run/plan/plan.ts"),
      import("../../index.ts"),
    ]);
  checkOptions(caseOptionsSchema.pick(OPTIONS), options, "testCases");
  const project = projectOf(options);
  const paths = [files].flat();
  const suite = await Suite.open(project, paths, options);
  if (suite.files.length === 0) throw noCases(paths.length > 0 ? paths : [project]);
  for (const file of new Set(suite.cases.map((one) => one.file))) {
    describe(shownPath(file, project), suite.isSerial ? { concurrent: false } : {}, () => {
      for (const subject of suite.cases.filter((one) => one.file === file)) {
        // Vitest's timeout is off, because a case has a time limit of its own.
        test(subject.name, { timeout: 0 }, async ({ annotate, signal, skip }) => {
          const { status, failures, warnings, advice, accepted, skipReason, diagnostics, line } = await suite.run(
            subject,
            signal,
          );
          for (const text of warnings) await annotate(printable(text), "warning");
          for (const text of [...advice, ...accepted]) await annotate(printable(text), "notice");
          if (status === "skipped") skip(skipReason ?? undefined);
          if (status === "pass") return;
          const lines = [...failures, ...(diagnostics === null ? [] : [`diagnostics: ${diagnostics}`])];
          const error = new FlowtapeError("case_failed", printable(lines.join("\n")));
          throw Object.assign(error, { stack: `${error.name}: ${error.message}\n    at ${file}:${line}:1` });
        });
      }
    });
  }
}
