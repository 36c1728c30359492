import type picomatch from "picomatch";
import { escapeGlob } from "../core/fs/paths.ts";
import { onDemand } from "../core/load/on-demand.ts";

const matcher = onDemand<typeof picomatch>("picomatch");

const MAGIC = /(?:^|[^\\])(?:\\\\)*[*?[{(]/;
/** Endings that only files have. Any other name may be a directory's, as `site.v2`, `example.com` and `chart.js` are. */
const FILE_NAME =
  /[^/]\.(md|mdx|txt|log|jsonl?|ya?ml|toml|csv|tsv|xml|html|css|tsx?|jsx|[cm][jt]s|py|sql|pdf|xlsx|docx|png|jpe?g|svg)$/i;

function unescapeGlob(glob: string): string {
  return glob.replace(/\\(.)/g, "$1");
}

/** Whether a glob has no wildcard but brackets and parentheses, and so may be meant as a plain path. */
function mayBePath(glob: string): boolean {
  return !/[*?{]/.test(glob);
}

/** Brackets and parentheses also match themselves, since web frameworks name directories `[id]` and `(shop)`. */
function compile(glob: string): (path: string) => boolean {
  const plain = glob.replace(/\\.|[[\]()]/g, (found) => (found.length > 1 ? found : `\\${found}`));
  const readings = [...new Set([glob, plain, ...(mayBePath(glob) ? [`${plain}/**`] : [])])];
  const matches = matcher()(
    readings.map((reading) => reading.normalize("NFC")),
    { dot: true, nonegate: true },
  );
  return (path) => matches(path.normalize("NFC"));
}

/** One glob, relative to the workspace. One with no wildcard names a file, or a directory and all that is in it. */
export class Pattern {
  readonly glob: string;
  /** The path before the first wildcard; `""` is the workspace. */
  readonly base: string;
  readonly isLiteral: boolean;
  /** How many levels below `base` a match can lie. */
  readonly depth: number;
  readonly #segments: string[];
  /** For `directory/**`: that directory, with its slash. */
  readonly #allBelow: string | undefined;
  #matches: ((path: string) => boolean) | undefined;

  constructor(glob: string) {
    this.glob = glob;
    const all = glob === "" ? [] : glob.split("/");
    const wild = all.findIndex((segment) => MAGIC.test(segment));
    this.isLiteral = wild < 0;
    const fixed = this.isLiteral ? all : all.slice(0, wild);
    this.base = fixed.map(unescapeGlob).join("/");
    this.#allBelow = wild > 0 && all.slice(wild).join() === "**" ? `${this.base}/` : undefined;
    const spansLevels = this.isLiteral || mayBePath(glob) || /[{(][^})]*\//.test(glob);
    this.#segments = spansLevels ? [...fixed, "**"] : all;
    this.depth = spansLevels || glob.includes("**") ? Number.POSITIVE_INFINITY : all.length - wild;
  }

  matches(path: string): boolean {
    if (this.isLiteral) return this.base === "" || path === this.base || path.startsWith(`${this.base}/`);
    // The commonest glob needs no matcher for a path that is spelled as the glob is.
    if (this.#allBelow !== undefined && path.startsWith(this.#allBelow)) return true;
    this.#matches ??= compile(this.glob);
    return this.#matches(path);
  }

  /** Whether some path might match both patterns. In doubt it says true. */
  canOverlap(other: Pattern): boolean {
    // Without this, `notes/a.md` would collide with `**/*.ts`.
    const isFile = (pattern: Pattern) => pattern.isLiteral && FILE_NAME.test(pattern.base);
    if (isFile(this) && !other.isLiteral && !other.base.startsWith(this.base)) return other.matches(this.base);
    if (isFile(other) && !this.isLiteral) return other.canOverlap(this);
    return segmentsOverlap(this.#segments, other.#segments);
  }
}

function segmentsOverlap(a: string[], b: string[]): boolean {
  for (let level = 0; level < Math.max(a.length, b.length); level++) {
    const [left, right] = [a[level], b[level]];
    if (left?.includes("**") || right?.includes("**")) return endsAgree(a.at(-1) ?? "", b.at(-1) ?? "");
    if (left === undefined || right === undefined || !namesOverlap(left, right)) return false;
  }
  return true;
}

function endsAgree(left: string, right: string): boolean {
  return left.includes("**") || right.includes("**") || namesOverlap(left, right);
}

function namesOverlap(left: string, right: string): boolean {
  if (left === right) return true;
  if (!MAGIC.test(left) && !MAGIC.test(right)) return unescapeGlob(left) === unescapeGlob(right);
  if (!MAGIC.test(left)) return compile(right)(unescapeGlob(left));
  if (!MAGIC.test(right)) return namesOverlap(right, left);
  const [startA = "", startB = ""] = [left, right].map((name) => /^[\w.-]*/.exec(name)?.[0]);
  const [endA = "", endB = ""] = [left, right].map((name) => /[\w.-]*$/.exec(name)?.[0]);
  return (startA.startsWith(startB) || startB.startsWith(startA)) && (endA.endsWith(endB) || endB.endsWith(endA));
}

/** A task's `inputs`, `changes` or `sources`. A glob that starts with `!` takes paths out again. */
export class Patterns {
  readonly globs: readonly string[];
  readonly included: Pattern[];
  readonly #excluded: Pattern[];

  constructor(globs: readonly string[]) {
    this.globs = globs;
    this.included = globs.filter((glob) => !glob.startsWith("!")).map((glob) => new Pattern(glob));
    this.#excluded = globs.filter((glob) => glob.startsWith("!")).map((glob) => new Pattern(glob.slice(1)));
  }

  /** Matches these paths, and all below them. */
  static of(paths: readonly string[]): Patterns {
    return new Patterns(paths.map(escapeGlob));
  }

  get isEmpty(): boolean {
    return this.included.length === 0;
  }

  excludes(path: string): boolean {
    return this.#excluded.some((pattern) => pattern.matches(path));
  }

  matches(path: string): boolean {
    return this.included.some((pattern) => pattern.matches(path)) && !this.excludes(path);
  }

  canOverlap(other: Patterns): boolean {
    return this.included.some((own) => other.included.some((pattern) => own.canOverlap(pattern)));
  }
}

/** The `changes` of a task in a fork that declares none: every path that git does not ignore. */
export const UNIGNORED = new Patterns([""]);
