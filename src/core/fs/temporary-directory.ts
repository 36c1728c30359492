import { lstatSync, mkdirSync, readlinkSync, realpathSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { orNothing } from "../fallible.ts";
import { sha256 } from "../hash.ts";
import { isAbandoned, ownerTag } from "../process/owner-tag.ts";
import { entriesOf } from "./access.ts";
import { pathWithin } from "./paths.ts";
import { removeTree } from "./remove.ts";

const NAME = /^flowtape-[a-z]+-([0-9a-f]{6})-(\d+-[0-9a-f]+)$/;

const swept = new Set<string>();

/**
 * Makes an owner-only directory and returns its real path. The caller removes it; if the caller is killed first, the
 * next process that calls this does. `purpose` is one lower-case word.
 */
export function makeTemporaryDirectory(purpose: string, parent = tmpdir()): string {
  const directory = temporaryPath(purpose, parent);
  mkdirSync(directory, { mode: 0o700 });
  return directory;
}

/** The same, for a caller that makes the directory itself. */
export function temporaryPath(purpose: string, parent = tmpdir()): string {
  const namespace = processNamespace();
  if (!swept.has(parent)) sweep(parent, namespace);
  swept.add(parent);
  return join(realpathSync(parent), `flowtape-${purpose}-${namespace}-${ownerTag()}`);
}

/**
 * `path` relative to the temporary directory; undefined when it lies outside. On macOS that directory is reached through
 * a link, so a path may name it in either way.
 */
export function withinTemporary(path: string): string | undefined {
  const named = tmpdir();
  return pathWithin(named, path) ?? pathWithin(orNothing(() => realpathSync.native(named)) ?? named, path);
}

/** Removes the directories that dead processes left in `parent`. Failures are ignored. */
function sweep(parent: string, ownNamespace: string): void {
  for (const name of entriesOf(parent)) {
    const [, namespace, tag] = NAME.exec(name) ?? [];
    if (namespace !== ownNamespace || tag === undefined || !isAbandoned(tag)) continue;
    const path = join(parent, name);
    orNothing(() => {
      const { uid } = lstatSync(path);
      if (uid === (process.getuid?.() ?? uid)) removeTree(path);
    });
  }
}

/**
 * Identifies this host and PID namespace. Machines and containers that share a temporary directory cannot see each
 * other's processes, so each sweeps only its own directories.
 */
function processNamespace(): string {
  return sha256(`${hostname()} ${orNothing(() => readlinkSync("/proc/self/ns/pid"))}`).slice(0, 6);
}
