// A secret that stands in an early reply, and that only a later exchange shows to be one.
import { expect, test, vi } from "vitest";
import { json, serve } from "../http/support/servers.ts";
import { go, projectWithFlow } from "../support/one-flow.ts";
import { createProject } from "../support/project.ts";

const SECRETS = {
  token: "zq8Lm3Vx91KpTr7Wc5Hn2Bd6",
  bearer: "hY4kP9sD2fG7jK1lZ8xC3vB6",
  cookie: "Nw5Rt8Yu2Io6Pa3Sd9Fg4Hj7",
};
const CLIENT = `for (const content of process.argv.slice(2)) {
  if (content === "wait") await new Promise((done) => setTimeout(done, 5000, console.log("asked")));
  const headers = content === "bearer" ? { authorization: "Bearer " + process.env.WORD.split("").reverse().join("") } : {};
  const body = JSON.stringify({ messages: [{ content }] });
  if (content !== "wait") await (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers, body })).text();
}`;
const LATER = "token bearer cookie";

async function setUp() {
  const model = await serve((request, response) => {
    const [{ content }] = JSON.parse(request.body).messages;
    if (content === "cookie") response.setHeader("set-cookie", `session=${SECRETS.cookie}`);
    const text = content === "early" ? `see ${Object.values(SECRETS).join(" and ")}` : content;
    json(response, { text, ...(content === "token" && { access_token: SECRETS.token }) });
  });
  const project = createProject({ "client.mjs": CLIENT });
  const env = { OPENAI_BASE_URL: `${model.url}/v1`, WORD: [...SECRETS.bearer].reverse().join("") };
  const exec = (mode, words) => project.startCli(`exec ${mode} tapes/c -- node client.mjs ${words}`, { env });
  const secretsIn = (directory) => {
    const text = JSON.stringify(project.tree(directory));
    expect(text).toContain("see ");
    return Object.keys(SECRETS).filter((name) => text.includes(SECRETS[name]));
  };
  return { model, exec, secretsIn };
}

test("is hidden in the log of a recording that is killed, and on the tape that goes on from that", async () => {
  const { model, exec, secretsIn } = await setUp();
  const first = exec("--record", `early ${LATER} wait`);
  await vi.waitFor(() => expect(first.output.stdout).toContain("asked"), 20_000);
  await vi.waitFor(() => expect(secretsIn("runs/.flowtape/answers")).toEqual([]), 4000);
  first.child.kill("SIGKILL");
  expect((await exec("--record-missing", `early ${LATER}`).ended).code).toBe(0);
  expect([secretsIn("tapes"), model.requests.length]).toEqual([[], 4]);
  expect((await exec("--replay", `early ${LATER}`).ended).code).toBe(0);
});

test("is hidden on an older part of a command's tape when a later recording reveals it", async () => {
  const { exec, secretsIn } = await setUp();
  expect((await exec("--record", "early").ended).code).toBe(0);
  expect(secretsIn("tapes")).toEqual(Object.keys(SECRETS));
  expect((await exec("--record-missing", `early ${LATER}`).ended).code).toBe(0);
  expect(secretsIn("tapes")).toEqual([]);
  expect((await exec("--replay", `early ${LATER}`).ended).code).toBe(0);
});

async function flowThatSends(early, options = "") {
  const model = await serve((request, response) => {
    json(response, { text: request.headers.authorization ? "done" : `see ${SECRETS.bearer}`.padEnd(200_000, ".") });
  });
  const project = projectWithFlow(
    `const ask = async (headers) => (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers, body: "{}" })).json();
    const word = () => read("word.txt").split("").reverse().join("");
    const early = task("early", { ${options} run: async () => { ${early} } });
    const late = task("late", { run: ({ params }) => ask({ authorization: "Bearer " + params.word }) });
    export const go = async () => late({ word: await early() });`,
    { "word.txt": [...SECRETS.bearer].reverse().join("") },
  );
  const run = (flags) => go(project, flags, { OPENAI_BASE_URL: `${model.url}/v1` });
  const leaks = (directory) => JSON.stringify(project.tree(directory)).includes(SECRETS.bearer);
  return { project, run, leaks };
}

test.each([
  ["output", "return word();"],
  ["reply", "await ask(); return word();"],
])("is hidden in the %s of an earlier task, whose tape was stored already", async (_, early) => {
  const { project, run, leaks } = await flowThatSends(early);
  expect((await run("--record")).code).toBe(0);
  expect([leaks("tapes"), leaks("runs")]).toEqual([false, false]);
  expect(await run("--replay")).toMatchObject({ code: 0, value: { text: "done" } });
  expect((await project.cli("verify")).code).toBe(0);
});

test("fails the recording if an earlier task wrote it to a file, and leaves the deck", async () => {
  const { run, leaks } = await flowThatSends('fs.writeFileSync("out.txt", word()); return word();');
  expect(await run("--record")).toMatchObject({
    code: 1,
    problems: [expect.stringMatching(/out.txt .* holds a secret/)],
  });
  expect(leaks("tapes")).toBe(false);
});

test("does not fail it if that task always runs, since its tape need not hold the file", async () => {
  const { run, leaks } = await flowThatSends('fs.writeFileSync("out.txt", word()); return word();', "alwaysRun: true,");
  expect(await run("--record")).toMatchObject({ code: 0, problems: [] });
  expect(leaks("tapes")).toBe(false);
  expect(await run("--replay")).toMatchObject({ code: 0, value: { text: "done" } });
});
