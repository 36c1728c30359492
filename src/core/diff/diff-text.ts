/** Differences as a person reads them: in a message, a pull request's comment and the viewer. */
import type { Json } from "../json.ts";
import { adviceOnGuesses } from "../redact/marks.ts";
import { clip, sharedStart } from "../text.ts";
import type { Difference } from "../types/fingerprint.ts";

type Shown = Omit<Difference, "part"> & Partial<Difference>;

/** A side is undefined where it is absent, or where a tape holds only its hash. */
interface Rendered {
  title: string;
  removed?: string;
  added?: string;
}

interface Layout {
  /** How many differences are shown. The rest are counted. */
  most?: number;
  /** What goes before each `-` and `+`. */
  margin?: string;
  /** False shows two strings without their quotes. */
  quotes?: boolean;
  /** Nothing is cut or left out. */
  isWhole?: boolean;
}

const WIDTH = 160;
const MOST_LINES = 6;

export function renderDifference({ part, path, line, before, after, absent }: Shown, quotes = true): Rendered {
  if (line !== undefined) return { title: `${path}, line ${line}`, ...asTexts(before, after) };
  if (absent === "before") return { title: `${path} is new`, added: JSON.stringify(after) };
  if (absent === "after") return { title: `${path} is gone`, removed: JSON.stringify(before) };
  if (!quotes && typeof before === "string" && typeof after === "string")
    return { title: path, ...asTexts(before, after) };
  const areHashes = [before, after].every((side) => side === null || /^[0-9a-f]{64}$/.test(String(side)));
  if (!areHashes) return { title: path, removed: JSON.stringify(before), added: JSON.stringify(after) };
  const name = part === "inputs" ? `input ${path}` : path;
  if (before === null) return { title: `${name} is new` };
  return { title: after === null ? `${name} is gone` : `${name} changed` };
}

function asTexts(before: Json, after: Json): Omit<Rendered, "title"> {
  const [removed, added] = [before?.toString(), after?.toString()];
  // A difference in spacing alone cannot be seen without quotes.
  if (removed?.trim() === added?.trim()) return { removed: JSON.stringify(removed), added: JSON.stringify(added) };
  return { removed, added };
}

/** A few lines for each difference, cut to fit a terminal. */
export function describeDifferences(all: readonly Shown[], layout: Layout = {}): string {
  const found = eachFileOnce(all);
  const { isWhole, most = isWhole ? found.length : 6, margin = "  ", quotes } = layout;
  const lines = found.slice(0, most).flatMap((difference) => {
    const { title, removed, added } = renderDifference(difference, quotes ?? difference.part !== "request");
    const differsAt = sharedStart(removed ?? "", added ?? "");
    const side = (sign: string, text: string | undefined) =>
      isWhole ? (text?.split("\n").map((line) => `${sign} ${line}`) ?? []) : excerpt(sign, text, differsAt);
    return [title, ...side(`${margin}-`, removed), ...side(`${margin}+`, added)];
  });
  if (found.length > most) lines.push(`and ${found.length - most} more`);
  return [...lines, ...adviceOnGuesses(found.map(({ before, after }) => [before, after]))].join("\n");
}

/** One side of a difference. A long line is cut so that the first differing character stays in view. */
function excerpt(sign: string, text: string | undefined, differsAt: number): string[] {
  if (text === undefined) return [];
  const lines = (differsAt > WIDTH - 40 ? `…${text.slice(differsAt - 60)}` : text).split("\n");
  const shown = lines.slice(0, MOST_LINES).map((line) => `${sign} ${clip(line, WIDTH)}`);
  return lines.length > MOST_LINES ? [...shown, `${sign} … ${lines.length - MOST_LINES} more lines`] : shown;
}

/** A file may count in several ways: as a source, an input and code. The first that can show its lines stands for all. */
function eachFileOnce(found: readonly Shown[]): Shown[] {
  const withLines = found.filter(({ line }) => line !== undefined).reverse();
  const shownBy = new Map(withLines.map(({ path, part }) => [path, part]));
  return found.filter(({ path, part }) => !shownBy.has(path) || shownBy.get(path) === part);
}
