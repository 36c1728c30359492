import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { Matcher } from "../../src/http/match/matcher.ts";
import { exchange, post, replay, store, WORKSPACE } from "./support/taping.ts";

const text = fc.constantFrom(
  ...["a", "b", "@lines", "__proto__", "properties", "type", "object", "one\r\ntwo", "one\ntwo", "x\n".repeat(90)],
  ...[`${WORKSPACE}/a.txt`, "{{flowtape:workspace}}/a.txt", `sk-proj-${"A1b2".repeat(8)}`, "[REDACTED:key]"],
  ...["0b5c7a52-6f1e-4c3d-9a8b-1d2e3f4a5b6c", "9e8d7c6b-5a4f-4e3d-8c2b-1a0f9e8d7c6b"],
);
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 2 },
    fc.oneof(text, fc.constantFrom(0, 1, 1e21, null)),
    fc.array(tie("json"), { maxLength: 2 }),
    fc.array(fc.tuple(text, tie("json")), { maxLength: 2 }).map(Object.fromEntries),
  ),
}));
const request = fc.record({ body: fc.record({ messages: json }), tenant: fc.constantFrom("north", "south") });
const http = fc.constantFrom(undefined, { ignore: ["messages.a"] }, { volatile: ["uuid"] });

test("a request that equals the recorded one byte for byte gets the answer that parsing and comparing would give", async () => {
  const nextIfIdentical = vi.spyOn(Matcher.prototype, "nextIfIdentical");
  const recording = fc.array(request, { minLength: 1, maxLength: 4 });
  const changes = fc.array(fc.tuple(fc.nat(4), fc.oneof(request, fc.nat(3))), { maxLength: 2 });
  await fc.assert(
    fc.asyncProperty(recording, changes, http, async (recorded, changes, http) => {
      const tape = store(
        recorded.map(({ body, tenant }, at) => {
          const one = exchange(body, { answer: at });
          return { ...one, request: { ...one.request, selecting: { "x-tenant": tenant } }, matchesHeaders: true };
        }),
      );
      // A number stands for another of the recorded requests, which then comes out of order, or twice.
      const sent = [...recorded];
      for (const [at, other] of changes)
        sent.splice(at, 1, typeof other === "number" ? recorded[other % recorded.length] : other);
      // A space after the JSON changes its bytes, and not its value.
      const answersWith = async (ending) => {
        const { value, misses, used } = await replay(
          tape,
          async () => {
            const answers = [];
            for (const { body, tenant } of sent)
              answers.push(
                await (
                  await post(JSON.stringify(body) + ending, undefined, { headers: { "x-tenant": tenant } })
                ).text(),
              );
            return answers;
          },
          { http },
        );
        return { value, misses, used };
      };
      expect(await answersWith("")).toEqual(await answersWith(" "));
    }),
    { seed: 7, numRuns: Number(process.env.FLOWTAPE_FUZZ_RUNS ?? 300) },
  );
  const taken = nextIfIdentical.mock.results.filter(({ value }) => value !== undefined);
  expect(taken.length).toBeGreaterThan(100);
});
