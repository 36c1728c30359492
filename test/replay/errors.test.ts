import { expect, test } from "vitest";
import { MADE_UP_KEY } from "../support/counting-model.ts";
import { counted, createWorkspace } from "../support/runs.ts";

/** Records a task that throws `thrown`, and replays it. The flow gives what `look` makes of the error. */
async function replayed(thrown, look = (error) => error) {
  const workspace = createWorkspace();
  const broken = counted("broken", () => Promise.reject(thrown));
  const flow = () => broken().catch(({ cause }) => look(cause));
  const recorded = await workspace.record(flow);
  const report = await workspace.replay(flow, { strict: true });
  expect(broken.runs).toHaveLength(1);
  return { ...report, recorded, workspace };
}

test("a flow that branches on an error's status and causes takes the same branch in a replay", async () => {
  class NotFound extends Error {
    body = { retryAt: new Date(5) };
    get status() {
      return 404;
    }
  }
  const socket = Object.assign(new TypeError("reset", { cause: "by the peer" }), { code: "ECONNRESET" });
  const look = ({ status, body, cause }) => [status, body, cause instanceof TypeError, cause.code, cause.cause];
  const { value, recorded, warnings } = await replayed(new NotFound("gone", { cause: socket }), look);
  expect(value).toEqual([404, { retryAt: new Date(5) }, true, "ECONNRESET", "by the peer"]);
  expect([recorded.value, warnings]).toEqual([value, []]);
});

test.each([["text"], [{ status: 418, detail: [1] }]])(
  "plain data that was thrown comes back as it was: %j",
  async (thrown) => {
    expect((await replayed(thrown)).value).toEqual(thrown);
  },
);

test("an error that is its own cause replays", async () => {
  const error = new Error("round");
  error.cause = error;
  expect((await replayed(error, ({ message }) => message)).value).toBe("round");
});

test("a field that a tape cannot hold is warned of only when the flow reads it", async () => {
  const error = Object.assign(new Error("no"), { response: { status: 503, headers: new Headers({ a: "b" }) } });
  expect(await replayed(error, ({ response }) => response.status)).toMatchObject({ value: 503, warnings: [] });
  expect(await replayed(error, ({ response }) => response.headers?.get("a") ?? "lost")).toMatchObject({
    value: "lost",
    warnings: [expect.stringContaining("response.headers is not plain data")],
  });
});

test("a secret in an error's fields or causes is not on the tape", async () => {
  const error = Object.assign(new Error("no", { cause: new Error(`with ${MADE_UP_KEY}`) }), { sent: [MADE_UP_KEY] });
  const { workspace } = await replayed(error, ({ message }) => message);
  expect(workspace.tape("broken/broken").attempts[0].error.causes).toHaveLength(1);
  expect(JSON.stringify(workspace.tree("tapes"))).not.toContain(MADE_UP_KEY);
});
