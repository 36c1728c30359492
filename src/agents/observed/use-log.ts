import { existsSync } from "node:fs";
import { join } from "node:path";
import { byCodeUnit, escapeGlob } from "../../core/fs/paths.ts";
import { clip } from "../../core/text.ts";
import { type Query, repeatable, type Search } from "./search.ts";
import { absolutePath, isFile, isFolder, reportedPath, splitGlob } from "./workspace-paths.ts";

/** What an agent used during one attempt. Paths are relative to the workspace, or absolute where they lie outside it. */
export interface AgentUse {
  /** Files whose earlier content, or whose absence, mattered. */
  read: string[];
  /** Globs for the folders that it listed and the patterns that it expanded. */
  listed: string[];
  searched: Search[];
  /** Files that it replaced whole, or removed, without reading them. */
  overwritten: string[];
  /** Whether it ran something whose reads or writes are not known. */
  opaque: boolean;
  blindSpots: string[];
}

/** Collects an agent's uses of files in the order in which they happened. Its methods take absolute paths. */
export class UseLog {
  readonly cwd: string;
  readonly #read = new Set<string>();
  readonly #written = new Set<string>();
  readonly #listed = new Set<string>();
  readonly #searched = new Map<string, Search>();
  readonly #blindSpots = new Set<string>();
  /** Files that a command read with success, each with that command. */
  readonly #found = new Map<string, string>();
  #opaque = false;

  constructor(cwd: string) {
    this.cwd = cwd;
  }

  read(path: string): void {
    if (!this.#written.has(path) && !isDevice(path)) this.#read.add(path);
  }

  /** A read that is known to have found its file. If no file is there, the command ran in some other folder. */
  found(path: string, command: string): void {
    this.read(path);
    this.#found.set(path, command);
  }

  overwrite(path: string): void {
    if (!isDevice(path)) this.#written.add(path);
  }

  /** `pattern` is a glob, as a program in `directory` would read it. */
  list(directory: string, pattern: string): void {
    const { folder, glob } = splitGlob(directory, pattern);
    const base = escapeGlob(reportedPath(this.cwd, folder));
    this.#listed.add([base, glob].filter(Boolean).join("/").replace(/^\/\//, "/") || "*");
  }

  /** Lists `path` by `glob` if it is a folder, and otherwise reads it. */
  look(path: string, glob = "*"): void {
    if (isFolder(path)) this.list(path, glob);
    else this.read(path);
  }

  /** Notes the files of a patch in the format of `apply_patch`. `write` takes those that it replaces whole. */
  patch(patch: string, directory: string, write: (path: string) => void): void {
    for (const [, verb, name = ""] of patch.matchAll(/^\*\*\* (Add File|Update File|Delete File|Move to): (.+)$/gm)) {
      const path = absolutePath(directory, name.trim());
      if (verb === "Update File") this.read(path);
      else write(path);
    }
  }

  /** The files that `result` names count as read, and the others by the lines that the search finds in them. */
  search(directory: string, targets: readonly string[], query: Query, result: string): void {
    const folders = targets.filter((path) => !isFile(path));
    for (const path of targets) if (!folders.includes(path)) this.read(path);
    for (const folder of folders) {
      const search = { folder: reportedPath(this.cwd, folder), ...repeatable(query) };
      this.#searched.set(JSON.stringify(search), search);
    }
    if (folders.length === 0) return;
    const named = result.split("\n").map((line) => /^(?:File: )?((?:[A-Z]:)?[^:]{1,500})/.exec(line.trim())?.[1] ?? "");
    for (const name of new Set(named)) {
      const places = [absolutePath(directory, name), ...folders.map((folder) => join(folder, name))];
      for (const path of places.filter(isFile)) this.read(path);
    }
  }

  /** Notes something that the agent learnt from, and that cannot be checked later. */
  blind(phrase: string): void {
    this.#blindSpots.add(phrase);
  }

  /** Notes something that may have read or written any file. */
  unknown(phrase: string): void {
    this.#opaque = true;
    this.blind(phrase);
  }

  summary(): AgentUse {
    for (const [path, command] of this.#found) {
      if (!this.#opaque && !this.#written.has(path) && !existsSync(path)) this.unknown(ran(command));
    }
    const reported = (paths: Iterable<string>) => new Set([...paths].map((path) => reportedPath(this.cwd, path)));
    const read = reported(this.#read);
    return {
      read: [...read].filter(Boolean).sort(byCodeUnit),
      listed: [...this.#listed].sort(byCodeUnit),
      searched: [...this.#searched].sort(([a], [b]) => byCodeUnit(a, b)).map(([, search]) => search),
      overwritten: [...reported(this.#written)].filter((path) => path && !read.has(path)).sort(byCodeUnit),
      opaque: this.#opaque,
      blindSpots: [...this.#blindSpots],
    };
  }
}

/**
 * The blind spot for a command. A long one loses whole words only: half of a secret would escape the redactor, and half
 * of a path its placeholder.
 */
export function ran(command: string): string {
  const line = command.trim().split("\n")[0] ?? "";
  const shown = clip(line, 80);
  return `ran \`${shown === line ? line : shown.replace(/\S*$/, "…")}\``;
}

function isDevice(path: string): boolean {
  return /^\/dev\/(null|zero|tty|u?random|std(in|out|err)|fd\/\d+)$/.test(path);
}
