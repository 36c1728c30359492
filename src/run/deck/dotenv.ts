import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { orNothing } from "../../core/fallible.ts";
import { fromRepositoryRoot } from "../../core/fs/repository-root.ts";
import { unobserved } from "../../core/process/activity.ts";

/** A later one overrides an earlier one. */
const FILES = [".env", ".env.test", ".env.local", ".env.test.local"];

/** What the dotenv files of a project define, with those of the folders above it in its repository. */
export function dotenvOf(project: string): Record<string, string> {
  return unobserved(() => {
    const paths = fromRepositoryRoot(project).flatMap((folder) => FILES.map((name) => join(folder, name)));
    return Object.assign({}, ...paths.map(read));
  });
}

/** `.env` may be Python's virtual environment, or a password manager's pipe, which would block. */
function read(path: string): object | undefined {
  if (!existsSync(path)) return undefined;
  return orNothing(() => (statSync(path).isFile() ? parseEnv(readFileSync(path, "utf8")) : undefined));
}
