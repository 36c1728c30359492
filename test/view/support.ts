import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { PathPlaceholders } from "../../src/core/redact/path-placeholders.ts";
import { Redactor } from "../../src/core/redact/redactor.ts";
import { storeExchanges } from "../../src/http/exchanges.ts";
import { importTapes } from "../../src/index.ts";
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

export const CORPUS = process.env.FLOWTAPE_CORPUS;

/** Imports each of the public recordings as a deck of its own, and gives the decks' names. */
export async function importCorpus(project) {
  const decks = [];
  for (const folder of ["nock", "polly", "undici", "vcrpy"]) {
    for (const name of readdirSync(join(CORPUS, folder)).filter((name) => name !== "LICENSE")) {
      // One recording, of a connection that failed, holds no exchange.
      if (readFileSync(join(CORPUS, folder, name), "utf8").trim() === "[]") continue;
      const deck = `tapes/${folder}-${name.replace(/\.\w+$/, "")}`;
      await importTapes(join(CORPUS, folder, name), deck, { cwd: project.root });
      decks.push(deck);
    }
  }
  return decks;
}

/** A call to a model, as an exchange. A list of events is sent as a stream. */
export function modelCall(url, request, reply) {
  const isStream = Array.isArray(reply);
  const text = isStream ? reply.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("") : JSON.stringify(reply);
  const headers = (type) => [["content-type", type]];
  return {
    request: { method: "POST", url, headers: headers("application/json"), body: Buffer.from(JSON.stringify(request)) },
    response: {
      status: 200,
      headers: headers(isStream ? "text/event-stream" : "application/json"),
      body: Buffer.from(text),
    },
    ended: "whole",
  };
}

/** Exchanges as an attempt holds them. */
export function stored(exchanges, blobs) {
  return storeExchanges(exchanges, { blobs, redactor: new Redactor(), places: new PathPlaceholders({}) });
}

/** A picture of one pixel. */
export const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** Two turns with Anthropic's API: a picture, two tools called at once, and then `answer`. */
export function toolConversation({ weather = "rain", answer = "Take a coat." } = {}) {
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data: PIXEL } };
  const question = { role: "user", content: [{ type: "text", text: "What do I wear?" }, image] };
  const calls = ["weather", "time"].map((name) => ({ type: "tool_use", id: name, name, input: { city: "Oslo" } }));
  const results = [
    { type: "tool_result", tool_use_id: "time", content: "noon" },
    { type: "tool_result", tool_use_id: "weather", content: weather },
  ];
  const usage = { input_tokens: 5, output_tokens: 7, cache_creation_input_tokens: 1200 };
  const turn = (messages, content) =>
    modelCall(
      "https://api.anthropic.com/v1/messages",
      { model: "claude-test", system: "Be brief.", messages },
      { type: "message", role: "assistant", content, usage },
    );
  return [
    turn([question], calls),
    turn(
      [question, { role: "assistant", content: calls }, { role: "user", content: results }],
      [{ type: "text", text: answer }],
    ),
  ];
}
