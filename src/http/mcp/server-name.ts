import { basename } from "node:path";

/** A name for a stdio server that is the same on every machine: its package, or its script without the directory. */
export function serverNameOf(command: readonly string[]): string {
  const isLauncher = (word: string) =>
    /^(-.*|run|exec|dlx|(node|tsx|npx|npm|pnpm|yarn|bunx?|deno|uvx?|python[\d.]*|docker|env)(\.\w+)?)$/.test(
      basename(word),
    );
  const word = command.find((one) => !isLauncher(one) && !one.includes("=")) ?? command[0] ?? "";
  return basename(word)
    .replace(/(?<=.)@.*$|\.\w+$/, "")
    .toLowerCase()
    .replace(/[^\w.-]/g, "-");
}
