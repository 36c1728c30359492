import { expect, test } from "vitest";
import { formatCost } from "../../src/core/text.ts";

test.each([
  [null, "–"],
  [0, "$0.00"],
  [0.000024, "$0.00002"],
  [0.0042, "$0.0042"],
  [1.5, "$1.50"],
])("the cost %s prints as %s", (usd, text) => {
  expect(formatCost(usd)).toBe(text);
});
