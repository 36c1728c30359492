import { readdirSync, readFileSync } from "node:fs";
import type { Command } from "commander";
import { UsageError } from "../../src/core/errors.ts";
import { packageFile } from "../../src/core/load/own-files.ts";
import { suggest } from "../../src/core/nearest.ts";
import { FLOWTAPE } from "../../src/core/process/shell.ts";
import { print, printJson, wantsJson } from "../print/output.ts";

const PAGES = packageFile("docs/");

export function define(command: Command): void {
  command.argument("[topic]", "such as flows, replay or dry-runs").action(docs);
}

function page(topic: string): { topic: string; title: string; text: string } {
  const text = readFileSync(`${PAGES}${topic}.md`, "utf8");
  return { topic, title: /^# (.+?)\r?$/m.exec(text)?.[1] ?? topic, text };
}

async function docs(given: string | undefined): Promise<void> {
  const topics = readdirSync(PAGES)
    .flatMap((name) => (name.endsWith(".md") ? name.slice(0, -3) : []))
    .sort();
  if (given === undefined) {
    const pages = topics.map(page).map(({ topic, title }) => ({ topic, title }));
    if (wantsJson()) return printJson({ ok: true, topics: pages });
    const widest = Math.max(...topics.map((topic) => topic.length));
    const lines = pages.map(({ topic, title }) => `${topic.padEnd(widest)}  ${title}`);
    return print([...lines, "", `print one: ${FLOWTAPE} docs TOPIC`].join("\n"));
  }
  // A topic may be given as a link such as `http.md#streams`, since that is how pages name each other.
  const asked = given.toLowerCase().replace(/^docs\/|\.md(#.*)?$/g, "");
  const topic = /^(vitest|jest|mocha|pytest)$/.test(asked) ? "test-runners" : asked;
  if (!topics.includes(topic))
    throw new UsageError(
      "no_such_topic",
      `no topic "${given}"${suggest(topic, topics)}`,
      `list them: ${FLOWTAPE} docs`,
    );
  return wantsJson() ? printJson({ ok: true, ...page(topic) }) : print(page(topic).text.trimEnd());
}
