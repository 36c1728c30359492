import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { createAgent } from "../../src/agents/registry.ts";

export function directory(files = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "flowtape-test-")));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}

export const node = (source) => [process.execPath, "-e", source];

/** Opens a conversation with the agent that `entry` configures, in an empty home. */
export async function openAgent(entry, setup = {}) {
  const cwd = setup.cwd ?? directory();
  const abort = new AbortController();
  const agents = { mine: { ...entry, env: { HOME: directory(), ...entry.env } } };
  const conversation = await createAgent("mine", { agents }).open({
    call: { key: "job-a", kind: "job", unit: "a", attempt: 1, params: { n: 1 } },
    cwd,
    projectRoot: cwd,
    outputSchema: { type: "object" },
    signal: abort.signal,
    offline: false,
    ...setup,
  });
  onTestFinished(() => conversation.close());
  return { conversation, cwd, abort, send: (prompt = "go", round = 0) => conversation.send({ prompt, round }) };
}
