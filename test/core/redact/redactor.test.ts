import { pathToFileURL } from "node:url";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { PathPlaceholders } from "../../../src/core/redact/path-placeholders.ts";
import { fitsRedacted, Redactor } from "../../../src/core/redact/redactor.ts";

const VALUE = 'made/up+"value"-0123456789';
const filler = (length) => "Ab1".repeat(40).slice(0, length);

describe("the redactor", () => {
  test.each(["X_API_KEY", "X_TOKEN", "X_SECRET", "X_PASSWORD"])("hides the value of %s in every spelling", (name) => {
    const redactor = new Redactor([], { [name]: VALUE });
    const spellings = [VALUE, encodeURIComponent(VALUE), JSON.stringify(VALUE).slice(1, -1), btoa(VALUE)];
    for (const spelling of spellings) expect(redactor.text(`<${spelling}>`)).toBe(`<[REDACTED:${name}]>`);
    for (const before of ["u", "us", "use"]) expect(redactor.text(btoa(`${before}:${VALUE}!`))).toContain("[REDACTED");
    expect(redactor.secretIn(Buffer.from(`x ${VALUE}`, "utf16le"))).toBe(name);
  });

  test("leaves short values, other variables and ordinary text", () => {
    const redactor = new Redactor([], { X_TOKEN: "fifteen-letters", X_TOKENS_USED: "sixteen-letters!" });
    const text =
      "fifteen-letters sixteen-letters! task-management-and-scheduling-overview ?key=title me@example.invalid";
    expect(redactor.text(text)).toBe(text);
  });

  test.each([
    ["", `sk-ant-${filler(30)}`],
    ["", `ghp_${filler(36)}`],
    ["", `AIza${filler(35)}`],
    ["Authorization: Bearer ", filler(20)],
    ["Cookie: session=", filler(20)],
    ["https://example.invalid/?api_key=", filler(20)],
  ])("hides a credential by its shape or its place: %#", (before, credential) => {
    const redactor = new Redactor([], {});
    const clean = redactor.text(`see ${before}${credential} here`);
    expect(clean).toMatch(/^see .*\[REDACTED:[\w:]+\] here$/);
    expect(clean).not.toContain(credential);
    expect(redactor.text(clean)).toBe(clean);
  });

  test("follows the config's rules, in keys and values", () => {
    const redactor = new Redactor(["Acme", /id-\d+/, { pattern: "[A-Z]{4,}" }, { env: "PIN" }], { PIN: "4711" });
    const clean = redactor.json({ Acme: ["id-12", "LOUD", "4711"], authorization: "Bearer x" });
    expect(clean).toEqual({
      "[REDACTED:rule]": ["[REDACTED:rule]", "[REDACTED:rule]", "[REDACTED:PIN]"],
      authorization: expect.stringMatching(/^Bearer \[REDACTED:authorization:\w{12}\]$/),
    });
    expect(redactor.json(clean)).toEqual(clean);
    expect(redactor.secretIn(Buffer.from("see id-3"))).toBe("a redact rule");
  });

  test("a redacted place takes any one word, and a wholly redacted text anything", () => {
    const fits = (actual) => fitsRedacted("a [REDACTED:X] b [REDACTED:Y]", actual);
    expect(["a 1 b 2", "a  b ", "a 1 c 2", "a 1 1 b 2", "z 1 b 2"].map(fits)).toEqual([
      true,
      true,
      false,
      false,
      false,
    ]);
    expect(fitsRedacted("[REDACTED:X]", "any words")).toBe(true);
  });
});

describe("places", () => {
  const [here, there] = ["/my work/app", "/other/place"].map((path) => new PathPlaceholders({ workspace: [path] }));

  test("move a path to another workspace in each of its spellings", () => {
    const spelled = (path) => `${path}/a ${pathToFileURL(path)}/a ${encodeURIComponent(path)} "${path}"`;
    expect(there.restore(here.hide(spelled("/my work/app")))).toBe(spelled("/other/place"));
  });

  test("leave a path that only starts or ends alike", () => {
    const text = "/my work/apple /my work/app.bak src/my work/app";
    expect(here.hide(text)).toBe(text);
  });

  test("give back any text, also one that looks like a placeholder", () => {
    const pieces = fc.constantFrom(
      "/my work/app",
      "{{flowtape:",
      "{{flowtape:workspace}}",
      "workspace",
      "}}",
      ":",
      "{",
      " ",
    );
    const texts = fc.array(pieces).map((parts) => parts.join(""));
    fc.assert(
      fc.property(texts, (text) => here.restore(here.hide(text)) === text),
      { seed: 1, numRuns: 500 },
    );
  });
});

test.each(["sk-ant-", "?token=", "authorization: 1"])("a secret of ten megabytes after %s is hidden", (start) => {
  expect(new Redactor([], {}).text(`${start}${"a".repeat(10 * 2 ** 20)} end`)).toMatch(
    /^.{0,20}\[REDACTED:[\w:]+\] end$/,
  );
});
