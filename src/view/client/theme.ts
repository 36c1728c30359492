/** The page follows the system's theme until one is chosen. */

const KEY = "flowtape-theme";
const root = document.documentElement;

function withStorage(use: (storage: Storage) => void): void {
  try {
    use(localStorage);
  } catch {
    // A sandboxed frame, in which some CI systems show artifacts, has no storage.
  }
}

export function restoreTheme(): void {
  withStorage((storage) => {
    root.dataset.theme = storage.getItem(KEY) ?? "";
  });
}

export function switchTheme(): void {
  const current = root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  const next = current === "dark" ? "light" : "dark";
  root.dataset.theme = next;
  withStorage((storage) => storage.setItem(KEY, next));
}
