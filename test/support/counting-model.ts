import { chatDelta, json, serve, sse, stream } from "../http/support/servers.ts";

/** Shaped like a real one. */
export const MADE_UP_KEY = "sk-proj-Zq8Xw2Lm4Nv6Bc1Df3Gh5Jk7Pr9Ts0Yu";

/**
 * A scripted model on loopback that answers `<prompt> #<n>` to its n-th request, so that no two answers are alike. It
 * speaks Chat Completions and Anthropic's Messages. Set `status` to make it refuse.
 */
export async function countingModel() {
  const model = await serve(async (request, response, count) => {
    if (model.status) return json(response, { error: { message: "refused" } }, model.status);
    response.setHeader("x-request-id", `req_${count}`);
    const body = JSON.parse(request.body);
    const text = `${body.messages.at(-1).content} #${count}`;
    if (request.url.includes("/messages")) {
      const usage = { input_tokens: 3, output_tokens: 2 };
      return json(response, { type: "message", role: "assistant", content: [{ type: "text", text }], usage });
    }
    if (body.stream) {
      const deltas = [chatDelta(text.slice(0, 2)), chatDelta(text.slice(2), { finish_reason: "stop" })];
      return stream(response, [...deltas, sse("[DONE]")]);
    }
    const choices = [{ index: 0, message: { role: "assistant", content: text }, finish_reason: "stop" }];
    const usage = { prompt_tokens: 3, completion_tokens: 2 };
    json(response, { id: "chatcmpl-1", object: "chat.completion", model: body.model, choices, usage });
  });
  model.urls = { OPENAI_BASE_URL: `${model.url}/v1`, ANTHROPIC_BASE_URL: model.url };
  model.env = { ...model.urls, OPENAI_API_KEY: MADE_UP_KEY, ANTHROPIC_API_KEY: MADE_UP_KEY };
  return model;
}
