import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { isAlive } from "../../src/core/process/process-tree.ts";
import { Services } from "../../src/run/services.ts";
import { directory, node } from "../adapters/support.ts";

const never = new AbortController().signal;
const IDLE = "setInterval(() => {}, 1000);";

function servicesOf(db) {
  const root = directory();
  const lines = [];
  const services = new Services({ services: { db } }, root, (line) => lines.push(line));
  onTestFinished(() => services.stop());
  return { services, root, lines };
}

async function listening() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { port: server.address().port, close: () => new Promise((resolve) => server.close(resolve)) };
}

test.each(["url", "port", "command", "log"])("starts once, is awaited by its %s, and stops", async (check) => {
  const { port, close } = await listening();
  await close();
  const ready = { url: `http://127.0.0.1:${port}/up`, port, command: ["test", "-e", "up"], log: /^ready \d+$/m };
  const source = `const fs = require("fs"); fs.appendFileSync("pids", process.pid + " ");
    setTimeout(() => { fs.writeFileSync("up", ""); require("http").createServer((_, r) => r.end()).listen(${port}, "127.0.0.1"); console.error("ready 1") }, 150)`;
  const { services, root, lines } = servicesOf({ command: node(source), ready: { [check]: ready[check] } });
  await services.require([], never);
  expect(existsSync(join(root, "pids"))).toBe(false);
  await Promise.all([services.require(["db"], never), services.require(["db"], never)]);
  expect(existsSync(join(root, "up"))).toBe(true);
  expect(lines).toEqual([expect.stringContaining("[service] db is ready")]);
  const pids = readFileSync(join(root, "pids"), "utf8").trim().split(" ").map(Number);
  expect(pids.map(isAlive)).toEqual([true]);
  await services.stop();
  expect(pids.map(isAlive)).toEqual([false]);
});

test.each([
  [
    { command: node('console.error("no disk"); process.exit(3)'), ready: { log: "up" } },
    /exited with code 3 before it was ready\n {2}its last output:\n {4}no disk/,
  ],
  [
    { command: node(IDLE), ready: { log: "up" }, timeoutMs: 100 },
    /was not ready after 100 ms: it has not printed "up"/,
  ],
  [{ command: ["no-such-program"] }, /the service "db": cannot start "no-such-program"/],
])("a service that does not come up is explained: %#", async (config, message) => {
  await expect(servicesOf(config).services.require(["db"], never)).rejects.toThrow(message);
});

test("another program on its port does not pass for the service", async () => {
  const { port, close } = await listening();
  onTestFinished(close);
  const { services } = servicesOf({ command: node(IDLE), ready: { port } });
  await expect(services.require(["db"], never)).rejects.toThrow(`something already answers at port ${port}`);
});

test("a service that has died fails the next task", async () => {
  const { services } = servicesOf({ command: node("process.exit(4)") });
  await vi.waitFor(() => expect(services.require(["db"], never)).rejects.toThrow("code 4 during the run"), {
    timeout: 30_000,
  });
});

test("an abort ends the wait, and a mistyped name is named", async () => {
  const { services } = servicesOf({ command: node(IDLE), ready: { log: "up" } });
  await expect(services.require(["db"], AbortSignal.timeout(20))).rejects.toMatchObject({ name: "TimeoutError" });
  await expect(services.require(["bd"], never)).rejects.toThrow('did you mean "db"?');
});
