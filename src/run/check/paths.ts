import { existsSync } from "node:fs";
import { dirname, posix, relative } from "node:path";
import type { z } from "zod";
import { escapeGlob, toPosix } from "../../core/fs/paths.ts";
import { suggest } from "../../core/nearest.ts";
import { FIELD, resolveGlobs } from "../../flow/call/templates.ts";
import type { Globs } from "../../flow/declare/options.ts";
import { type Pattern, Patterns } from "../../workspace/patterns.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { Faults } from "./report.ts";
import { type CheckContext, madeUpCall, reportThrow, type Subject } from "./subject.ts";

/**
 * Calls are compared in pairs, so their number is capped. A mistake that makes them overlap shows in the first ones.
 */
const MOST_COMPARED = 500;

/**
 * Checks the `inputs`, `sources` and `changes` of all kinds together, because one kind may write what another reads.
 */
export function checkPaths(subjects: Subject[], { workspace, faults }: CheckContext): void {
  for (const subject of subjects) {
    if (subject.calls.length === 0) checkTemplates(subject);
    checkSources(subject);
  }
  if (workspace) checkInputs(subjects, workspace);
  checkOverlaps(subjects, faults);
}

/** The globs that are the same for every call. */
function fixedGlobs(globs: Globs<unknown> | undefined): string[] {
  return Array.isArray(globs) ? globs.filter((glob) => !glob.match(FIELD)) : [];
}

function hasFile(workspace: Workspace, glob: string): boolean {
  return workspace.list(new Patterns([glob]), { follow: true }).size > 0;
}

/** Checks what can be checked of a kind's globs when the flow has not called it yet. */
function checkTemplates({ definition, problem, project, workspace = project }: Subject): void {
  const { options } = definition;
  const def = (options.params as z.core.$ZodTypes | undefined)?._zod.def;
  const known = def?.type === "object" && !def.catchall ? Object.keys(def.shape) : undefined;
  for (const option of ["inputs", "changes", "sources"] as const) {
    const globs = options[option];
    for (const glob of Array.isArray(globs) ? (globs as string[]) : []) {
      for (const [, name = ""] of glob.matchAll(/\{params\.([\w$-]+)/g)) {
        if (known?.includes(name) === false)
          problem("bad_paths", `"${glob}" in its ${option} names no param${suggest(name, known)}`);
      }
      try {
        resolveGlobs(option, [glob.replace(FIELD, "*")], madeUpCall(definition, workspace.root));
      } catch (error) {
        problem("bad_paths", error);
      }
    }
  }
}

function checkSources(subject: Subject): void {
  const { definition, calls, problem, project } = subject;
  const { options, site } = definition;
  const context = { ...(calls[0]?.context ?? madeUpCall(definition, project.root)), cwd: project.root };
  const beside = escapeGlob(toPosix(relative(project.root, dirname(site.files[0]?.path ?? project.root))));
  try {
    for (const glob of resolveGlobs("sources", calls[0] ? options.sources : fixedGlobs(options.sources), context)) {
      if (!glob.startsWith("!") && !hasFile(project, glob) && !hasFile(project, posix.join(beside, glob)))
        problem("missing_source", `no file matches "${glob}" in its sources`);
    }
  } catch (error) {
    reportThrow(error, subject, context.key);
  }
}

/** The patterns of every path that any call of a kind might write. Undefined if they cannot be known without a call. */
function mayWrite({ definition }: Subject): Pattern[] | undefined {
  const { changes = [] } = definition.options;
  if (typeof changes === "function") return undefined;
  const wide = (glob: string) => glob.replace(/^\{params[^}]*\}$/, "**").replace(FIELD, "*");
  return new Patterns(changes.map((glob) => posix.normalize(wide(glob)).replace(/\/$/, ""))).included;
}

function checkInputs(subjects: Subject[], workspace: Workspace): void {
  const writtenNow = subjects.flatMap(({ calls }) => calls.flatMap(({ changes }) => changes.included));
  const writtenEver = subjects.flatMap((subject) => mayWrite(subject) ?? []);
  const hasUnknownWriter = subjects.some((subject) => !mayWrite(subject));
  for (const { definition, calls, place, faults } of subjects) {
    const isLater = calls.length === 0;
    const fixed = () => {
      const globs = fixedGlobs(definition.options.inputs).filter(Boolean);
      return new Patterns(resolveGlobs("inputs", globs, madeUpCall(definition, workspace.root)));
    };
    const reads = isLater
      ? [{ inputs: fixed(), key: definition.kind }]
      : calls.map(({ inputs, context }) => ({ inputs, key: context.key }));
    for (const { inputs, key } of reads) {
      for (const input of inputs.included) {
        const overlaps = (written: Pattern) => written.canOverlap(input);
        if (hasFile(workspace, input.glob) || writtenNow.some(overlaps)) continue;
        const comesLater = writtenEver.some(overlaps);
        if (isLater && comesLater) continue;
        const cause = input.isLiteral
          ? `its input ${input.base} does not exist`
          : `no file matches its input "${input.glob}"`;
        // A missing input may be intended: a loop may read what a later round writes, and a directory may be empty.
        const mayBeMeant = comesLater || (isLater && hasUnknownWriter) || existsSync(workspace.absolute(input.base));
        faults[mayBeMeant ? "warning" : "problem"]("missing_input", cause, place, key);
      }
    }
  }
}

/** Warns of tasks that were created together and may write the same path. */
function checkOverlaps(subjects: Subject[], faults: Faults): void {
  const calls = subjects.flatMap((subject) =>
    subject.calls.filter(({ changes }) => !changes.isEmpty).slice(0, MOST_COMPARED),
  );
  const warned = new Set<string>();
  for (const [index, call] of calls.entries()) {
    for (const earlier of calls.slice(0, index)) {
      const kinds = `${earlier.context.kind} ${call.context.kind}`;
      if (warned.has(kinds) || !call.changes.canOverlap(earlier.changes)) continue;
      warned.add(kinds);
      const [own, others] = [call, earlier].map(({ changes }) => changes.globs.join(", "));
      const cause = `its changes (${own}) overlap those of ${earlier.context.key} (${others}), so they run one after the other`;
      faults.warning("overlapping_changes", cause, call.place, call.context.key);
    }
  }
}
