import { isProblem } from "../protocol.ts";
import type { Step } from "../resources/conversation.ts";
import type { TapeView } from "../resources/tape.ts";

/** The place in a tape's conversations that holds the most of a search's words, unless the top of its page does. */
export function placeOf(tape: TapeView, search: string): string | undefined {
  const words = search.toLowerCase().match(/\S+/g) ?? [];
  let best: { place?: string; count: number } = { count: 0 };
  const weigh = (place: string | undefined, ...fields: unknown[]) => {
    const text = JSON.stringify(fields).toLowerCase();
    const count = words.filter((word) => text.includes(JSON.stringify(word).slice(1, -1))).length;
    if (count > best.count) best = { place, count };
  };
  const weighSteps = (within: string, steps: Step[]) => {
    for (const [at, { label, text, result }] of steps.entries()) weigh(`${within}/step-${at + 1}`, label, text, result);
  };
  const visit = ({ key, instructions, params, attempts }: TapeView, within?: string) => {
    weigh(within, key, instructions, params);
    for (const [number, { output, files, transcript, exchanges, tasks }] of attempts.entries()) {
      const attempt = `${within ? `${within}/` : ""}attempt-${number + 1}`;
      weigh(within && attempt, output?.text);
      for (const [at, { path, patch }] of files.entries()) weigh(`${attempt}/file-${at + 1}`, path, patch);
      if (!isProblem(transcript)) weighSteps(attempt, transcript);
      for (const [at, { steps }] of isProblem(exchanges) ? [] : exchanges.entries()) {
        weighSteps(`${attempt}/exchange-${at + 1}`, steps);
      }
      for (const [at, nested] of tasks.entries()) visit(nested, `${attempt}/task-${at + 1}`);
    }
  };
  if (words.length > 0) visit(tape);
  return best.place;
}

/** Selects the longest of a search's words where it first stands inside `element`, and scrolls to it. */
export function showWord(element: Element | null, search: string): void {
  const [word] = (search.toLowerCase().match(/\S+/g) ?? []).sort((a, b) => b.length - a.length);
  if (!element || word === undefined) return;
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  for (let node = texts.nextNode(); node; node = texts.nextNode()) {
    const at = node.parentElement?.closest("summary") ? -1 : (node.textContent ?? "").toLowerCase().indexOf(word);
    if (at < 0) continue;
    const range = new Range();
    range.setStart(node, at);
    range.setEnd(node, Math.min(at + word.length, (node as Text).length));
    getSelection()?.setBaseAndExtent(node, range.startOffset, node, range.endOffset);
    for (let box = node.parentElement; box; box = box.parentElement) {
      const top = box === document.documentElement ? 0 : box.getBoundingClientRect().top;
      box.scrollTop += range.getBoundingClientRect().top - top - box.clientHeight / 2;
    }
    return;
  }
}
