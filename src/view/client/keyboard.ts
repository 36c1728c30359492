import { switchTheme } from "./theme.ts";

export const SHORTCUTS: [keys: string, action: string][] = [
  ["/", "Search"],
  ["j k", "Next or previous row"],
  ["Enter", "Open the row"],
  ["] [", "Next or previous tape"],
  ["u", "Up one level"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

const find = <Found extends HTMLElement>(selector: string) => document.querySelector<Found>(selector);

export function showShortcuts(): void {
  find<HTMLDialogElement>("dialog")?.showModal();
}

function moveFocus(by: 1 | -1): void {
  const rows = [...document.querySelectorAll<HTMLElement>("main [data-row], main summary")].filter(
    (row) => row.checkVisibility?.() ?? true,
  );
  const at = rows.indexOf(document.activeElement as HTMLElement);
  const row = at < 0 ? rows.find((each) => each.getBoundingClientRect().top >= 0) : rows[at + by];
  row?.focus({ preventScroll: true });
  row?.scrollIntoView({ block: "nearest" });
}

const ACTIONS = new Map<string, () => void>([
  ["/", () => find<HTMLInputElement>("#search")?.select()],
  ["j", () => moveFocus(1)],
  ["k", () => moveFocus(-1)],
  ["]", () => find("a[rel=next]")?.click()],
  ["[", () => find("a[rel=prev]")?.click()],
  ["u", () => find(".crumbs a:last-of-type")?.click()],
  ["t", switchTheme],
  ["?", showShortcuts],
]);

export function onKey(event: KeyboardEvent): void {
  if (event.metaKey || (event.ctrlKey && !event.altKey) || event.isComposing) return;
  if (event.target instanceof HTMLInputElement) {
    if (event.key !== "Escape" && event.key !== "ArrowDown") return;
    event.preventDefault();
    event.target.blur();
    if (event.key === "ArrowDown") moveFocus(1);
    return;
  }
  const action = ACTIONS.get(event.key);
  if (!action || find("dialog[open]")) return;
  event.preventDefault();
  action();
}
