const send = (body, headers) => fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body, headers });
const post = (json) => send(JSON.stringify({ model: "scripted-1", ...json }), { "content-type": "application/json" });

export async function ask(content, history = []) {
  const reply = await (await post({ messages: [...history, { role: "user", content }] })).json();
  return reply.choices[0].message.content;
}

/** Two turns that share their history, a stream, and an upload. */
export async function converse(topic) {
  const history = [{ role: "system", content: "You answer in one word.\n".repeat(10) }];
  const first = await ask(topic, history);
  const second = await ask("again", [...history, { role: "assistant", content: first }]);
  const chunks = [];
  for await (const chunk of (await post({ stream: true, messages: [{ role: "user", content: topic }] })).body) {
    chunks.push(Buffer.from(chunk).toString());
  }
  const form = new FormData();
  form.append("file", new Blob([new Uint8Array([0, 1, 255])]), "bytes.bin");
  const upload = Buffer.from(await (await send(form)).arrayBuffer()).toString("hex");
  return { first, second, chunks: chunks.map((text) => /"content":"(.*?)"/.exec(text)?.[1] ?? text.trim()), upload };
}
