export const FETCH_COMMAND = "git lfs pull";
export const RESTORE_ADVICE = "restore it from git, or record it again with flowtape rerecord";

/** Recognises what git leaves in place of a file's content. The result continues a sentence about the file. */
export function gitDamage(text: string): string | undefined {
  if (text.startsWith("version https://git-lfs.github.com/spec/")) {
    return `is a Git LFS pointer, not its content\n  fetch it: ${FETCH_COMMAND}`;
  }
  if (/^<{7}( |\r?$)/m.test(text) && /^>{7}( |\r?$)/m.test(text)) {
    return "holds merge conflict markers\n  keep one side (git checkout --ours or --theirs), or record it again with flowtape rerecord";
  }
  return undefined;
}
