/** The lines of a diff in a message, with the line above them, which says what differs. */
const DIFF = /^ +[^-+\s].*\n(?: +[-+](?: .*)?(?:\n|$))+/gm;

/** Gives a function through which messages pass. A diff that an earlier message has shown is cut to its heading. */
export function diffsOnce(): (message: string) => string {
  const shown = new Set<string>();
  return (message) =>
    message.replace(DIFF, (diff) => {
      const isRepeat = shown.has(diff.trimEnd());
      shown.add(diff.trimEnd());
      return isRepeat ? `${diff.split("\n")[0]}, as above${diff.endsWith("\n") ? "\n" : ""}` : diff;
    });
}
