import { expect, test } from "vitest";
import { normalizer } from "../../src/http/match/normalize.ts";

/** A request of each API that holds one tool call and its result. */
const REQUESTS = {
  anthropic: (name, input, content) => ({
    messages: [
      { role: "assistant", content: [{ type: "tool_use", id: "1", name, input }] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: "1", content }] },
    ],
  }),
  chat: (name, input, content) => ({
    messages: [
      { role: "assistant", tool_calls: [{ id: "1", function: { name, arguments: JSON.stringify(input) } }] },
      { role: "tool", tool_call_id: "1", content },
    ],
  }),
  responses: (name, input, output) => ({
    input: [
      { type: "function_call", call_id: "1", name, arguments: JSON.stringify(input) },
      { type: "function_call_output", call_id: "1", output },
    ],
  }),
  gemini: (name, args, output) => ({
    contents: [
      { role: "model", parts: [{ functionCall: { name, args } }] },
      { role: "user", parts: [{ functionResponse: { name, response: { output } } }] },
    ],
  }),
};

const normal = (json, toolTimes = true) => normalizer({ toolTimes })({ method: "POST", url: "http://m/v1", json });
const ran = (output, command = "npm test") => normal(REQUESTS.anthropic("Bash", { command }, output));

test.for(Object.keys(REQUESTS))("in a request to %s, a test's duration does not count and its result does", (api) => {
  const of = (output) => normal(REQUESTS[api]("bash", { command: "pytest" }, output));
  expect(of("3 passed in 0.12s")).toEqual(of("3 passed in 1.50s"));
  expect(of("3 passed in 0.12s")).not.toEqual(of("2 passed in 0.12s"));
});

test.for([
  ["node --test", "# pass 2\n# duration_ms 51.2", "# pass 2\n# duration_ms 9"],
  ["Jest", "  ✓ adds (3 ms)\nTime:        0.4 s", "  ✓ adds\nTime:        2.1 s, estimated 3 s"],
  ["Vitest", " ✓ a.test.ts (2 tests) 4ms\n   Start at  10:00:01", " ✓ a.test.ts (2 tests) 31ms\n   Start at  11:12:13"],
  ["a runner under the Gemini CLI", "Output: ✔ adds (1.04ms)", "Output: ✔ adds (1.25ms)"],
  ["Mocha", "  2 passing (4ms)", "  2 passing (1s)"],
  ["go test", "ok  \tpkg\t0.01s", "ok  \tpkg\t(cached)"],
  ["cargo", "test result: ok. 1 passed; finished in 0.01s", "test result: ok. 1 passed; finished in 0.20s"],
  ["ls -l", "-rw-r--r-- 1 me me 5 Jan  2 10:00 a.txt", "-rw-r--r-- 1 me me 5 Mar 12 09:30 a.txt"],
  ["a log", "2025-01-02T10:00:00.123Z started", "2026-03-04T11:00:09.000Z started"],
])("the times that %s prints do not count", ([, first, second]) => {
  expect(ran(first)).toEqual(ran(second));
});

test("the times of a command that Codex waits for do not count", () => {
  const of = (output) => normal(REQUESTS.responses("write_stdin", { session_id: 1 }, output));
  expect(of("3 passed in 10.12s")).toEqual(of("3 passed in 11.50s"));
});

test("a time counts in an assertion, in a file that was read, and in a prompt", () => {
  const [early, late] = ["2025-01-02T10:00:00Z", "2025-01-02T11:00:00Z"];
  const read = (content) => normal(REQUESTS.anthropic("Read", { file_path: "a" }, content));
  const asked = (content) => normal({ messages: [{ role: "user", content }] });
  expect(ran("expected a timeout of 30s")).not.toEqual(ran("expected a timeout of 60s"));
  expect(ran(early, "cat deadline.txt")).not.toEqual(ran(late, "cat deadline.txt"));
  expect(read(early)).not.toEqual(read(late));
  expect(asked(early)).not.toEqual(asked(late));
});

test("times count in a request that is not an agent's", () => {
  const of = (output) => normal(REQUESTS.chat("bash", {}, output), false);
  expect(of("3 passed in 0.12s")).not.toEqual(of("3 passed in 1.50s"));
});
