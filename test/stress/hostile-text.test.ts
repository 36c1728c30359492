import { runInNewContext } from "node:vm";
import { describe, expect, test } from "vitest";
import { opencodeReader } from "../../src/agents/adapters/opencode/events.ts";
import { classify } from "../../src/agents/launch/failure.ts";
import { TurnLog } from "../../src/agents/launch/turn-log.ts";
import { nestsTooDeep } from "../../src/core/json.ts";
import { PathPlaceholders } from "../../src/core/redact/path-placeholders.ts";
import { fitsRedacted, Redactor } from "../../src/core/redact/redactor.ts";
import { jsonIn } from "../../src/flow/attempt/agent-output.ts";
import { parseExactJson } from "../../src/http/body/body.ts";
import { cleanBody } from "../../src/http/body/clean-body.ts";
import { gitDamage } from "../../src/tape/damage.ts";
import { portableName, splitId } from "../../src/tape/names.ts";
import { isPlainPath } from "../../src/workspace/apply/confine.ts";
import { sized } from "./support/size.ts";

const SIZE = sized({ short: 0.5, full: 8 }) * 2 ** 20;
const SECRET = "made-up-value-0123456789";
const WORKSPACE = "/home/someone/project";

/** At the full size a linear pass takes seconds at most, and a quadratic one hours. */
const unlessHung = (work) => runInNewContext("work()", { work }, { timeout: 60_000 });

/** Openings that never close: each one over and over, and each before one endless run. */
function* hostile(openings, runs) {
  const fill = (piece) => piece.repeat(SIZE / piece.length);
  for (const opening of openings) {
    yield [`${opening} repeated`, fill(opening)];
    for (const run of runs) yield [`${opening} then ${run}`, opening + fill(run)];
  }
}

function each(texts, check) {
  const failures = [];
  for (const [name, text] of texts) {
    try {
      if (unlessHung(() => check(text)) === false) failures.push(`${name}: a wrong result`);
    } catch (error) {
      failures.push(`${name}: ${error.message.slice(0, 100)}`);
    }
  }
  expect(failures).toEqual([]);
}

describe("the redactor finds the secret behind megabytes of", () => {
  const redactor = new Redactor([], { DEMO_TOKEN: SECRET });
  const key = "sk-ant-0123456789abcdefgh";
  test.each([
    ["key prefixes", ["sk-", " sk-", "%2Fsk-", "sk-ant-", "sk_live_", "AIza", "ya29.", "ghp_", "github_pat_", "xoxb-"]],
    ["web tokens", ["eyJ", "-eyJ", "eyJaaaaaaaa.", "eyJaaaaaaaa.eyJ", "eyJaaaaaaaa.eyJaaaaaaaa."]],
    ["private keys", ["-----BEGIN ", "-----BEGIN PRIVATE KEY-----", "-----BEGIN PRIVATE KEY----- -----END "]],
    ["credentials", ["authorization: ", "api-key:", "cookie: ", "cookie: a=", "?key=", "@://a:", "@://a:aaaa@"]],
    ["marks", ["[REDACTED:", "[REDACTED]", SECRET.slice(0, -1)]],
  ])("%s", (_, openings) => {
    each(hostile(openings, ["a", "A "]), (text) => {
      const clean = redactor.field(`${text}\n! ${SECRET} ${key}`, "authorization");
      return (
        clean.endsWith("! [REDACTED:DEMO_TOKEN] [REDACTED:key]") && !!redactor.secretIn(Buffer.from(`${text}! ${key}`))
      );
    });
  });

  test("names", () => {
    each(hostile(["-", "a-", "api-key", "a=a; "], ["a"]), (text) => {
      return redactor.field(SECRET, text) !== SECRET && redactor.field(`${text}\n${SECRET}`, "cookie").endsWith("]");
    });
  });
});

test("a redacted text is compared in one pass", () => {
  each(hostile(["[REDACTED]a", "[REDACTED:"], ["a"]), (text) => !fitsRedacted(`${text}!`, "a".repeat(SIZE)));
});

test("places come back from megabytes of their likenesses", () => {
  const places = new PathPlaceholders({ workspace: [WORKSPACE] });
  const openings = [WORKSPACE, `${WORKSPACE} `, WORKSPACE.slice(0, -1), "{{flowtape:", "{{flowtape:workspace:", " -I"];
  each(hostile(openings, ["a"]), (start) => {
    const text = `${start} ${WORKSPACE}`;
    const hidden = places.hide(text);
    return hidden.endsWith(" {{flowtape:workspace}}") && places.restore(hidden) === text;
  });
});

test("an agent's message is searched for JSON", () => {
  const openings = ["{", "[", "{a}", '{"a":', '["', "[x] ", "```\n", "```json", "\\", "\n"];
  each(hostile(openings, [" "]), (text) => jsonIn(`${text}.`).length === 0);
  each(hostile(["[1] ", "{} "], []), (text) => jsonIn(`${text}{"last":1}`)[0].last === 1);
});

test("an agent's failures are read", () => {
  each(hostile(["status", "stream error ", "stream error error", 'stream error error="'], ["a", " "]), (text) => {
    opencodeReader(new TurnLog(), 0).readStderr(`${text}\r!`);
    return classify(text).stop === "error";
  });
});

test("a tape's text, names and paths are judged", () => {
  each(hostile(['"', '\\"', "<<<<<<< \n", "~2", "/.git", "/.git:", "/.git .a", "-"], ["\\", "1", ". "]), (text) => {
    splitId(`${text}!`);
    isPlainPath(`a${text}\n!`);
    return !nestsTooDeep(text) && gitDamage(text) === undefined && portableName(text).length < 64;
  });
});

test("a reply is cleaned around megabytes of escapes and digits", () => {
  const cleaner = { redactor: new Redactor([], { DEMO_TOKEN: SECRET }), hide: (text) => text };
  each(hostile(["\n", '"', "1"], []), (text) => {
    const body = Buffer.from(`{ "text": ${JSON.stringify(text)}, "key": "${SECRET}", "n": ${"1".repeat(SIZE)} }`);
    const clean = Buffer.from(cleanBody({ body, chunks: [body.length] }, cleaner).body).toString();
    return clean === body.toString().replace(SECRET, "[REDACTED:DEMO_TOKEN]") && parseExactJson(clean) === undefined;
  });
});
