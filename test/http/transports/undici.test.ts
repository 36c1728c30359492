import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { describe, expect, onTestFinished, test } from "vitest";
import { json, serve } from "../support/servers.ts";
import { record, replay } from "../support/taping.ts";
import { echoTwice, serveWebSocket } from "../support/transport-servers.ts";

const CHAT = "/v1/chat/completions";
const POST = { method: "POST", body: "{}" };
const EIGHT = new URL("../../nodes/undici-8/", import.meta.url);
// The nodes lane installs undici 8, which needs Node 22.
const hasEight = existsSync(new URL("node_modules", EIGHT)) && Number.parseInt(process.versions.node, 10) >= 22;

for (const [version, from] of [
  [7, import.meta.url],
  [8, EIGHT],
]) {
  describe.skipIf(version === 8 && !hasEight)(`undici ${version}`, () => {
    const load = () => createRequire(from)("undici");
    const viaRequest = async (...args) => (await load().request(...args)).body.json();
    const viaFetch = async (...args) => {
      const response = await load().fetch(...args);
      return response.headers.get("content-type") === "application/json" && response.json();
    };

    test.each([
      ["request", (url) => viaRequest(url + CHAT, POST)],
      ["fetch", (url) => viaFetch(url + CHAT, POST)],
      ["an Agent of its own", (url) => viaFetch(url + CHAT, { ...POST, dispatcher: new (load().Agent)() })],
      ["a Client", async (url) => (await new (load().Client)(url).request({ path: CHAT, ...POST })).body.json()],
      [
        "a global dispatcher that is set during the run",
        (url) => {
          load().setGlobalDispatcher(new (load().Agent)());
          return viaRequest(url + CHAT, POST);
        },
      ],
    ])("%s is recorded once, and played with the server gone", async (_, call) => {
      const upstream = await serve((_, response) => json(response, { ok: 1 }));
      const recorded = await record(() => call(upstream.url));
      upstream.server.close().closeAllConnections();
      expect(recorded).toMatchObject({ value: { ok: 1 }, sent: 1, misses: [], warnings: [] });
      expect(await replay(recorded.tape, () => call(upstream.url))).toMatchObject({ value: { ok: 1 }, misses: [] });
    });

    test("calls that wait in a warm pool are each taped once", async () => {
      const upstream = await serve((request, response) => json(response, String(request.body)));
      const dispatcher = new (load().Agent)({ connections: 1 });
      const calls = [CHAT, "/app", CHAT, CHAT];
      const work = () =>
        Promise.all(calls.map((path, at) => viaRequest(upstream.url + path, { ...POST, body: `${at}`, dispatcher })));
      await work();
      expect(await record(work)).toMatchObject({ value: ["0", "1", "2", "3"], sent: 3, misses: [], warnings: [] });
    });

    test("a ProxyAgent's call is taped under its origin", async () => {
      const upstream = await serve((_, response) => json(response, 1));
      const proxy = await serve((_, response) => json(response, 1));
      proxy.server.on("connect", (_, socket) => {
        socket.write("HTTP/1.1 200 OK\r\n\r\n");
        upstream.server.emit("connection", socket);
      });
      const dispatcher = new (load().ProxyAgent)(proxy.url);
      onTestFinished(() => dispatcher.destroy());
      const work = () => viaRequest(`http://model.invalid${CHAT}`, { ...POST, dispatcher });
      const { tape, warnings } = await record(work);
      expect([warnings, tape.exchanges.calls.map(({ request }) => request.url)]).toEqual([
        [],
        [`http://model.invalid${CHAT}`],
      ]);
      expect(await replay(tape, work)).toMatchObject({ value: 1, misses: [] });
    });

    test("its WebSocket is taped", async () => {
      const server = await serveWebSocket(echoTwice);
      const work = () =>
        new Promise((resolve) => new (load().WebSocket)(server.url).addEventListener("message", resolve));
      const { tape } = await record(work);
      server.stop();
      expect((await replay(tape, work)).value.data).toBe('{"type":"session.created"}');
    });

    test("what a MockAgent answers is not taped", async () => {
      const dispatcher = new (load().MockAgent)();
      dispatcher.disableNetConnect();
      dispatcher.get("http://model.invalid").intercept({ path: "/a" }).reply(200, "1");
      const { value, sent } = await record(() => viaRequest("http://model.invalid/a", { dispatcher }));
      expect([value, sent]).toEqual([1, 0]);
    });
  });
}
