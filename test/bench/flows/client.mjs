// Does one piece of work with the model at OPENAI_BASE_URL. Given a deck, it records that in this process.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { REQUESTS, replyEvents } from "../http/workloads.mjs";

function post(request, path = "") {
  const headers = { "content-type": "application/json" };
  return fetch(`${process.env.OPENAI_BASE_URL}${path}/chat/completions`, {
    method: "POST",
    headers,
    body: JSON.stringify(request),
  });
}

const WORK = {
  async calls() {
    for (let call = 0; call < 1000; call++) {
      const text = await (await post(REQUESTS.calls(call))).text();
      assert.equal(text, replyEvents(Number(/chatcmpl-(\d+)/.exec(text)[1])).join(""));
    }
  },

  async conversation() {
    const whole = REQUESTS.conversation(499);
    for (let turn = 0; turn < 500; turn++) {
      const response = await post(
        { ...whole, stream: false, messages: whole.messages.slice(0, 2 * turn + 2) },
        "/json",
      );
      assert.equal((await response.json()).choices[0].message.role, "assistant");
    }
  },

  /** 50 MB of base64, as a vision model is sent an image. */
  async image() {
    const url = `data:image/png;base64,${randomBytes(37_500_000).toString("base64")}`;
    const response = await post(
      { model: "bench", messages: [{ role: "user", content: [{ type: "image_url", image_url: { url } }] }] },
      "/json",
    );
    assert.equal((await response.json()).choices[0].message.role, "assistant");
  },
};

const [work, deck] = process.argv.slice(2);
if (deck) await (await import("../../../dist/src/index.js")).withTape({ deck, name: work, mode: "record" }, WORK[work]);
else await WORK[work]();
console.log(`${work} done`);
