import * as fs from "node:fs";
import { join as joinPath } from "node:path";
import { agentTask, partial, task } from "flowtape";
import { z } from "zod";
import { ask, converse } from "./client.mjs";

const tree: z.ZodType = z.lazy(() => z.object({ children: z.array(tree) }));

/** Every kind of value, as params and as output, and many kinds of schema. */
const echo = task("echo", {
  params: z.looseObject({
    name: z.string().min(1).max(20).regex(/^\w+$/).describe("a name"),
    mail: z.email().optional(),
    count: z.int().positive().default(1),
    ratio: z.coerce.number().multipleOf(0.5).nullable(),
    level: z.enum(["low", "high"]).catch("low"),
    shape: z.discriminatedUnion("type", [z.object({ type: z.literal("dot") }), z.strictObject({ type: z.literal("line") })]),
    pair: z.tuple([z.boolean(), z.bigint()]).readonly(),
    byName: z.record(z.string(), z.date()),
    map: z.map(z.string(), z.set(z.number())),
    length: z.string().refine((text) => text !== "").transform((text) => text.length),
    tree: tree.optional(),
  }),
  outsideState: () => ({ schema: 7 }),
  run: ({ params, cwd }) => ({ ...params, place: joinPath(cwd, "src") }),
});

const WEIGHTS = new Map<string, number>([["a", 1_000]]);
WEIGHTS.set("b", 0x10);

class Tally {
  static #made = 0;
  total = 0n;
  add(...amounts: number[]): this {
    for (const amount of amounts) this.total += BigInt(amount ** 2);
    return this;
  }
  static get made() {
    return ++Tally.#made;
  }
}

async function* letters({ text = "", ...rest }: { text?: string; upper?: boolean }) {
  outer: for (let at = 0; at < text.length; at++) {
    switch (true) {
      case /[^a-z]/iu.test(text[at]!):
        continue outer;
      default:
        yield rest?.upper ? text[at].toUpperCase() : (text[at] as string);
    }
  }
}

/** Many kinds of syntax. */
const count = task("count", {
  inputs: ["src/{unit}.txt"],
  normalize: ({ text }) => ({ text }),
  async run({ unit, params }) {
    const tally = new Tally();
    try {
      for await (const letter of letters({ text: params.text })) tally.add(WEIGHTS.get(letter) ?? -1);
    } finally {
      void Tally.made;
    }
    const [first, , third = null] = [...String(tally.total)];
    return `${unit}: ${tally.total} (${first}${third})`;
  },
});

const build = task("build", {
  retries: 1,
  inputs: ["src/alpha.txt"],
  changes: ["out/**", "old.txt", "src/alpha.txt"],
  run: async ({ attempt, log, save }) => {
    fs.mkdirSync("out/empty", { recursive: true });
    fs.writeFileSync("out/run.sh", `echo ${attempt}\n`, { mode: 0o755 });
    if (attempt === 1) throw Object.assign(new RangeError("not yet"), { code: "E_EARLY" });
    fs.writeFileSync("out/bytes.bin", new Uint8Array([0, 255]));
    fs.symlinkSync("run.sh", "out/link");
    fs.appendFileSync("src/alpha.txt", "third line\r\n");
    fs.rmSync("old.txt");
    log("steps", { attempt });
    save("state", { built: true });
    return partial(await count("beta", { text: "nested" }), "one step is left");
  },
});

const chat = task("chat", { version: 2, run: ({ unit }) => converse(unit) });

const refuse = task("refuse", {
  run: () => {
    throw Object.assign(new TypeError("no such thing"), { code: "E_NONE" });
  },
});

export const summarize = agentTask("summarize", {
  instructions: ({ unit }) => `Summarize ${unit}\nin one point.`,
  sources: ["prompt.md"],
  inputs: ["src/{unit}.txt"],
  changes: ["notes/{unit}.md"],
  output: z.object({ points: z.array(z.string()) }).meta({ examples: [{ points: ["a"] }] }),
  validators: { notEmpty: ({ points }) => (points.length > 0 ? [] : ["one point expected"]) },
});

export const VALUES = {
  name: "frozen",
  ratio: 1.5,
  level: "high",
  shape: { type: "dot" },
  pair: [true, 2n ** 70n],
  byName: { born: new Date("2020-01-02T03:04:05Z") },
  map: new Map([["z", new Set([2, 1])], ["ä", new Set()]]),
  odd: [undefined, Number.NaN, -0, -Infinity, Buffer.from("hi"), new Int16Array([-2]), { $type: "mine" }, "{{flowtape:x}}"],
};

export async function everything({ units }: { units: string[] }) {
  const echoed = await echo({ ...VALUES, length: "four" }, { key: "Values & more" });
  const counts = [];
  for (const text of ["a b", "abc"]) {
    counts.push(await count("alpha", { text: `${text} ${process.env.FROZEN_TOKEN ?? "unset"}`, at: Date.now() }));
  }
  const { stop, cause } = await refuse.settle("Über/CON");
  const built = await build();
  const summaries = await Promise.all(units.map((unit) => summarize(unit)));
  const failure = [stop, cause.name, cause.message, cause.code];
  return { echoed, counts, failure, built, summaries, chat: await chat("flow"), own: await ask("own") };
}

export const notes = async () => [await summarize("beta"), await chat("notes")];
