import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { forkProject } from "../run/fork/support.ts";

import { sized, spread } from "./support/size.ts";

const NAMES = ["x", "y", "z"];
const FILES = Array.from({ length: 40 }, (_, at) => at);
const FLOW = `
  console.error("begun");
  const work = (name) => "for n in ${FILES.join(" ")}; do echo " + name + " >> " + name + "/$n; done; git commit -qm " + name + " " + name;
  const forks = await Promise.all(${JSON.stringify(NAMES)}.map((name) => fork(name, () => run("edit", work(name)))));
  console.error("merging");
  for (const one of forks) await one.merge();
`;

const KILLS = ["begun", "merging"].flatMap((after) =>
  spread(sized({ short: 3, full: 25 }), 400).map((ms) => [ms, after]),
);

test.for(KILLS)("a kill %i ms after a run with forks says %s loses nothing", async ([ms, after]) => {
  const files = Object.fromEntries(NAMES.flatMap((name) => FILES.map((at) => [`${name}/${at}`, "start\n"])));
  const { project, env, tmp, cli, main } = forkProject(FLOW, files, {
    declarations: "export const nothing = () => {};",
  });
  project.write({ "a.txt": "edited\n", "b.txt": "staged\n", "new.txt": "untracked\n" }).git("add", "b.txt");
  const { child, output, ended } = project.startCli("run flow.ts:main --record", { env });
  await vi.waitFor(() => expect(output.stderr).toContain(after), {
    timeout: 60_000,
    interval: 2,
  });
  await sleep(ms);
  child.kill("SIGKILL");
  await ended;
  await vi.waitFor(
    () => expect(fs.readdirSync(tmp).filter((name) => name.startsWith("flowtape-forks"))).toEqual([]),
    30_000,
  );
  expect((await cli("run flow.ts:nothing")).code).toBe(0);

  expect(["a.txt", "b.txt", "new.txt"].map((path) => project.read(path))).toEqual([
    "edited\n",
    "staged\n",
    "untracked\n",
  ]);
  expect(project.git("show", ":b.txt")).toBe("staged");
  for (const name of NAMES) {
    const contents = new Set(FILES.map((at) => project.read(`${name}/${at}`)));
    expect(contents.size, "a merge is whole or absent").toBe(1);

    if (project.git("log", "--format=%s").includes(`${name}\n`)) expect([...contents]).toEqual([`start\n${name}\n`]);
  }
  expect([project.git("for-each-ref", "--format=%(refname)"), project.git("fsck", "--no-dangling")]).toEqual([
    "refs/heads/main",
    "",
  ]);
  expect(Object.keys(project.tree(".git")).filter((path) => /\.lock$|^worktrees/.test(path))).toEqual([]);
  project.git("checkout", "HEAD", "--", ...NAMES);
  await main("--record-missing --scratch");
  await main("--replay --strict --scratch");
});
