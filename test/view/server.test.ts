import { once } from "node:events";
import { appendFileSync, readdirSync, symlinkSync } from "node:fs";
import { request } from "node:http";
import { describe, expect, test, vi } from "vitest";
import { createProject, temporaryDirectory } from "../support/project.ts";
import {
  amendTape,
  EXAMPLE_FLOW,
  editInstructions,
  exampleProject,
  recordEventfulRun,
  startViewer,
  transcriptOf,
} from "./support.ts";

const REVISE = "tape?deck=tapes/docs&id=revise/revise-alpha";

/** Unlike `fetch`, this sends the path and the headers as they are given, after the viewer's token. */
async function ask(viewer, path, options = {}) {
  const { port, pathname } = new URL(viewer.url);
  const sent = request({ host: "127.0.0.1", port, path: pathname.slice(0, -1) + path, ...options });
  const [response] = await once(sent.end(), "response");
  return { status: response.statusCode, body: Buffer.concat(await response.toArray()).toString() };
}

describe("the server's rules", () => {
  test("it listens on 127.0.0.1 alone, for GET, under a local name", async () => {
    const viewer = await startViewer(exampleProject());
    const { hostname, port } = new URL(viewer.url);
    expect(hostname).toBe("127.0.0.1");
    for (const host of [`127.0.0.1:${port}`, `localhost:${port}`, "localhost:9000"]) {
      expect((await ask(viewer, "/api/index", { headers: { host } })).status).toBe(200);
    }
    for (const host of ["example.invalid", `localhost.example.invalid:${port}`, "127.0.0.1.example.invalid"]) {
      for (const path of ["/", "/api/index"]) expect((await ask(viewer, path, { headers: { host } })).status).toBe(403);
    }
    for (const method of ["POST", "PUT", "DELETE", "PATCH", "OPTIONS", "HEAD"]) {
      expect((await ask(viewer, "/api/index", { method })).status).toBe(405);
    }
    expect((await ask(viewer, "/api/freshness", { headers: { "sec-fetch-site": "cross-site" } })).status).toBe(403);
  });

  test("it serves nothing without the token in its address, which is new at each start", async () => {
    const project = exampleProject();
    const [viewer, other] = [await startViewer(project), await startViewer(project)];
    const [own, others] = [viewer, other].map(({ url }) => new URL(url).pathname);
    expect(own).toMatch(/^\/[0-9a-f]{32}\/$/);
    for (const root of ["/", others, `${own.slice(0, -2)}/`, `${own.slice(0, -1)}0/`]) {
      for (const rest of ["", "api/index", `api/${REVISE}`]) {
        const { status, body } = await ask(viewer, "", { path: root + rest });
        expect([status, JSON.parse(body)]).toEqual([403, { problem: expect.stringContaining("with its token") }]);
      }
    }
    expect((await ask(viewer, `/api/${REVISE}`)).body).toContain("revise-alpha");
  });

  test("it serves nothing outside its decks and runs", async () => {
    const project = exampleProject();
    project.write({ "private/revise/revise-alpha.json": { confidential: true } });
    project.write({ "private/deck.json": project.read("tapes/docs/deck.json") });
    symlinkSync(project.path("private/revise/revise-alpha.json"), project.path("tapes/docs/revise/linked.json"));
    const viewer = await startViewer(project);
    for (const path of [
      "/package.json",
      "/../package.json",
      "/api/constructor",
      "/api/%",
      "/api/deck?deck=private",
      "/api/run?run=private",
      "/api/tape?deck=tapes/docs/../../private&id=revise/revise-alpha",
      "/api/tape?deck=tapes/docs&id=../../private/revise/revise-alpha",
      "/api/tape?deck=tapes/docs&id=..%5C..%5Cpackage",
      "/api/tape?deck=tapes/docs&id=revise/a%00b",
      "/api/compare?deck=tapes/docs&id=../../private/revise/revise-alpha",
      "/api/text?of=text&hash=x",
    ]) {
      expect((await ask(viewer, path)).status, path).toBe(404);
    }
    expect((await viewer.get("tape?deck=tapes/docs&id=revise/linked")).problem).toContain("leads out of tapes/docs");
    for (const address of ["freshness", "changes?deck=tapes/docs", "words?deck=tapes/docs"]) {
      expect(JSON.stringify(await viewer.get(address)), address).not.toContain("confidential");
    }
  });

  test("it changes nothing, and a signal during the freshness check leaves no copy behind", async () => {
    const project = exampleProject();
    appendFileSync(project.path(EXAMPLE_FLOW), "await new Promise((resolve) => setTimeout(resolve, 1500));\n");
    const before = project.tree(".", { ignore: ["node_modules"] });
    const scratch = temporaryDirectory();
    const viewer = await startViewer({ startCli: (args) => project.startCli(args, { env: { TMPDIR: scratch } }) });
    const copies = () => readdirSync(scratch).filter((name) => name.startsWith("flowtape"));
    await viewer.get("changes?deck=tapes/docs");
    const checking = viewer.get("freshness").catch(() => {});
    await vi.waitFor(() => expect(copies()).not.toEqual([]), { timeout: 60_000 });
    viewer.child.kill("SIGINT");
    expect((await viewer.ended).code).toBe(0);
    await checking;
    expect(copies()).toEqual([]);
    expect(project.tree(".", { ignore: ["node_modules"] })).toEqual(before);
  });
});

describe("what it answers", () => {
  test("a stale tape comes with its changed line and its command", async () => {
    const viewer = await startViewer(editInstructions(exampleProject()));
    const [{ deck, tapes }] = (await viewer.get("freshness")).decks;
    expect(deck).toBe("tapes/docs");
    expect(tapes.filter(({ status }) => status !== "fresh")).toEqual([
      {
        id: "revise/revise-alpha",
        key: "revise-alpha",
        status: "changed",
        cause: expect.stringMatching(/^[0-9a-f]{8}$/),
        command: "flowtape rerecord tapes/docs --key revise-alpha",
        why: [
          {
            title: "instructions, line 1",
            patch:
              "-Add to notes/alpha.md what it leaves out: whisper\n+Add to notes/alpha.md all that it omits: whisper",
          },
        ],
      },
    ]);
  });

  test("tapes of several decks that one edit has reached share one cause, and one command accepts them", async () => {
    const project = createProject({
      "flow.ts": `import { task } from "flowtape";
        const say = task("say", { run: () => "old" });
        export const one = () => say("a");
        export const two = () => say("b");`,
    });
    for (const flow of ["one", "two"]) await project.cli(`run flow.ts:${flow} --record`);
    const { causes } = await (await startViewer(project.edit("flow.ts", "old", "new"))).get("freshness");
    expect(causes).toMatchObject([
      {
        tapes: [{ deck: "tapes/one" }, { deck: "tapes/two" }],
        accept: expect.stringMatching(/^flowtape accept tapes --cause/),
      },
    ]);
  });

  test("a flow's error names the project's file, not the scratch copy's", async () => {
    const project = exampleProject();
    const read = 'import { readFileSync as open } from "node:fs";\nopen(process.cwd() + "/data/gone.txt");\n';
    appendFileSync(project.path(EXAMPLE_FLOW), read);
    const [{ note }] = (await (await startViewer(project)).get("freshness")).decks;
    expect(note).toContain("open 'data/gone.txt'");
  });

  test("--no-freshness runs none of the project's code", async () => {
    const viewer = await startViewer(exampleProject(), "--no-freshness");
    expect((await viewer.get("index")).checksFreshness).toBe(false);
    expect((await ask(viewer, "/api/freshness")).status).toBe(404);
  });

  test("damage shows where it is, and the rest works", async () => {
    const project = exampleProject();
    const [{ transcript, files }] = project.readJson("tapes/docs/revise/revise-alpha.json").attempts;
    project.remove(...[transcript, files[0].after.hash].map((hash) => `tapes/docs/_blobs/${hash.slice(0, 2)}/${hash}`));
    project.write({ "tapes/docs/report/report.json": "{", "tapes/docs/deck.json": "[", "runs/bad/run.json": "" });
    const viewer = await startViewer(project);
    const rows = await viewer.get("rows?deck=tapes/docs");
    expect(rows.filter((row) => !row.stop).map((row) => row.key)).toEqual(["report"]);
    expect(rows).toHaveLength(9);
    expect((await viewer.get("tape?deck=tapes/docs&id=report/report")).problem).toContain("report.json is corrupt");
    expect((await viewer.get("deck?deck=tapes/docs")).warnings[0]).toContain("deck.json is corrupt");
    expect((await viewer.get("index")).runs).toEqual([{ run: "runs/bad", state: "corrupt" }]);
    const [attempt] = (await viewer.get(REVISE)).attempts;
    expect(attempt.output.text).toBe("I added whisper.");
    expect(attempt.transcript.problem).toContain("is missing");
    expect(attempt.files[0].note).toContain("is missing");
  });

  test("a field over 128 KB comes as its ends and its size, and whole on request", async () => {
    const project = exampleProject();
    const long = `start ${"😀".repeat(40_000)} end`;
    amendTape(project, "revise/revise-alpha", () => ({ attempt: { output: long, message: "m".repeat(128 * 1024) } }));
    const viewer = await startViewer(project);
    const [{ output, message }] = (await viewer.get(REVISE)).attempts;
    expect(message).toHaveLength(128 * 1024);
    expect(output.text).toMatchObject({
      start: expect.stringMatching(/^start (😀)+$/u),
      end: expect.stringMatching(/^(😀)+ end$/u),
      bytes: 160_010,
    });
    expect(await viewer.get(output.text.address)).toBe(long);
    expect(JSON.stringify(await viewer.get("rows?deck=tapes/docs")).length).toBeLessThan(5000);

    amendTape(project, "revise/revise-alpha", () => ({ attempt: { output: `${long}!` } }));
    expect((await viewer.get(output.text.address)).problem).toContain("has changed");
  });

  test("a tool's result joins its call, and control characters are spelled out", async () => {
    const project = exampleProject();
    const events = [
      { type: "tool_call", id: "a", name: "Read", input: { path: "a.js" } },
      { type: "tool_call", id: "b", name: "Bash", input: { command: "false" } },
      { type: "tool_result", id: "b", text: "\u001b[31mno\u202e", failed: true },
      { type: "tool_result", id: "a", text: "one" },
    ];
    amendTape(project, "revise/revise-alpha", (blobs) => ({
      attempt: { transcript: blobs.put(transcriptOf(events)) },
    }));
    expect((await (await startViewer(project)).get(REVISE)).attempts[0].transcript).toMatchObject([
      { label: "Read", gist: "a.js", result: "one" },
      { label: "Bash", gist: "false", result: "\\u001b[31mno\\u202e", failed: true },
    ]);
  });

  test("a run directory brings its deck, and a live task its own tape", async () => {
    const project = createProject();
    await recordEventfulRun(project);
    const viewer = await startViewer(project, "runs/release");
    expect((await viewer.get("index")).decks).toEqual([{ deck: "tapes/release", tapes: 2 }]);
    const run = await viewer.get("run?run=runs/release");
    expect(run).toMatchObject({ state: "ok", deck: "tapes/release", costUsd: 0.04 });
    const task = (key) => run.tasks.find((each) => each.key === key);
    expect(task("plan").starts).toHaveLength(2);
    expect(task("count").parent).toBe("ask");
    const [{ exchanges }] = (await viewer.get(`capture?run=runs/release&id=${task("ask").captureId}`)).attempts;
    expect(exchanges[0].steps.map((step) => step.gist)).toEqual([
      "model: claude-test, stream: true",
      "What is one and one?",
      "Let me add.",
      '{"a":1}',
    ]);
    expect(JSON.parse(await viewer.get(exchanges[0].bodies[0].address)).model).toBe("claude-test");
  });

  test("tapes that were added, removed or changed since a revision are told apart", async () => {
    const project = exampleProject().remove("tapes/docs/report");
    amendTape(project, "review/review-beta", () => ({ unit: "gamma", key: "review-gamma" }));
    amendTape(project, "revise/revise-alpha", () => ({ attempt: { output: "I added more." } }));
    const viewer = await startViewer(project.commit(), "--against", "HEAD~1");
    const { tapes, unchanged } = await viewer.get("changes?deck=tapes/docs&against=HEAD~1");
    expect(tapes.map(({ key, change }) => `${key} ${change}`)).toEqual([
      "report removed",
      "review-gamma added",
      "revise-alpha changed",
    ]);
    expect(unchanged).toBe(7);
    const compare = (id) => viewer.get(`compare?deck=tapes/docs&against=HEAD~1&id=${id}`);
    expect((await compare("revise/revise-alpha")).sections).toEqual([
      { title: "Output", isDetail: false, patch: "@@ -1,1 +1,1 @@\n-I added whisper.\n+I added more." },
    ]);
    expect((await compare("report/report")).after).toBeUndefined();
    expect((await viewer.get("changes?deck=tapes/docs&against=--all")).problem).toContain("is not a commit");
  });
});

describe("the command", () => {
  test.each([
    ["nowhere", "nowhere is not a directory"],
    ["--port 70000", "70000 is not a port"],
    ["--against nothing", "nothing is not a commit"],
    ["--out a.html --port 1", "cannot be used with"],
    ["--out package.json", "package.json exists, and is not a page that flowtape wrote"],
  ])("view %s cannot start", async (args, message) => {
    const project = createProject();
    const { code, stderr } = await project.cli(`view ${args}`);
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(project.readJson("package.json")).toEqual({ type: "module" });
  });

  test("a port in use is named, and --json gives the address", async () => {
    const project = createProject();
    const viewer = await startViewer(project, "--json");
    await vi.waitFor(() => expect(JSON.parse(viewer.output.stdout)).toEqual({ ok: true, url: viewer.url }));
    const { port } = new URL(viewer.url);
    expect(await project.cli(`view --port ${port}`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`port ${port} is in use`),
    });
  });

  test("--out writes one file, and replaces its own", async () => {
    const project = exampleProject();
    for (const _ of [1, 2]) {
      const { json } = await project.cli("view --out out/report.html --no-freshness --json");
      expect(json).toEqual({
        ok: true,
        file: "out/report.html",
        bytes: Buffer.byteLength(project.read("out/report.html")),
      });
    }
    expect(readdirSync(project.path("out"))).toEqual(["report.html"]);
  });

  test("the library serves the same page, and lets the process end once it is closed", async () => {
    const project = exampleProject().write({
      "use.mjs": `import { view } from "flowtape";
        const viewer = await view("tapes", { port: 0 });
        console.log(JSON.stringify(await (await fetch(viewer.url + "api/freshness")).json()));
        await viewer.close();`,
    });
    const { code, json } = await project.node(["use.mjs"]);
    expect([code, json.decks[0].tapes.length]).toEqual([0, 9]);
  });
});
