import { readdirSync, writeFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { exec, prune, verify } from "../../src/index.ts";
import { amended, amendmentBetween } from "../../src/tape/amendments.ts";
import { Deck } from "../../src/tape/deck.ts";
import { countingModel } from "../support/counting-model.ts";
import { counted, createWorkspace, inTurn } from "../support/runs.ts";

/** Runs each step on a branch of its own, and merges the branches. Gives the files that both changed. */
async function mergeBranches(workspace, ours, theirs) {
  workspace.commit().git("branch", "base");
  const changed = [];
  for (const [name, step] of Object.entries({ ours, theirs })) {
    workspace.git("checkout", "-q", "-b", name, "base");
    await step();
    changed.push(workspace.commit().git("diff", "--name-only", "base").split("\n"));
  }
  workspace.git("merge", "-q", "-m", "Merge", "ours");
  return changed[0].filter((path) => changed[1].includes(path));
}

test("two branches each record one more task, change no file in common, and all of both play in order", async () => {
  const workspace = createWorkspace({ "units/a": "", "units/z": "" });
  const look = counted("look", ({ unit, cwd }) => {
    writeFileSync(`${cwd}/stray-${unit}`, "");
    return unit;
  });
  const flow = () => inTurn(readdirSync(workspace.path("units")), look);
  const add = (unit) => () => workspace.write({ [`units/${unit}`]: "" }).recordMissing(flow);
  await workspace.record(flow);
  expect(await mergeBranches(workspace, add("b"), add("c"))).toEqual([]);

  expect(await workspace.replay(flow, { strict: true })).toMatchObject({ ok: true, value: ["a", "b", "c", "z"] });
  expect(look.runs).toHaveLength(4);
  const deck = new Deck(workspace.path("tapes/demo"));
  const { order } = deck.manifest();
  expect([order[0], order.slice(1, 3).sort(), order[3]]).toEqual([
    "look/look-a",
    ["look/look-b", "look/look-c"],
    "look/look-z",
  ]);
  expect(deck.undeclared().created).toEqual(["stray-a", "stray-b", "stray-c", "stray-z"]);
  expect(await verify("tapes", { cwd: workspace.root })).toMatchObject({ ok: true, warnings: [] });

  await workspace.record(flow);
  expect(workspace.exists("tapes/demo/_amendments")).toBe(false);
  expect(workspace.readJson("tapes/demo/deck.json").order).toHaveLength(4);
});

async function commandDeck() {
  const workspace = createWorkspace({
    "ask.mjs": `import { writeFileSync } from "node:fs";
      const answers = [];
      for (const content of process.env.PROMPTS?.split(" ") ?? process.argv.slice(2)) {
        const body = JSON.stringify({ model: "m", messages: [{ role: "user", content }] });
        const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
        answers.push((await response.json()).choices?.[0].message.content);
      }
      writeFileSync("answers", answers.join());`,
    ".gitignore": "answers\n",
  });
  vi.stubEnv("OPENAI_BASE_URL", (await countingModel()).urls.OPENAI_BASE_URL);
  const ask = async (mode, ...words) => {
    const options = { [mode]: "tapes/t", cwd: workspace.root, stdio: "ignore" };
    expect(await exec([process.execPath, "ask.mjs", ...words], options)).toMatchObject({ ok: true });
    return workspace.read("answers");
  };
  return { workspace, ask, deck: new Deck(workspace.path("tapes/t")) };
}

test("two branches each record one more exec request, change no file in common, and all of both play", async () => {
  const { workspace, ask, deck } = await commandDeck();
  await ask("record", "a");
  const steps = ["b", "c"].map((word) => () => ask("recordMissing", "a", word));
  expect(await mergeBranches(workspace, ...steps)).toEqual([]);
  expect(await ask("replay", "c", "a", "b")).toBe("c #3,a #1,b #2");
  // Neither branch's command makes all the requests, so neither may decide what is unused.
  expect(deck.manifest().command).toBeUndefined();

  await ask("record", "b");
  expect(workspace.git("diff", "--name-only").split("\n")).toEqual([expect.stringMatching(/command~1-\w+\.json$/)]);
  expect(await ask("replay", "a", "b", "c")).toBe("a #1,b #4,c #3");
  await ask("record", "a", "b", "c");
  expect(deck.ids()).toEqual(["_traffic/command"]);
  expect(await ask("replay", "a", "b", "c")).toBe("a #5,b #6,c #7");
});

test("only prune --exchanges removes a part that the last run did not use", async () => {
  const { workspace, ask, deck } = await commandDeck();
  const askAll = (mode, prompts) => {
    vi.stubEnv("PROMPTS", prompts);
    return ask(mode);
  };
  await askAll("record", "old");
  await askAll("recordMissing", "new");
  await prune("tapes", { cwd: workspace.root, yes: true });
  expect(deck.ids()).toHaveLength(2);
  await prune("tapes", { cwd: workspace.root, yes: true, exchanges: true });
  expect(deck.ids()).toHaveLength(1);
  expect(await askAll("replay", "new")).toBe("new #2");
});

test("an amendment turns any order into any other, and two from one base lose no new tape", () => {
  let seed = 7;
  const random = () => {
    seed = (seed * 48271) % 2147483647;
    return seed / 2147483647;
  };
  const some = (ids) => ({
    order: [...ids]
      .filter(() => random() < 0.7)
      .map((id) => [random(), id])
      .sort(([a], [b]) => a - b)
      .map(([, id]) => id),
  });
  for (let round = 0; round < 500; round++) {
    const [base, ours, theirs] = [some("abcdef"), some("abcdefwx"), some("abcdefyz")];
    const [first, second] = [ours, theirs].map((side) => amendmentBetween(base, side) ?? {});
    expect(amended(base, first).order).toEqual(ours.order);
    const added = [...ours.order, ...theirs.order].filter((id) => !base.order.includes(id));
    expect(amended(amended(base, first), second).order).toEqual(expect.arrayContaining(added));
  }
});

test("the advice for a conflict in deck.json keeps both sides", () => {
  const workspace = createWorkspace({ "t/deck.json": "<<<<<<< ours\n=======\n>>>>>>> theirs\n" });
  expect(() => new Deck(workspace.path("t")).manifest()).toThrow('in "order" keep the lines of both sides');
});
