import { diffWordsWithSpace } from "diff";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import type { Field } from "../../protocol.ts";
import { Some } from "./basics.tsx";
import { Whole } from "./text.tsx";

interface Line {
  sign: " " | "-" | "+" | "@" | "\\";
  text: string;
  before?: number;
  after?: number;
  /** The line that it replaced, or that replaced it. */
  partner?: Line;
}

/** A patch may come without a header, as a value's does; its lines then have no numbers. */
function parse(patch: string): Line[] {
  const lines: Line[] = [];
  let [before, after]: (number | undefined)[] = [];
  let removed: Line[] = [];
  for (const row of patch.replace(/\n$/, "").split("\n")) {
    const header = /^@@ -(\d+)\S* \+(\d+)/.exec(row);
    if (header) [before, after] = [Number(header[1]), Number(header[2])];
    if (header && lines.length === 0) continue;
    const sign = header ? "@" : ((["-", "+", "\\"] as const).find((each) => row.startsWith(each)) ?? " ");
    const line: Line = { sign, text: header ? "⋯" : row.slice(1) };
    if (before !== undefined && " -".includes(sign)) line.before = before++;
    if (after !== undefined && " +".includes(sign)) line.after = after++;
    if (sign === "-") removed.push(line);
    else if (sign === "+") line.partner = removed.shift();
    else if (sign !== "\\") removed = [];
    if (line.partner) line.partner.partner = line;
    lines.push(line);
  }
  return lines;
}

/** Highlights the words that differ from the line's `partner`, unless nearly all do. */
function marked({ sign, text, partner }: Line): ComponentChildren {
  if (!partner) return text;
  const [old, current] = sign === "-" ? [text, partner.text] : [partner.text, text];
  const runs = diffWordsWithSpace(old, current, { maxEditLength: 60 }) ?? [];
  const kept = runs.filter((run) => !run.added && !run.removed).reduce((sum, run) => sum + run.value.trim().length, 0);
  if (kept === 0 || kept < Math.min(old.length, current.length) / 3) return text;
  const pieces: { isChanged: boolean; text: string }[] = [];
  for (const { added, removed, value } of runs.filter((run) => (sign === "-" ? !run.added : !run.removed))) {
    const last = pieces.at(-1);
    // The space between two changed words belongs to one mark.
    if (last?.isChanged && (added || removed || value === " ")) last.text += value;
    else pieces.push({ isChanged: added || removed, text: value });
  }
  return pieces.map(({ isChanged, text }, at) => {
    const words = text.replace(/(?<=\S) $/, "");
    return isChanged ? [<mark key={at}>{words}</mark>, text.slice(words.length)] : text;
  });
}

const CLASSES = { " ": "same", "-": "removed", "+": "added", "@": "aside", "\\": "aside" };

function Row({ line, numbers }: { line?: Line; numbers: ("before" | "after")[] }) {
  if (!line) return <div class="diff-line void" />;
  const tags: Record<string, "del" | "ins"> = { "-": "del", "+": "ins" };
  const Words = tags[line.sign] ?? "span";
  return (
    <div class={`diff-line ${CLASSES[line.sign]}`}>
      {numbers.map((side) => (
        <span key={side} class="number" data-number={line[side]} />
      ))}
      <Words class="words">{marked(line)}</Words>
    </div>
  );
}

const FIRST_LINES = 400;

function Unified({ text }: { text: string }) {
  const lines = useMemo(() => parse(text), [text]);
  const numbers = (["before", "after"] as const).filter((side) => lines.some((line) => line[side] !== undefined));
  return (
    <Some of={lines} first={FIRST_LINES}>
      {(line, at) => <Row key={at} line={line} numbers={numbers} />}
    </Some>
  );
}

function Split({ text }: { text: string }) {
  const lines = useMemo(() => parse(text).filter((line) => line.sign !== "+" || !line.partner), [text]);
  return (
    <Some of={lines} first={FIRST_LINES}>
      {(line, at) => (
        <div key={at} class="pair">
          <Row line={line.sign === "+" ? undefined : line} numbers={["before"]} />
          <Row line={line.sign === "-" ? line.partner : line} numbers={["after"]} />
        </div>
      )}
    </Some>
  );
}

export function Patch({ patch, isSplit = false }: { patch: Field; isSplit?: boolean }) {
  return (
    <div class="diff">
      <Whole field={patch}>{(text) => (isSplit ? <Split text={text} /> : <Unified text={text} />)}</Whole>
    </div>
  );
}
