import { realpathSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { orNothing } from "../fallible.ts";
import { ownEntry } from "../json.ts";
import { anyOf, escapeRegExp } from "../text.ts";
import { isCommonPath, isPath, namesBelow } from "./path-evidence.ts";
import { windowsTail } from "./windows-tails.ts";

const OPENING = "{{flowtape:";
const PLACEHOLDER = /\{\{flowtape:(?::|(\w+)(?::(url|json|uri))?\}\})/g;

type Spelling = "url" | "json" | "uri";
const SPELL: Record<Spelling, (path: string) => string> = {
  url: (path) => pathToFileURL(path).href,
  json: (path) => JSON.stringify(path).slice(1, -1),
  uri: (path) => encodeURIComponent(path),
};

/** How much text on each side of a mention is read to judge it. */
const CONTEXT = 200;
const SHORTEST_PATH = 4;
const MOST_DOUBTS = 5;

/** What the copies of one `PathPlaceholders` share. */
interface Shared {
  /** The paths that tasks have declared they will write, by the text of their patterns. */
  declared: Map<string, (path: string) => boolean>;
  doubts: Set<string>;
  /** How the tapes spell each path that `restore` has turned from Windows' form, so that `hide` gives the same again. */
  fromWindows: Map<string, string>;

  onDoubt?: (warning: string) => void;
}

/**
 * Swaps directories that differ between machines, such as the workspace, for placeholders like
 * `{{flowtape:workspace}}`, and back. `restore(hide(text))` is `text`, also when it looks like a placeholder, so hide
 * a text exactly once. A directory with a common name, such as `/app`, is hidden only where the text shows that it is
 * meant.
 */
export class PathPlaceholders {
  readonly #paths: Record<string, readonly string[]> = {};
  readonly #placeholders = new Map<string, string>();
  #pattern = /(?!)/g;
  /** Each directory with a common name, by its spellings. */
  readonly #common = new Map<string, string>();
  #shared: Shared;

  /**
   * `paths` lists the directories of each placeholder name. All of them are hidden; the first is the one that is
   * restored. `onDoubt` is told of the first few mentions that stay as they are because nothing shows what they mean.
   */
  constructor(paths: Record<string, readonly string[]>, onDoubt?: (warning: string) => void) {
    this.#shared = { declared: new Map(), doubts: new Set(), fromWindows: new Map(), onDoubt };
    this.add(paths);
  }

  /** Hides these directories too, from now on. */
  add(paths: Record<string, readonly string[]>): void {
    Object.assign(this.#paths, paths);
    for (const [name, aliases] of Object.entries(paths)) {
      for (const path of aliases.flatMap(withRealPath).filter((alias) => alias.length >= SHORTEST_PATH)) {
        this.#add(path, name);
        for (const [spelling, spell] of Object.entries(SPELL)) this.#add(spell(path), `${name}:${spelling}`);
        this.#add(SPELL.json(path).replaceAll("/", "\\/"), `${name}:json`);
        if (!isCommonPath(path)) continue;
        for (const spelled of [path, SPELL.uri(path), path.replaceAll("/", "\\/")]) this.#common.set(spelled, path);
      }
    }
    // A path matches only as a whole: `/app` is not found in `/apple` or in `src/app`.
    const path = `(?<=^|[^\\w.-]|\\\\[nrt]|%[0-9A-F]{2}|\\s-[A-Za-z])(?:${anyOf(this.#placeholders.keys())})(?![\\w-]|\\.\\w)`;
    this.#pattern = new RegExp(`${escapeRegExp(OPENING)}|${path}`, "g");
  }

  #add(spelled: string, placeholder: string): void {
    if (!this.#placeholders.has(spelled)) this.#placeholders.set(spelled, `${OPENING}${placeholder}}}`);
  }

  get paths(): Record<string, readonly string[]> {
    return this.#paths;
  }

  /** A copy that hides more directories too, such as an agent's temporary home. */
  with(more: Record<string, string>): PathPlaceholders {
    const added = Object.entries(more).map(([name, path]) => [name, [path]]);
    const copy = new PathPlaceholders({ ...this.#paths, ...Object.fromEntries(added) });
    copy.#shared = this.#shared;
    return copy;
  }

  /** Goes up whenever `hide` comes to know another directory or spelling. */
  get version(): number {
    return this.#placeholders.size + this.#shared.fromWindows.size;
  }

  /** False for a text in which there is nothing to hide, also in no part of it. */
  mayHide(text: string): boolean {
    for (const spelled of this.#placeholders.keys()) if (text.includes(spelled)) return true;
    return text.includes(OPENING);
  }

  /** Whether what `hide` makes of a text may depend on the files that exist. */
  get hasCommonPath(): boolean {
    return this.#common.size > 0;
  }

  /** Notes the files that a task is about to write, so that their paths are hidden before they exist. */
  expect(changes: { globs: readonly string[]; matches(path: string): boolean }): void {
    if (this.hasCommonPath) this.#shared.declared.set(changes.globs.join("\n"), (path) => changes.matches(path));
  }

  /** `key` is the name that the text is kept under. */
  readonly hide = (text: string, key?: string): string =>
    this.#replace(text, (found, at) => !this.#common.has(found) || this.#isPath(text, found, at, key));

  /** Hides every mention of a directory, for a text that is known to be a path. */
  readonly hideAll = (text: string): string => this.#replace(text, () => true);

  /**
   * The form in which two hidden texts are compared. It is the same for equal texts, whatever `hide` decided about each.
   */
  readonly comparable = (hidden: string): string => this.hideAll(this.restore(hidden));

  #replace(text: string, isMeant: (found: string, at: number) => boolean): string {
    if (text.length < SHORTEST_PATH || !this.mayHide(text)) return text;
    let hidden = text.replace(this.#pattern, (found, at: number) => {
      const placeholder = this.#placeholders.get(found);
      // Here a backslash is part of a name, and `restore` would take it for a separator.
      const isOtherName = placeholder && windowsTail(text, at + found.length, placeholder.endsWith(":json}}"));
      return !isOtherName && isMeant(found, at) ? (placeholder ?? `${OPENING}:`) : found;
    });
    for (const [here, onTape] of this.#shared.fromWindows) hidden = hidden.replaceAll(here, () => onTape);
    return hidden;
  }

  #isPath(text: string, found: string, at: number, key = ""): boolean {
    const { declared, doubts, onDoubt } = this.#shared;
    const directory = this.#common.get(found) as string;
    const before = text.slice(Math.max(0, at - CONTEXT), at);
    const after = text.slice(at + found.length, at + found.length + CONTEXT * 5);
    const isDeclared = (path: string) => [...declared.values()].some((matches) => matches(path));
    const verdict = isPath({ directory, before, after, key }, isDeclared);
    if (verdict !== undefined || doubts.size >= MOST_DOUBTS) return verdict === true;
    // A long name is left out of the warning, since it may be a secret that is not known yet.
    const [name, ...deeper] = namesBelow(after);
    const shown = directory + (name ? `/${name.length < 16 ? name : "…"}` : "") + (deeper.length > 0 ? "/…" : "");
    if (doubts.has(shown)) return false;
    doubts.add(shown);
    onDoubt?.(
      `cannot tell whether ${shown} is a path in this workspace, so it is recorded as it is, and will not move to another directory\n  if it is one, make it relative, or record in a directory with a less common name than ${directory}`,
    );
    return false;
  }

  readonly restore = (text: string): string => {
    if (!text.includes(OPENING)) return text;
    return this.#withSlashes(text).replace(PLACEHOLDER, (found, name?: string, spelling?: Spelling) => {
      if (name === undefined) return OPENING;
      const path = ownEntry(this.#paths, name)?.[0];
      if (path === undefined) return found;
      return spelling ? SPELL[spelling](path) : path;
    });
  };

  /** Turns the paths on a tape from Windows, such as `{{flowtape:workspace}}\out\a.txt`, into this system's. */
  #withSlashes(text: string): string {
    let turned = text;
    for (const { 0: placeholder, 1: name, 2: spelling, index } of text.matchAll(PLACEHOLDER)) {
      const tail = name && windowsTail(text, index + placeholder.length, spelling === "json");
      if (!tail) continue;
      const here = `${OPENING}${name}}}${tail.replace(/\\+/g, "/")}`;
      this.#shared.fromWindows.set(here, placeholder + tail);
      turned = turned.replace(placeholder + tail, () => here);
    }
    return turned;
  }
}

function withRealPath(path: string): string[] {
  return [path, orNothing(() => realpathSync.native(path)) ?? path];
}
