/** Tells a path under a directory such as `/app` from the routes, imports and container paths that are spelled alike. */
import { existsSync } from "node:fs";
import { join } from "node:path";

const COMMON_NAME =
  /^(usr|src|var|www|html|opt|srv|home|node|apps?|api|code|data|web|site|static|public|task|workspace)$/;
const IN_COMMON_PARENT = /^\/(app|api|usr\/src(\/app)?)\/[^/]+$/;

/**
 * Whether other things than this machine's directory may go by its name. That is so of `/app`, `/app/backend` and
 * `/var/www/html`, and not of `/home/me/project`.
 */
export function isCommonPath(path: string): boolean {
  const [root, ...names] = path.split("/");
  if (root !== "") return false;
  return names.length === 1 || names.every((name) => COMMON_NAME.test(name)) || IN_COMMON_PARENT.test(path);
}

/** A mention of a directory in a text. */
export interface Mention {
  directory: string;
  before: string;
  after: string;
  /** The name that the whole text is kept under. */
  key: string;
}

const OTHER_KEY = /^(url|uri|href|route|location|link|endpoint|pathname)$/i;
/** What precedes a path of another kind: an alias or a variable, an HTTP method, a link, or a Dockerfile's instruction. */
const OTHER_LEAD =
  /[@~#$}]$|\*\*$|\b(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\W{1,4}$|\b(href|src|action|to)=\W{0,3}$|\b(url|route|location)\W{1,6}$|(\bfetch|\.(get|post|put|patch|delete|use|route))\(\W{0,2}$|(\b|\\n)(WORKDIR|COPY|ADD|RUN|CMD|ENTRYPOINT|ENV|VOLUME) ((?!\\n).)*$/;

const PATH_KEY = /^(cwd|workdir|workspace|root|dir|directory|folder|file|file_?(path|name)|(absolute|dir)_?path)$/i;
/** What precedes a path in an agent's prompt, in its tools' arguments, and in Node's errors. */
const PATH_LEAD =
  /(\bcwd|working directory|workspace (root|folder|director(y|ies))|project (root|directory)|file_?path|"workdir\\?")( is)?\W{1,8}$|, (open|l?stat|scandir|mkdir|unlink|access) '$/i;

const NAMES_BELOW = /^(?:(?:\\?\/|%2F)[\p{L}\p{N}_.@+~-]+)*/u;

/**
 * Whether a mention is a path under its directory; undefined if nothing tells. `isDeclared` says whether a task has
 * declared that it will write a relative path.
 */
export function isPath(mention: Mention, isDeclared: (path: string) => boolean): boolean | undefined {
  const { directory, before, after, key } = mention;
  if (OTHER_KEY.test(key) || OTHER_LEAD.test(before)) return false;
  if ((before === "" && PATH_KEY.test(key)) || PATH_LEAD.test(before)) return true;
  const names = namesBelow(after);
  if (names.length === 0) return undefined;
  if (existsSync(join(directory, ...names))) return true;
  // A file that is not there yet is told from a route by its extension.
  const isNewFile =
    /\.\w+$/.test(names.at(-1) as string) &&
    (isDeclared(names.join("/")) || (names.length > 1 && existsSync(join(directory, names[0] as string))));
  return isNewFile || undefined;
}

/** The names that follow a directory in a text, without a sentence's full stop. */
export function namesBelow(after: string): string[] {
  const below = (NAMES_BELOW.exec(after)?.[0] ?? "").replace(/\.+$/, "");
  return below.split(/\\?\/|%2F/).filter(Boolean);
}
