// Holds a conversation of 500 turns with the model at OPENAI_BASE_URL. Given a deck, it records that in this process.
import assert from "node:assert/strict";
import { REQUESTS } from "../http/workloads.mjs";

const TURNS = 500;

async function converse() {
  const whole = REQUESTS.conversation(TURNS - 1);
  for (let turn = 0; turn < TURNS; turn++) {
    const body = JSON.stringify({ ...whole, messages: whole.messages.slice(0, 2 * turn + 2) });
    const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body });
    assert.match(await response.text(), /^data: /);
  }
}

const [deck] = process.argv.slice(2);
if (deck) await (await import("../../../dist/src/index.js")).withTape({ deck, name: "talk", mode: "record" }, converse);
else await converse();
console.log(`${TURNS} turns`);
