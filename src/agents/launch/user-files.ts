import { existsSync, lstatSync, statSync } from "node:fs";
import { copyFile, mkdir, realpath, rename, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import stripJsonComments from "strip-json-comments";
import { UsageError } from "../../core/errors.ts";
import { orNothing } from "../../core/fallible.ts";
import { shownPath } from "../../core/fs/paths.ts";
import { readTypedFile } from "../../core/fs/typed-file.ts";
import type { Launch } from "./launch.ts";
import { type Fields, parseFields } from "./loose-json.ts";

/**
 * An agent's own settings file, by default JSON with comments. One that is absent counts as empty. A broken one is an
 * error, since a launch without it could lack the rule that keeps the agent from a secret.
 */
export function readSettings(path: string, parse: (text: string) => Fields | undefined = parseJsonc): Fields {
  if (!existsSync(path) || statSync(path).isDirectory()) return {};
  const text = readTypedFile(path, "the agent's settings", shownPath(path));
  // The parser's own message would quote the file, which may hold a key.
  const settings = text.trim() === "" ? {} : orNothing(() => parse(text));
  if (settings) return settings;
  throw new UsageError(
    "bad_config",
    `the agent's settings in ${shownPath(path)} do not parse, so a launch would lack their restrictions`,
    "correct that file, or move it away",
  );
}

function parseJsonc(json: string): Fields | undefined {
  return parseFields(stripJsonComments(json, { trailingCommas: true }).trim() || "{}");
}

/**
 * Symlinks entries of the user's agent directory into the launch's private one. A copy would not do: refreshing a login
 * token voids the old one, so the user's file must get the new token. If the program replaces the link with a file,
 * that file is copied back when the launch closes.
 */
export async function linkUserFiles(launch: Launch, from: string, to: string, names: readonly string[]): Promise<void> {
  for (const name of names.filter((entry) => existsSync(join(from, entry)))) {
    const original = await realpath(join(from, name));
    const link = join(to, name);
    await mkdir(dirname(link), { recursive: true });
    await symlink(original, link);
    launch.onClose(async () => {
      const left = lstatSync(link, { throwIfNoEntry: false });
      if (!left?.isFile() || left.mtimeMs < lstatSync(original).mtimeMs) return;
      const beside = `${original}.${process.pid}-${left.ino}.tmp`;
      await copyFile(link, beside);
      await rename(beside, original);
    });
  }
}
