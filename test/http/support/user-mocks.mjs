// Records and replays beside a mocking library, which stays in place for the life of a process. Prints what each run saw.
import { once } from "node:events";
import http from "node:http";
import axios from "axios";
import { WebSocket } from "ws";
import { intercept } from "../../../src/http/intercept/intercept.ts";
import { record, replay } from "./taping.ts";

const [library, order, url, socketUrl] = process.argv.slice(2);
const MOCKED = `${url}/v1/embeddings`;
const CLIENTS = [
  async (target) => (await fetch(target, { method: "POST", body: "fetch" })).text(),
  async (target) => (await axios.post(target, "axios")).data,
  (target) =>
    new Promise((resolve, reject) => {
      const read = async (response) => resolve((await response.toArray()).join(""));
      http.request(target, { method: "POST" }, read).on("error", reject).end("http");
    }),
];

/** Each gives a function that mocks three calls, and returns one that says whether they came. */
const LIBRARIES = {
  async nock() {
    const { default: nock } = await import("nock");
    return (text) => {
      const scope = nock(url, { allowUnmocked: true }).post("/v1/embeddings").times(3).reply(200, text);
      return () => scope.isDone();
    };
  },
  async msw() {
    const [msw, { setupServer }] = [await import("msw"), await import("msw/node")];
    const server = setupServer();
    server.listen({ onUnhandledRequest: "bypass" });
    return (text) => {
      let calls = 0;
      server.use(msw.http.post(MOCKED, () => ++calls && new Response(text)));
      return () => calls === 3;
    };
  },
};

if (order === "after") intercept();
const mock = await LIBRARIES[library]();
const work = (text) => async () => {
  const isDone = mock(text);
  const answers = [];
  for (const call of CLIENTS) answers.push(await call(`${url}/v1/chat/completions`), await call(MOCKED));
  const socket = new WebSocket(socketUrl);
  const [greeting] = await once(socket, "message");
  socket.close();
  await once(socket, "close");
  return { answers, greeting: String(greeting), isDone: isDone() };
};
const recorded = await record(work("old"));
const runs = [recorded, await replay(recorded.tape, work("new"))];
console.log(
  JSON.stringify(
    runs.map(({ value, sent, played, misses, warnings }) => ({ ...value, sent, played, misses, warnings })),
  ),
);
