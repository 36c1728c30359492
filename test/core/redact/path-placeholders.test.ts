import { spawnSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { PathPlaceholders } from "../../../src/core/redact/path-placeholders.ts";
import { exchange, post, replay, store } from "../../http/support/taping.ts";
import { CLI, createProject, REPOSITORY } from "../../support/project.ts";

const ELSEWHERE = "/home/someone/project";
const placesIn = (directory, onDoubt) => new PathPlaceholders({ workspace: [directory] }, onDoubt);

describe.each(["/app", "/usr/src/app", "/app/backend"])("recorded in %s and replayed elsewhere", (app) => {
  const lookalikes = [
    `WORKDIR ${app}`,
    `GET ${app}/login`,
    `import Page from '@${app}/page'`,
    `<a href="${app}/a.html">`,
  ];

  test.each(lookalikes)("a prompt that holds %s matches, and a reply that holds it is unchanged", async (text) => {
    const doubts = [];
    const tape = store([exchange({ text }, { text })], { places: placesIn(app, (doubt) => doubts.push(doubt)) });
    const { value } = await replay(tape, async () => (await post({ text })).json());
    expect([value, doubts]).toEqual([{ text }, []]);
  });

  test("a path that is named as one moves", async () => {
    const reply = (directory) => ({ cwd: directory, input: { file_path: `${directory}/new.ts` } });
    const tape = store([exchange(`Working directory: ${app}`, reply(app))], { places: placesIn(app) });
    const { value } = await replay(tape, async () => (await post(`Working directory: ${ELSEWHERE}`)).json());
    expect(value).toEqual(reply(ELSEWHERE));
  });

  test("a mention that nothing explains stays, with one warning", () => {
    const doubts = [];
    const text = `see ${app}/pricing and ${app}/pricing`;
    expect(placesIn(app, (doubt) => doubts.push(doubt)).hide(text)).toBe(text);
    expect(doubts).toEqual([expect.stringContaining(`cannot tell whether ${app}/pricing is a path`)]);
  });
});

// `/srv` stands for `/app` here: it is as common a name, and most systems have it, so a project can be mounted there.
const IN_SRV = ["-rm", "sh", "-c", 'mount --bind "$PWD" /srv && cd /srv && exec "$@"', "sh"];
const canMount = !REPOSITORY.startsWith("/srv") && spawnSync("unshare", [...IN_SRV, "true"]).status === 0;

test.skipIf(!canMount)(
  "a flow that is recorded in /srv stays fresh elsewhere, where only real paths move",
  async () => {
    const project = createProject({
      "src/index.js": "",
      "flow.mjs": `import { writeFileSync } from "node:fs";
      import { task } from "flowtape";
      const build = task("build", {
        changes: ["out.txt"],
        run: ({ params, cwd }) => (writeFileSync("out.txt", "x"), [...params.texts, cwd + "/out.txt"]),
      });
      export const flow = () =>
        build({ texts: ["WORKDIR /srv", "GET /srv/login", "'@/srv/page'", "try /srv/pricing", process.cwd() + "/src/index.js"] });`,
    });
    const flow = ["run", "flow.mjs:flow", "--json"];
    const recorded = await project.start("unshare", [...IN_SRV, process.execPath, CLI, ...flow, "--record"]).ended;
    expect(recorded.json.warnings).toEqual([expect.stringContaining("cannot tell whether /srv/pricing is a path")]);

    const { json } = await project.remove("out.txt").cli([...flow, "--replay", "--strict"]);
    const unchanged = ["WORKDIR /srv", "GET /srv/login", "'@/srv/page'", "try /srv/pricing"];
    expect(json).toMatchObject({
      ok: true,
      value: [...unchanged, project.path("src/index.js"), project.path("out.txt")],
    });
  },
);
