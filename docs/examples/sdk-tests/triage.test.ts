import { describe, expect, test } from "vitest";
import { classify, draftReply } from "./triage.ts";

describe("classify", () => {
  test.each([
    ["billing", "I was charged twice."],
    ["bug", "The export button crashes the app."],
  ])("finds a %s ticket", async (label, ticket) => {
    expect(await classify(ticket)).toBe(label);
  });
});

test("a reply arrives in pieces", async () => {
  const pieces: string[] = [];
  const reply = await draftReply("I was charged twice.", (text) => pieces.push(text));
  expect(reply).toMatch(/refund/);
  expect(pieces.length).toBeGreaterThan(1);
});
