export async function send(body, headers) {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}`, ...headers },
    body: JSON.stringify({ model: "small", ...body }),
  });
  return (await response.json()).choices[0].message.content;
}

export const ask = (content, headers) => send({ messages: [{ role: "user", content }] }, headers);
