import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { Deck } from "../../src/tape/deck.ts";
import { ANTHROPIC_STREAM } from "../http/support/model-streams.ts";
import { serve, stream } from "../http/support/servers.ts";
import { createProject, REPOSITORY } from "../support/project.ts";

export const EXAMPLE_FLOW = "docs/examples/pipeline/flow.ts";

/** The example pipeline with its deck, committed. The tapes are dated today, so that none has expired. */
export function exampleProject() {
  const project = createProject();
  for (const path of ["docs/examples/pipeline", "tapes/docs"]) {
    cpSync(join(REPOSITORY, path), project.path(path), { recursive: true });
  }
  const deck = new Deck(project.path("tapes/docs"), { durable: false });
  for (const id of deck.ids()) deck.write({ ...deck.read(id), recordedAt: new Date().toISOString() });
  return project.commit();
}

/** Makes the tape revise-alpha stale. */
export function editInstructions(project) {
  return project.edit(EXAMPLE_FLOW, "what it leaves out", "all that it omits");
}

/** Gives a deck's tape other fields, and its last attempt too. `change` gets the deck's blob store. */
export function amendTape(project, id, change, deckName = "tapes/docs") {
  const deck = new Deck(project.path(deckName), { durable: false });
  const tape = deck.read(id);
  const { attempt, ...fields } = change(deck.blobs);
  deck.write({
    ...tape,
    ...fields,
    attempts: [...tape.attempts.slice(0, -1), { ...tape.attempts.at(-1), ...attempt }],
  });
}

export const transcriptOf = (events) => events.map((event) => `${JSON.stringify(event)}\n`).join("");

/** Starts `flowtape view` on a free port. */
export function startViewer(project, ...args) {
  return untilServing(project.startCli(["view", "--port", "0", ...args]));
}

export async function untilServing(started) {
  const { output } = started;
  // A process that is killed outright leaves no count of the lines that it ran.
  onTestFinished(() => started.child.kill("SIGTERM") && started.ended);
  await vi.waitFor(() => expect(output.stdout + output.stderr).toContain("the viewer is at"), { timeout: 60_000 });
  const [, url] = /the viewer is at (\S+)/.exec(output.stdout + output.stderr);
  const get = async (address) => (await fetch(new URL(`api/${address}`, url))).json();
  return { ...started, url, get };
}

const EVENTFUL_FLOW = `
import { agentTask, task } from "flowtape";
import { z } from "zod";

const count = task("count", { run: () => 3 });
const ask = task("ask", {
  params: z.object({ question: z.string() }),
  run: async ({ params, log, save }) => {
    const messages = [{ role: "user", content: params.question }];
    const body = JSON.stringify({ model: "claude-test", stream: true, messages });
    await (await fetch(process.env.MODEL_URL + "/v1/messages", { method: "POST", body })).text();
    log("questions", { asked: params.question });
    save("tally", { total: await count() });
    return "asked";
  },
});
const plan = agentTask("plan", {
  instructions: () => "Plan the release in two steps.",
  output: z.object({ steps: z.array(z.string()) }).meta({ examples: [{ steps: ["a", "b"] }] }),
  validators: { twoSteps: ({ steps }) => (steps.length === 2 ? [] : ["exactly two steps expected"]) },
  retries: 1,
});
export const release = async () => (await Promise.all([ask({ question: "What is one and one?" }), plan()]))[1];
`;

/** Records `tapes/release`: a retry, a failover, a correction, a streamed exchange, `log`, `save` and a nested task. */
export async function recordEventfulRun(project) {
  const model = await serve((_, response) => stream(response, ANTHROPIC_STREAM));
  const agent = project.write({ "release.ts": EVENTFUL_FLOW }).agent(
    ({ attempt, model, round, cost }) => {
      if (attempt === 1) process.exit(1);
      if (model === "busy") process.exit(75);
      cost(0.02);
      return { steps: round === 0 ? ["tag"] : ["tag", "publish"] };
    },
    { defaults: { model: "busy", fallbacks: [{ agent: "scripted", model: "spare" }] } },
  );
  const recorded = await project.cli("run release.ts:release --record", { env: { MODEL_URL: model.url } });
  expect(recorded.code, recorded.stderr).toBe(0);
  return agent;
}

/** A deck of `count` tapes, each a copy of one of the example's under another unit. */
export function writeLargeDeck(project, name, count) {
  const source = new Deck(project.path("tapes/docs"));
  const model = source.read("summarize/summarize-alpha");
  const deck = new Deck(project.path(name), { durable: false });
  const order = Array.from({ length: count }, (_, at) =>
    deck.write({ ...model, unit: `u${at}`, key: `summarize-u${at}` }, at === 0 ? source.blobs : undefined),
  );
  deck.writeManifest({ format: 1, type: "test", complete: true, order });
}
