import { FlowtapeError } from "../core/errors.ts";
import { FLOWTAPE } from "../core/process/shell.ts";

export const FETCH_COMMAND = "git lfs pull";
const RECORD_TAPE = `record it again with ${FLOWTAPE} rerecord`;
/** `flowtape rerecord` reads `deck.json` to know what to run, so it cannot mend that file. */
export const RECORD_DECK = "record the deck again as it was first recorded";

const KEEP_ONE = "keep one side (git checkout --ours or --theirs)";
export const KEEP_BOTH = "edit it to keep the lines of both sides";
export const MERGE_MANIFEST =
  'edit it, and in "order" keep the lines of both sides (git checkout --ours would drop the tapes of the other)';

export function restoreAdvice(otherwise = RECORD_TAPE): string {
  return `restore it from git, or ${otherwise}`;
}

export const RESTORE_ADVICE = restoreAdvice();

/**
 * The error for a file in which git has left something other than its content: an LFS pointer, or conflict markers.
 * Undefined for any other text. `file` names the file in the message.
 */
export function gitDamage(
  text: string,
  code: string,
  file: string,
  otherwise = RECORD_TAPE,
  onConflict = KEEP_ONE,
): FlowtapeError | undefined {
  if (text.startsWith("version https://git-lfs.github.com/spec/")) {
    const error = new FlowtapeError(
      code,
      `${file} is a Git LFS pointer, not its content`,
      `fetch it: ${FETCH_COMMAND}`,
    );
    return Object.assign(error, { isLfsPointer: true });
  }
  if (!/^<{7}( |\r?$)/m.test(text) || !/^>{7}( |\r?$)/m.test(text)) return undefined;
  return new FlowtapeError(code, `${file} holds merge conflict markers`, `${onConflict}, or ${otherwise}`);
}

export function isLfsPointer(error: FlowtapeError): boolean {
  return "isLfsPointer" in error;
}
