import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const openai = new OpenAI();
const anthropic = new Anthropic();

export async function classify(ticket: string): Promise<string | null | undefined> {
  const completion = await openai.chat.completions.create({
    model: "scripted",
    messages: [
      { role: "system", content: "Label the ticket with one word: billing or bug." },
      { role: "user", content: ticket },
    ],
  });
  return completion.choices[0]?.message.content;
}

export function draftReply(ticket: string, onText: (text: string) => void): Promise<string> {
  const messages = [{ role: "user" as const, content: `Draft a short reply to this ticket:\n${ticket}` }];
  return anthropic.messages.stream({ model: "scripted", max_tokens: 200, messages }).on("text", onText).finalText();
}
