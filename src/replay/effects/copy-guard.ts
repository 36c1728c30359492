import { tmpdir } from "node:os";
import { join } from "node:path";
import { FlowtapeError } from "../../core/errors.ts";
import { pathWithin, shownPath } from "../../core/fs/paths.ts";
import type { Guard } from "../../core/process/activity.ts";
import { PNP_COPIES } from "../../workspace/copy/packages.ts";
import { landingOf, lookAt } from "../../workspace/disk.ts";
import type { ReplayContext } from "../observe/observer.ts";

const DEVICE = /^\/(dev|proc\/[^/]+\/fd)\//;

/**
 * For a run that only checks a deck, in a copy under the temporary directory. It refuses each write of this process that
 * would land anywhere else, or in the project itself where that lies there too.
 */
export function copyGuard(
  { projectRoot, observer, fail }: ReplayContext,
  { isRefresh }: { isRefresh: boolean },
): Guard {
  const advice = isRefresh ? "; or, for a task that must write there, set refresh: false" : "";
  const real = (path: string) => landingOf(path, { follows: true });
  const temporary = real(tmpdir());
  const pnpCopies = join(real(projectRoot), PNP_COPIES);
  let project: string | undefined;
  return {
    write(path, kind) {
      if (DEVICE.test(path) || (kind === "directory" && lookAt(`${path}/.`))) return;
      const landing = landingOf(path, { follows: kind !== "entry" });
      if (pathWithin(pnpCopies, landing)) return;
      project ??= real(observer.files.repositoryTop() ?? projectRoot);
      const inProject = pathWithin(project, landing) !== undefined && pathWithin(project, temporary) === undefined;
      const holdsProject = pathWithin(landing, project) !== undefined;
      if (pathWithin(temporary, landing) && !inProject && !holdsProject) return;
      const problem = `a write to ${shownPath(landing)} was refused, since this run is only a check, in a copy of the project\n  write under the task's cwd or the temporary directory${advice}`;
      fail(problem);
      throw new FlowtapeError("outside_copy", problem);
    },
  };
}
