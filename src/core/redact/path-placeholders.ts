import { realpathSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { escapeRegExp } from "../text.ts";

const OPENING = "{{flowtape:";
const PLACEHOLDER = /\{\{flowtape:(?::|(\w+)(?::(url|json|uri))?\}\})/g;

type Spelling = "url" | "json" | "uri";
const SPELL: Record<Spelling, (path: string) => string> = {
  url: (path) => pathToFileURL(path).href,
  json: (path) => JSON.stringify(path).slice(1, -1),
  uri: (path) => encodeURIComponent(path),
};

/**
 * Swaps directories that differ between machines, such as the workspace, for placeholders like
 * `{{flowtape:workspace}}`, and back. `restore(hide(text))` is `text`, also when it looks like a placeholder, so hide
 * a text exactly once.
 */
export class PathPlaceholders {
  readonly #paths: Record<string, readonly string[]>;
  readonly #placeholders = new Map<string, string>();
  readonly #pattern: RegExp;

  /**
   * `paths` lists the directories of each placeholder name. All of them are hidden; the first is the one that is
   * restored.
   */
  constructor(paths: Record<string, readonly string[]>) {
    this.#paths = paths;
    for (const [name, aliases] of Object.entries(paths)) {
      for (const path of aliases.flatMap(withRealPath).filter((alias) => alias.length > 3)) {
        this.#add(path, name);
        for (const [spelling, spell] of Object.entries(SPELL)) this.#add(spell(path), `${name}:${spelling}`);
        this.#add(SPELL.json(path).replaceAll("/", "\\/"), `${name}:json`);
      }
    }
    const longestFirst = [...this.#placeholders.keys()].sort((a, b) => b.length - a.length).map(escapeRegExp);
    // A path matches only as a whole: `/app` is not found in `/apple` or in `src/app`.
    const path = `(?<=^|[^\\w.-]|\\\\[nrt]|%[0-9A-F]{2}|\\s-[A-Za-z])(?:${longestFirst.join("|") || "(?!)"})(?![\\w-]|\\.\\w)`;
    this.#pattern = new RegExp(`${escapeRegExp(OPENING)}|${path}`, "g");
  }

  #add(spelled: string, placeholder: string): void {
    if (!this.#placeholders.has(spelled)) this.#placeholders.set(spelled, `${OPENING}${placeholder}}}`);
  }

  /** A copy that hides more directories too, such as an agent's temporary home. */
  with(more: Record<string, string>): PathPlaceholders {
    const added = Object.entries(more).map(([name, path]) => [name, [path]]);
    return new PathPlaceholders({ ...this.#paths, ...Object.fromEntries(added) });
  }

  readonly hide = (text: string): string => {
    let mayHold = text.includes(OPENING);
    for (const spelled of this.#placeholders.keys()) mayHold ||= text.includes(spelled);
    return mayHold ? text.replace(this.#pattern, (found) => this.#placeholders.get(found) ?? `${OPENING}:`) : text;
  };

  readonly restore = (text: string): string => {
    if (!text.includes(OPENING)) return text;
    return text.replace(PLACEHOLDER, (found, name: string | undefined, spelling: Spelling | undefined) => {
      if (name === undefined) return OPENING;
      const path = Object.hasOwn(this.#paths, name) ? this.#paths[name]?.[0] : undefined;
      if (path === undefined) return found;
      return spelling ? SPELL[spelling](path) : path;
    });
  };
}

function withRealPath(path: string): string[] {
  try {
    return [path, realpathSync.native(path)];
  } catch {
    return [path];
  }
}
