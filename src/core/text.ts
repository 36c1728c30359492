/** Wording shared by every report. */

export function plural(count: number, noun: string, many = `${noun}s`): string {
  return `${count} ${count === 1 ? noun : many}`;
}

export function formatBytes(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KB` : `${(bytes / 1024 ** 2).toFixed(1)} MB`;
}

/** A cost that nothing measured prints as a dash. */
export function formatCost(usd: number | null | undefined): string {
  if (usd === null || usd === undefined) return "–";
  const isSmall = usd > 0 && usd < 0.01;
  // A small cost gets enough digits not to read as zero.
  return `$${usd.toFixed(isSmall ? Math.min(Math.max(4, Math.ceil(-Math.log10(usd))), 12) : 2)}`;
}

export function formatDuration(ms: number | null | undefined): string {
  if (ms === null || ms === undefined) return "–";
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function indent(text: string, by = "  "): string {
  return text.replace(/^(?=.)/gm, by);
}

export function clip(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1)}…`;
}

/** How many characters two texts have in common at their start. */
export function sharedStart(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters to be caught
const CONTROL = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g;

/** Spells out control characters, so that text from a tape cannot drive a terminal. Newlines and tabs stay. */
export function printable(text: string): string {
  return text
    .replaceAll("\r\n", "\n")
    .replace(CONTROL, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

export function firstLine(text: string): string {
  return text.split("\n", 1)[0] as string;
}

type Lines = string | false | null | undefined | readonly Lines[];

/** One text of these lines and lists of lines. An absent or empty line is left out. */
export function joinLines(...lines: Lines[]): string {
  return (lines as unknown[]).flat(Infinity).filter(Boolean).join("\n");
}

/** The first `most` names, and how many more there are. */
export function someOf(names: readonly string[], most: number): string {
  const shown = names.slice(0, most).join(", ");
  return names.length > most ? `${shown}, and ${names.length - most} more` : shown;
}

/** How often each of `labels` is among `words`, as in "2 passed, 1 failed". One that is not is left out. */
export function tally(labels: readonly string[], words: readonly unknown[]): string {
  const counts = labels.map((label) => ({ label, count: words.filter((word) => word === label).length }));
  return counts.flatMap(({ label, count }) => (count > 0 ? `${count} ${label}` : [])).join(", ");
}

/** The source of a regular expression that matches any of these texts, the longest where several fit. */
export function anyOf(texts: Iterable<string>): string {
  const longestFirst = [...texts].sort((a, b) => b.length - a.length);
  return longestFirst.map(escapeRegExp).join("|") || "(?!)";
}
