import { once } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { startProgram } from "../../src/core/process/child-process.ts";
import { isAlive } from "../../src/core/process/process-tree.ts";
import { transcriptEventSchema } from "../../src/core/types/transcript.ts";
import { converse, mcpSteps } from "./support/conversation.ts";
import { TOKENS } from "./support/dialects.ts";
import { processesNaming } from "./support/processes.ts";
import { directory, KEY, MCP_SERVER, PROGRAMS, put } from "./support/programs.ts";
import { COLUMNS, documented, FEATURES } from "./support/table.ts";

const yesIf = (condition) => (condition ? "yes" : "no");
const completed = (reply) => expect(reply, reply.reason).toMatchObject({ stop: "completed" });

/** Each check drives a real program, and returns what it saw for the rows of the docs' table that it names. */
const CHECKS = [
  {
    title: "edits the workspace, writes its output, and takes a correction in the same conversation",
    rows: ["Corrections", "Tokens", "Cost"],
    async run(context, program) {
      const { send, conversation, model, cwd } = await converse(context, program, ({ cwd, outputPath }) => [
        { write: join(cwd, "notes.md"), content: "héllo\n" },
        { write: outputPath, content: '{"n":1}\n' },
        { say: "first answer" },
        { say: "second answer" },
      ]);
      const heard = [];
      const beforeStop = async (message) => (heard.push(message) === 1 ? "THE_CORRECTION" : undefined);
      const replies = [await send("THE_INSTRUCTIONS", { beforeStop })];
      completed(replies[0]);
      if (heard.length === 0) replies.push(await send("THE_CORRECTION", { round: 1 }));
      else {
        expect(heard).toEqual(["first answer", "second answer"]);
        expect(replies[0].transcript).toContainEqual({ type: "prompt", text: "THE_CORRECTION", round: 1 });
      }
      completed(replies.at(-1));
      expect(replies.at(-1).message).toBe("second answer");
      expect(model.requests.map((request) => request.taken)).toEqual([0, 1, 2, 3]);
      expect(model.requests[3].raw).toMatch(/THE_INSTRUCTIONS.*first answer.*THE_CORRECTION/s);
      expect(program.model).toContain(model.requests[0].model);
      expect(readFileSync(join(cwd, "notes.md"), "utf8")).toBe("héllo\n");
      expect(readFileSync(conversation.outputPath, "utf8")).toBe('{"n":1}\n');
      expect(statSync(conversation.places.launch).mode & 0o077).toBe(0);

      const transcript = replies
        .flatMap((reply) => reply.transcript)
        .map((event) => transcriptEventSchema.parse(event));
      expect(transcript.map(({ type }) => type).filter((type) => type !== "notice" && type !== "prompt")).toEqual([
        ...["tool_call", "tool_result", "tool_call", "tool_result", "message", "message"],
      ]);

      replies.push(await send("Once more.", { round: 2 }));
      const total = (name) => replies.reduce((sum, reply) => sum + (reply.usage?.[name] ?? 0), 0);
      if (total("outputTokens") > 0) {
        expect(replies.at(-1).usage.outputTokens).toBe(TOKENS.output);
        expect(total("outputTokens")).toBe(5 * TOKENS.output);
        expect(total("inputTokens") + total("cacheReadTokens")).toBe(5 * (TOKENS.input + TOKENS.cached));
      }
      if (total("costUsd") > 0) expect(replies.at(-1).usage.costUsd).toBeCloseTo(total("costUsd") / 5, 8);

      await conversation.close();
      expect([conversation.outputPath, ...Object.values(conversation.places)].filter(existsSync)).toEqual([]);
      expect(replies.filter((reply) => isAlive(reply.process.pid))).toEqual([]);
      return [heard.length > 0 ? "stop hook" : "next turn", yesIf(total("outputTokens")), yesIf(total("costUsd"))];
    },
  },
  {
    title: "calls the task's MCP servers on stdio and HTTP, or says that it cannot",
    rows: ["MCP servers"],
    async run(context, program) {
      const remote = await startProgram({
        command: ["node", MCP_SERVER, "consult"],
        cwd: ".",
        env: { ...process.env, PORT: "0" },
      });
      context.onTestFinished(() => remote.stop());
      const url = `http://127.0.0.1:${Number((await once(remote.stdout, "data"))[0])}/mcp`;
      const mcpServers = {
        // biome-ignore lint/suspicious/noTemplateCurlyInString: flowtape fills it in
        facts: { command: "node", args: [MCP_SERVER], env: { WORD: "${FRUIT}" } },
        remote: { url, headers: { "x-word": "medlar" } },
      };
      const steps = () => [...mcpSteps(program), ...mcpSteps(program, "consult"), { say: "done" }];
      const opened = await converse(context, program, steps, { mcpServers, env: { FRUIT: "quince" } }).catch((e) => e);
      if (opened.code === "unsupported") return ["no"];
      const reply = await opened.send();
      completed(reply);
      expect(opened.model.requests.at(-1).raw).toMatch(/the word is quince.*the word is medlar/s);
      expect(reply.transcript).toContainEqual(
        expect.objectContaining({ type: "tool_result", text: "the word is quince" }),
      );
      return ["yes"];
    },
  },
  {
    title: "keeps the user's login and the project's instructions, and leaves the rest of their home out",
    rows: ["Own login, no personal setup", "A plugin's skills"],
    async run(context, program) {
      const home = directory(program.personal);
      const cwd = put(join(home, "project"), { [program.projectFile]: "PROJECT_INSTRUCTIONS" });
      const plugin = directory({
        "skills/tidy/SKILL.md": "---\nname: tidy\ndescription: SKILL_SUMMARY\n---\nSKILL_BODY\n",
      });
      const steps = () => [{ read: join(plugin, "skills/tidy/SKILL.md") }, { say: "done" }];
      const env = { HOME: home, [program.keyVariable]: undefined };
      const { send, model, conversation } = await converse(context, program, steps, { cwd, plugin, env });
      completed(await send());
      await conversation.close();
      const { raw, headers } = model.requests.at(-1);
      expect(JSON.stringify(headers)).toContain(KEY);
      expect(raw).toContain("PROJECT_INSTRUCTIONS");
      expect(raw.match(/PERSONAL\w*/g)).toBeNull();
      expect(existsSync(join(home, "hook-ran"))).toBe(false);
      expect(Object.keys(program.personal).filter((name) => !existsSync(join(home, name)))).toEqual([]);
      return ["yes", yesIf(raw.includes("SKILL_SUMMARY") && raw.includes("SKILL_BODY"))];
    },
  },
  ...[
    ["a rate limit", 429, { stop: "rate_limited" }],
    ["a refused key", 401, { stop: "error", code: "refused_key" }],
    ["another failure", 400, { stop: "error", reason: expect.stringContaining("the script says no") }],
  ].map(([what, status, expected]) => ({
    title: `tells ${what} apart`,
    rows: [`Reports ${what}`],
    async run(context, program) {
      // The words of a refusal must not decide what it is taken for.
      const message =
        status === 400 ? "the script says no to a prompt about an invalid API key, status 401" : undefined;
      const reply = await (await converse(context, program, () => [{ status, message }])).send();
      expect(reply, reply.reason).toMatchObject(expected);
      expect(reply.code).toBe(expected.code);
      return ["yes"];
    },
  })),
  {
    title: "ends at once when it is aborted, with the processes that its tools left running",
    rows: ["Leaves no process"],
    async run(context, program) {
      const mark = `${Date.now()}${Math.floor(Math.random() * 1e6)}`;
      const shell = `node -e "require('child_process').spawn('sleep',['600.${mark}'],{detached:true,stdio:'ignore'});setTimeout(()=>{},6e5)"`;
      const { send, abort } = await converse(context, program, () => [{ shell }, { hang: true }]);
      const sending = send();
      await vi.waitFor(() => expect(processesNaming(`sleep 600.${mark}`)).not.toEqual([]), {
        timeout: 100_000,
        interval: 250,
      });
      abort.abort();
      const reply = await sending;
      expect(reply.stop).toBe("cancelled");
      expect(isAlive(reply.process.pid)).toBe(false);
      expect(processesNaming(mark)).toEqual([]);
      return ["yes"];
    },
  },
  {
    title: "stops a conversation that runs past maxTurns",
    rows: ["`maxTurns`"],
    async run(context, program) {
      const steps = ({ cwd }) => [({ taken }) => ({ write: join(cwd, `${taken}.txt`), content: "x\n" })];
      const reply = await (await converse(context, program, steps, { maxTurns: 2 })).send();
      expect(reply).toMatchObject({ stop: "error", code: "max_turns" });
      return ["yes"];
    },
  },
];

describe.concurrent.each(PROGRAMS)("$title", (program) => {
  test.for(CHECKS.map((check) => [check.title, check]))("%s", async ([, { rows, run }], context) => {
    expect(await run(context, program)).toEqual(rows.map((row) => documented(row, program)));
  });
});

test("the docs' table has a column for each program, and no row that nothing checks", () => {
  expect(COLUMNS).toEqual(PROGRAMS.map(({ title }) => title));
  expect([...FEATURES].sort()).toEqual([...CHECKS.flatMap(({ rows }) => rows), "`--execute`"].sort());
});
