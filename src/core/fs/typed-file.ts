import { readFileSync } from "node:fs";
import { causeOf, codeOf, messageOf, UsageError } from "../errors.ts";
import { MAX_DEPTH, nestsTooDeep } from "../json.ts";
import { suggestPath } from "../nearest.ts";
import { clip } from "../text.ts";

/** Decodes a file as people save it: UTF-8 or UTF-16, with or without a byte-order mark. Throws on anything else. */
export function decodeText(bytes: Uint8Array): string {
  const [first, second] = bytes;
  let decoder = UTF8;
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) decoder = strictDecoder("utf-16le");
  else if ((first === 0xfe && second === 0xff) || (first === 0 && second)) decoder = strictDecoder("utf-16be");
  try {
    return decoder.decode(bytes);
  } catch {
    throw new Error("it is neither UTF-8 nor UTF-16 text; save it as UTF-8");
  }
}

const strictDecoder = (encoding: string) => new TextDecoder(encoding, { fatal: true });
const UTF8 = strictDecoder("utf-8");

/** Reads a file that the user named. `what` says what it is for, as in "the config". */
export function readTypedFile(path: string, what: string, shownAs = path): string {
  try {
    return decodeText(readFileSync(path));
  } catch (error) {
    const known: Record<string, string[]> = {
      ENOENT: [`no such file${suggestPath(path)}`, "check the path"],
      EISDIR: ["it is a directory", "name a file"],
    };
    const [cause, remedy] = known[codeOf(error) ?? ""] ?? [causeOf(error)];
    throw new UsageError("unreadable_file", `cannot read ${what} ${clip(shownAs, 500)}: ${cause}`, remedy);
  }
}

/** `JSON.parse` with a nesting limit, and with the line in its error. */
export function parseJson(text: string, maxDepth = MAX_DEPTH): unknown {
  if (nestsTooDeep(text, maxDepth)) throw new Error(`it nests deeper than ${MAX_DEPTH} levels`);
  try {
    return JSON.parse(text);
  } catch (error) {
    const cause = messageOf(error).replace(/ at position (\d+).*/s, (_, position) => {
      return ` at line ${text.slice(0, Number(position)).split("\n").length}`;
    });
    throw new Error(`it is not valid JSON (${cause.replace(/\s+/g, " ")})`);
  }
}
