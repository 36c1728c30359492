/** Each tool loads itself and gives `(directory, records, work)`, which runs `work` on its recording. */
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** The least that a replay can do: a stubbed `fetch` over a Map that it reads from disk. */
function floor(bodyOf) {
  return async () => async (directory, records, work) => {
    const path = join(directory, "calls.jsonl");
    const real = fetch;
    const lines = records ? [] : readFileSync(path, "latin1").split("\n");
    const replies = new Map(lines.map((line) => JSON.parse(line)));
    lines.length = 0;
    globalThis.fetch = async (url, init) => {
      if (records) replies.set(init.body, await (await real(url, init)).text());
      return new Response(bodyOf(replies.get(init.body)), { headers: { "content-type": "text/event-stream" } });
    };
    await work();
    if (!records) return;
    mkdirSync(directory, { recursive: true });
    writeFileSync(path, [...replies].map((pair) => JSON.stringify(pair)).join("\n"));
  };
}

function eventByEvent(text) {
  const bytes = Buffer.from(text);
  return new ReadableStream({
    start(controller) {
      for (let at = 0, end = 0; at < bytes.length; at = end) {
        end = text.indexOf("\n\n", at) + 2;
        controller.enqueue(bytes.subarray(at, end));
      }
      controller.close();
    },
  });
}

export const FLOORS = {
  "floor, one chunk": floor((text) => text),
  "floor, 50 chunks": floor(eventByEvent),
};

export const PEERS = {
  async SnapshotAgent() {
    const { SnapshotAgent, setGlobalDispatcher } = await import("undici");
    return async (directory, records, work) => {
      const snapshotPath = join(directory, "calls.json");
      const agent = new SnapshotAgent({ mode: records ? "record" : "playback", snapshotPath });
      setGlobalDispatcher(agent);
      if (!records) await agent.loadSnapshots();
      await work();
      if (records) await agent.saveSnapshots();
    };
  },

  async Polly() {
    const [core, adapter, persister] = await Promise.all(
      ["core", "adapter-fetch", "persister-fs"].map(async (name) => (await import(`@pollyjs/${name}`)).default),
    );
    return async (directory, records, work) => {
      const polly = new core.Polly("calls", {
        mode: records ? "record" : "replay",
        recordIfMissing: false,
        logLevel: "silent",
        adapters: [adapter.default ?? adapter],
        persister: persister.default ?? persister,
        persisterOptions: { fs: { recordingsDir: directory } },
      });
      await work();
      // Stopping writes the recording out, also after a replay, which a replay has no need of.
      if (records) await polly.stop();
    };
  },

  async "nock.back"() {
    const { back } = (await import("nock")).default;
    return async (directory, records, work) => {
      back.fixtures = directory;
      back.setMode(records ? "record" : "lockdown");
      const { nockDone } = await back("calls.json");
      await work();
      nockDone();
    };
  },
};

export const TOOLS = {
  async flowtape() {
    const { withTape } = await import("../../../dist/src/index.js");
    return (deck, records, work) => withTape({ deck, name: "calls", mode: records ? "record" : "replay" }, work);
  },
  ...PEERS,
  ...FLOORS,
};
