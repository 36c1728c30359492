const body = JSON.stringify({ model: "small", messages: [{ role: "user", content: "from a child" }] });
const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body });
console.log((await response.json()).choices[0].message.content);
