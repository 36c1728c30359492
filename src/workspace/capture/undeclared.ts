import { byCodeUnit } from "../../core/fs/paths.ts";
import type { UndeclaredChanges } from "../../tape/format.ts";
import { lookAt, stampOf } from "../file-state.ts";
import type { Workspace } from "../workspace.ts";
import { changesBetween } from "./tree.ts";

/** Finds the changes that no task declared, with one walk of the workspace at a run's start and one at its end. */
export class UndeclaredWatch {
  readonly #workspace: Workspace;
  #expected: Map<string, number> | undefined;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  /** Notes the state of every file, on the first call only. A run that only plays tapes need not call it. */
  begin(): void {
    this.#expected ??= this.#workspace.survey();
  }

  /** Marks the current state of these paths as expected, so that it is not reported. */
  declared(paths: Iterable<string>): void {
    if (!this.#expected) return;
    for (const path of paths) {
      const stats = lookAt(this.#workspace.absolute(path));
      if (stats && !stats.isDirectory()) this.#expected.set(path, stampOf(stats));
      else this.#expected.delete(path);
    }
  }

  /** The undeclared changes since `begin`; undefined if `begin` was never called. */
  finish(): UndeclaredChanges | undefined {
    const expected = this.#expected;
    if (!expected) return undefined;
    const found = changesBetween(expected, this.#workspace.survey());
    found.created = found.created.filter((path) => !this.#workspace.isFetched(path));
    // A declared path may lie in a directory that the walk skips, so check that it is really gone.
    found.deleted = found.deleted.filter((path) => !lookAt(this.#workspace.absolute(path)));
    for (const paths of Object.values(found)) paths.sort(byCodeUnit);
    return found;
  }
}
