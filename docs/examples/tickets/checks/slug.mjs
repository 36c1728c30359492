import assert from "node:assert/strict";
import { test } from "node:test";
import { slug } from "../src/slug.mjs";

test("a slug has no spaces", () => assert.equal(slug("Green Tea"), "green-tea"));
