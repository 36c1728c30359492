import fc from "fast-check";
import { expect, test } from "vitest";
import { SentBodies } from "../../src/http/record/sent-bodies.ts";

const edit = fc.record({ of: fc.nat(), at: fc.nat(), cut: fc.nat(3000), added: fc.nat(5000) });

test("each body comes back byte for byte, however it was edited from an earlier one", () => {
  fc.assert(
    fc.property(fc.array(edit, { maxLength: 30, size: "max" }), (edits) => {
      let counter = 0;
      const fresh = (length) => Buffer.from(Array.from({ length }, () => (counter++ * 7919) % 251));
      const sent = [fresh(20_000)];
      for (const { of, at, cut, added } of edits) {
        const earlier = sent[sent.length - 1 - (of % Math.min(sent.length, 6))];
        const place = at % (earlier.length + 1);
        sent.push(Buffer.concat([earlier.subarray(0, place), fresh(added), earlier.subarray(place + cut)]));
      }
      const bodies = new SentBodies();
      const held = sent.map((body) => bodies.packed({ method: "POST", url: "", headers: [], body }));
      expect(held.every(({ body }, at) => sent[at].equals(body))).toBe(true);
    }),
    { seed: 1, numRuns: 50 },
  );
});
