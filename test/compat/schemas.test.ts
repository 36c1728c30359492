import { expect, test } from "vitest";
import { z } from "zod";
import { prettyJson } from "../../src/core/json.ts";
import { manifestSchema, tapeSchema } from "../../src/tape/format.ts";

// After a change to the format, `npx vitest run test/compat/schemas -u` writes these again.
test.each([
  ["tape", tapeSchema, "A flowtape tape"],
  ["deck", manifestSchema, "A flowtape deck's deck.json"],
])("docs/schemas/%s.schema.json is current", async (name, schema, title) => {
  const { $schema, ...generated } = z.toJSONSchema(schema, { io: "input", target: "draft-7" });
  await expect(prettyJson({ $schema, title, ...generated })).toMatchFileSnapshot(
    `../../docs/schemas/${name}.schema.json`,
  );
});
