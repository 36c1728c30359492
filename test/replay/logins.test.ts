// Flows that log in, and hand the token on through their outputs or a git-ignored file.
import { expect, test } from "vitest";
import { json, serve } from "../http/support/servers.ts";
import { go, projectWithFlow } from "../support/one-flow.ts";

const TOKENS = ["zq8Lm3Vx91KpTr7Wc5Hn2Bd6", "hY4kP9sD2fG7jK1lZ8xC3vB6", "Nw5Rt8Yu2Io6Pa3Sd9Fg4Hj7"];
const IN_FILE = (options) => `
  const login = task("login", { ${options} run: async () => fs.writeFileSync(".token", await logIn()) });
  const get = task("get", { run: () => getWith(read(".token"), "/first") });
  export const go = async () => { await login(); return get(); };`;

async function setUp(flow, http = { hosts: ["localhost"] }) {
  let logins = 0;
  const server = await serve(({ url }, response) =>
    json(response, url === "/login" ? { access_token: TOKENS[logins++] } : { title: "seen" }),
  );
  const project = projectWithFlow(
    `const call = async (path, init) => (await fetch("${server.url}" + path, init)).json();
    const logIn = async () => (await call("/login", { method: "POST" })).access_token;
    const getWith = async (token, path) => (await call(path, { headers: { authorization: "Bearer " + token } })).title;
    ${flow}`,
    { ".gitignore": "node_modules\n.token\n", "flowtape.config.json": { http } },
  );
  const leaked = () => TOKENS.filter((token) => JSON.stringify(project.tree("tapes")).includes(token));
  return { project, server, leaked };
}

test("a token that is sent to a host that is not taped stays off the tapes", async () => {
  const flow = `const login = task("login", { run: () => logIn() });
    const get = task("get", { run: ({ params }) => getWith(params.word, "/first") });
    export const go = async () => get({ word: await login() });`;
  const { project, leaked } = await setUp(flow, {});
  expect(await go(project, "--record")).toMatchObject({ code: 0, value: "seen" });
  expect(leaked()).toEqual([]);
  expect(await go(project, "--replay")).toMatchObject({ code: 0, value: "seen" });
});

test("a token in an undeclared git-ignored file replays in a clone", async () => {
  const { project, leaked } = await setUp(IN_FILE(""));
  await go(project, "--record");
  expect(leaked()).toEqual([]);
  expect(await go(project.commit().clone(), "--replay")).toMatchObject({ code: 0, value: "seen" });
});

test("a login that always runs leaves no older token on its tape, replays, and gives live work no mark", async () => {
  const { project, server, leaked } = await setUp(IN_FILE('alwaysRun: true, changes: [".token"],'));
  await go(project, "");
  await go(project, "--record");
  expect(leaked()).toEqual([]);
  expect(await go(project, "--replay")).toMatchObject({ code: 0, value: "seen" });
  const sent = server.requests.length;
  const { code, stderr } = await project.edit("flow.mjs", "/first", "/second").cli("rerecord --yes");
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining("in place of a secret") });
  expect(server.requests).toHaveLength(sent);
});
