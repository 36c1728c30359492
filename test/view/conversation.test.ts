import { describe, expect, test } from "vitest";
import { describeExchange, readExchanges } from "../../src/http/exchanges.ts";
import { MemoryBlobs } from "../../src/tape/blobs.ts";
import { Deck } from "../../src/tape/deck.ts";
import { address } from "../../src/view/protocol.ts";
import { exchangeViews } from "../../src/view/resources/conversation.ts";
import { Site } from "../../src/view/site.ts";
import { createProject } from "../support/project.ts";
import {
  amendTape,
  CORPUS,
  exampleProject,
  importCorpus,
  modelCall,
  PIXEL,
  stored,
  toolConversation,
  transcriptOf,
} from "./support.ts";

const ask = async (site, at) => JSON.parse((await site.answer(at)).json);

function viewsOf(...exchanges) {
  const blobs = new MemoryBlobs();
  return exchangeViews(readExchanges(stored(exchanges, blobs), blobs));
}

/** Each turn's steps, one line each. */
function outline(...exchanges) {
  const line = ({ type, label, gist, result, images, repeats, isData }) =>
    [type, label, !isData && gist, result !== undefined && `→ ${result.trim()}`, images && "[image]", repeats?.length]
      .filter(Boolean)
      .join(" ");
  return viewsOf(...exchanges).map(({ steps }) => steps.map(line));
}

test("a turn shows what is new, with parallel results beside their calls and the history folded", () => {
  expect(outline(...toolConversation())).toEqual([
    [
      "system settings",
      "system Be brief.",
      "prompt What do I wear?",
      "prompt [image]",
      "tool weather Oslo → rain",
      "tool time Oslo → noon",
    ],
    ["history 6", "message Take a coat."],
  ]);
  expect(viewsOf(...toolConversation())[0].steps[3].images).toEqual([`data:image/png;base64,${PIXEL}`]);
});

test("a result that a later request rewrites is shown again", () => {
  const turns = outline(...toolConversation(), toolConversation({ weather: "(cleared)" })[1]);
  expect(turns[0]).toContain("tool weather Oslo → rain");
  expect(turns[2]).toEqual(["history 6", "tool weather result → (cleared)", "message Take a coat."]);
});

test("a question that is asked twice shows twice, each time with its own calls and results", () => {
  const turns = outline(...toolConversation(), ...toolConversation({ weather: "sun" }));
  expect(turns[2]).toEqual([
    "history 2",
    "prompt What do I wear?",
    "prompt [image]",
    "tool weather Oslo → sun",
    "tool time Oslo → noon",
  ]);
});

test("the provider's own tools keep their place in a streamed reply", () => {
  const start = (index, content_block) => ({ type: "content_block_start", index, content_block });
  const delta = (index, delta) => ({ type: "content_block_delta", index, delta });
  const events = [
    start(0, { type: "text", text: "" }),
    delta(0, { type: "text_delta", text: "I will look." }),
    start(1, { type: "server_tool_use", id: "s", name: "web_search", input: {} }),
    ...['{"query":', '"tides"}'].map((partial_json) => delta(1, { type: "input_json_delta", partial_json })),
    start(2, { type: "web_search_tool_result", tool_use_id: "s", content: [{ type: "hit", title: "Tides" }] }),
    start(3, { type: "text", text: "High at six." }),
  ];
  expect(outline(modelCall("https://api.anthropic.com/v1/messages", { messages: [] }, events))).toEqual([
    ["message I will look.", "tool web_search tides → hit:\n  title: Tides", "message High at six."],
  ]);
});

const converse = (content) => ({ output: { message: { role: "assistant", content } }, stopReason: "end_turn" });
const CONVERSE_URL = "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse";

test.each([
  {
    api: "Responses",
    url: "https://api.openai.com/v1/responses",
    request: (input) => ({ instructions: "Be brief.", input }),
    question: {
      role: "user",
      content: [
        { type: "input_text", text: "Weather?" },
        { type: "input_image", image_url: `data:image/png;base64,${PIXEL}` },
      ],
    },
    call: { type: "function_call", call_id: "a", name: "weather", arguments: '{"city":"Oslo"}' },
    result: { type: "function_call_output", call_id: "a", output: "rain" },
    answer: { type: "message", role: "assistant", content: [{ type: "output_text", text: "Wet." }] },
    reply: (item) => ({ object: "response", output: [item] }),
  },
  {
    api: "Gemini",
    url: "https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent",
    request: (contents) => ({ systemInstruction: { role: "user", parts: [{ text: "Be brief." }] }, contents }),
    question: { role: "user", parts: [{ text: "Weather?" }, { inlineData: { mimeType: "image/png", data: PIXEL } }] },
    call: { role: "model", parts: [{ functionCall: { name: "weather", args: { city: "Oslo" } } }] },
    result: { role: "user", parts: [{ functionResponse: { name: "weather", response: { output: "rain" } } }] },
    answer: { role: "model", parts: [{ text: "We" }, { text: "t." }] },
    reply: (content) => [{ candidates: [{ content }] }],
  },
  {
    api: "Converse",
    url: CONVERSE_URL,
    request: (messages) => ({ system: [{ text: "Be brief." }], messages }),
    question: { role: "user", content: [{ text: "Weather?" }, { image: { format: "png", source: { bytes: PIXEL } } }] },
    call: { role: "assistant", content: [{ toolUse: { toolUseId: "a", name: "weather", input: { city: "Oslo" } } }] },
    result: { role: "user", content: [{ toolResult: { toolUseId: "a", content: [{ text: "rain" }] } }] },
    answer: { content: [{ text: "Wet." }] },
    reply: ({ content }) => converse(content),
  },
])("a conversation through $api reads the same", ({ url, request, question, call, result, answer, reply }) => {
  const turns = [
    modelCall(url, request([question]), reply(call)),
    modelCall(url, request([question, call, result]), reply(answer)),
  ];
  expect(outline(...turns)).toEqual([
    ["system Be brief.", "prompt Weather?", "prompt [image]", "tool weather Oslo → rain"],
    ["history 4", "message Wet."],
  ]);
});

test("the description that show prints has the text and the calls of a Converse reply", () => {
  const content = [{ text: "Wet." }, { toolUse: { toolUseId: "a", name: "weather", input: {} } }];
  expect(describeExchange(modelCall(CONVERSE_URL, {}, converse(content))).messages).toEqual([
    { text: "Wet.", toolCalls: [{ id: "a", name: "weather", input: {} }], stop: "end_turn" },
  ]);
});

test("a streamed Converse reply is put together", () => {
  const events = [
    ...["We", "t."].map((text) => ({ contentBlockIndex: 0, delta: { text } })),
    { contentBlockIndex: 1, start: { toolUse: { toolUseId: "a", name: "weather" } } },
    ...['{"city":', '"Oslo"}'].map((input) => ({ contentBlockIndex: 1, delta: { toolUse: { input } } })),
    { stopReason: "tool_use" },
  ];
  const call = modelCall(`${CONVERSE_URL}-stream`, {}, events);
  expect([outline(call), viewsOf(call)[0].stop]).toEqual([[["message Wet.", "tool weather Oslo"]], "tool_use"]);
});

test("an MCP call shows its tool, arguments and result, and what the server said meanwhile", () => {
  const request = {
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: "lookup", arguments: { word: "tide" } },
  };
  const reply = [
    { jsonrpc: "2.0", method: "notifications/progress", params: { progress: 1 } },
    { jsonrpc: "2.0", id: 1, result: { content: [{ type: "text", text: "no such word" }], isError: true } },
  ];
  expect(viewsOf(modelCall("https://words.example/mcp", request, reply))).toMatchObject([
    {
      protocol: "mcp",
      summary: "lookup tide",
      steps: [{ label: "lookup", result: "no such word", failed: true }, { label: "notifications/progress" }],
    },
  ]);
});

test("a WebSocket's messages show in order, with a run of deltas as one", () => {
  const { request, response, ended } = modelCall("wss://voice.example/live", { type: "say", text: "Hello" }, {});
  const lines = [
    ...["Good ", "day"].map((delta) => ({ type: "speech", delta })),
    { $text: "bye" },
    { $close: { code: 1000 } },
  ];
  const body = Buffer.from(lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
  const [view] = viewsOf({
    request: { ...request, method: "SEND" },
    response: { ...response, headers: [], body },
    ended,
  });
  expect(view).toMatchObject({
    protocol: "websocket",
    steps: [
      { type: "prompt", label: "say" },
      { gist: "type: speech, delta: Good day" },
      { text: "bye" },
      { label: "close" },
    ],
  });
});

test("search has the last word of a long output, transcript and request", async () => {
  const project = exampleProject();
  const long = (word) => `${Array.from({ length: 9000 }, (_, at) => `w${at % 4000}`).join(" ")} ${word}`;
  amendTape(project, "revise/revise-alpha", (blobs) => ({
    attempt: {
      output: long("aardvark"),
      transcript: blobs.put(transcriptOf([{ type: "tool_result", text: long("bandicoot") }])),
      exchanges: stored(toolConversation({ weather: long("capybara") }), blobs),
    },
  }));
  const tapes = await ask(new Site({ cwd: project.root }), "words?deck=tapes/docs");
  expect(tapes.find(({ key }) => key === "revise-alpha").words).toMatch(/aardvark.*bandicoot.*capybara/);
});

describe.skipIf(!CORPUS)("the public recordings", () => {
  /** Fields that hold a name for the protocol, a signature or a figure, and nothing that anyone said. */
  const UNSAID =
    /^(type|role|id|\w+_id|signature|data|status|phase|\w+_reason|logprobs|caller|server_name|extra_content|thought_signature)$/;

  function textsIn(value, key = "") {
    if (UNSAID.test(key) || value === null || value === undefined) return [];
    if (typeof value === "object") return Object.entries(value).flatMap(([name, field]) => textsIn(field, name));
    if (key === "arguments" && value.startsWith("{")) return textsIn(JSON.parse(value));
    return typeof value === "string" && value.trim() ? [value] : [];
  }

  /** What a stream says, read without the viewer's code: its deltas, joined by block or by choice. */
  function streamedTexts(stream) {
    const blocks = new Map();
    const add = (key, text) => typeof text === "string" && blocks.set(key, (blocks.get(key) ?? "") + text);
    for (const [, data] of stream.matchAll(/^data: (\{.*)$/gm)) {
      const { index, delta, content_block, choices, output_index } = JSON.parse(data);
      for (const [at, text] of textsIn(content_block ?? null).entries()) add(`start ${index} ${at}`, text);
      add(`text ${index ?? output_index}`, delta?.text ?? delta?.thinking ?? delta);
      add(`arguments ${index}`, delta?.partial_json);
      for (const choice of choices ?? []) {
        add(`text ${choice.index}`, choice.text ?? choice.delta?.content);
        for (const call of choice.delta?.tool_calls ?? []) add(`arguments ${call.index}`, call.function.arguments);
        add("arguments", choice.delta?.function_call?.arguments);
      }
    }
    return [...blocks].flatMap(([key, text]) => textsIn(text, key.split(" ")[0]));
  }

  function textsOf({ request, response }) {
    const [sent, got] = [request, response].map(({ body }) => Buffer.from(body).toString());
    const { system, instructions, messages, input, prompt } = sent.startsWith("{") ? JSON.parse(sent) : {};
    const { content, choices, output, data = [] } = got.trimStart().startsWith("{") ? JSON.parse(got) : {};
    const made = data.map((item) => item.revised_prompt ?? null);
    return [
      ...textsIn([system, instructions, messages, input, prompt, content, choices, output, made]),
      ...streamedTexts(got),
    ];
  }

  /** YAML wraps and escapes a text, so only its letters and digits are compared. */
  const letters = (text) => text.replace(/\\[nrt]|[^\p{L}\p{N}]/gu, "");

  test("every message of every model call can be read, and found by its words", async () => {
    const project = createProject();
    const decks = await importCorpus(project);
    const site = new Site({ cwd: project.root });
    let checked = 0;
    for (const name of decks) {
      const deck = new Deck(project.path(name));
      for (const { id, words } of await ask(site, address("words", { deck: name }))) {
        const [{ exchanges: views }] = (await ask(site, address("tape", { deck: name, id }))).attempts;
        for (const [at, exchange] of readExchanges(deck.read(id).attempts[0].exchanges, deck.blobs).entries()) {
          const steps = views[at].steps.flatMap(
            (step) => step.repeats?.map(([turn, place]) => views[turn].steps[place]) ?? step,
          );
          const shown = letters(steps.flatMap(({ label, text, result }) => [label, text, result]).join(" "));
          const texts = textsOf(exchange);
          expect
            .soft(
              texts.filter((text) => !shown.includes(letters(text))),
              `${name}, call ${at + 1}`,
            )
            .toEqual([]);
          expect
            .soft(
              texts.flatMap((text) => text.match(/\S+/g)).filter((word) => !words.includes(word)),
              name,
            )
            .toEqual([]);

          const prose = steps.flatMap(({ text, isData, type }) =>
            isData || type === "tool" || !texts.includes(text) ? [] : text,
          );
          const rest = [...texts];
          const isInOrder = prose.every((text) => rest.splice(0, rest.indexOf(text) + 1).length > 0);
          expect.soft(isInOrder, `the order of ${name}, call ${at + 1}`).toBe(true);
          checked += texts.length;
        }
      }
    }
    expect(checked).toBeGreaterThan(250);
  });
});
