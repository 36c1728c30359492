/**
 * Every command on 3, 100 and 1,000 tapes, tests, calls or files, as Markdown. Run `npm run build` first. Each is timed
 * once, as most change what they work on. Arguments name the groups to measure; the default is all.
 */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { CLI, committed, environment, filesOf, here, node, project, says, startModel } from "./flows/harness.mjs";
import { table, verdict } from "./tables.mjs";

const SIZES = [3, 100, 1000];
const MOST_GROWTH = 10;

await startModel();

/** By command, its time for each size. */
const times = new Map();

/** Gives a function that runs flowtape there and checks what it prints. With a `name`, the time goes into that row. */
function flowtapeIn(cwd) {
  return (name, words, expected, { code = 0, input } = {}) => {
    const began = performance.now();
    const options = { cwd, env: environment, input, encoding: "utf8", maxBuffer: 2 ** 30 };
    const { status, stdout, stderr } = spawnSync(process.execPath, [CLI, ...words.split(" ")], options);
    if (name) times.set(name, [...(times.get(name) ?? []), performance.now() - began]);
    assert.equal(status, code, `flowtape ${words}\n${stdout.slice(-1000)}${stderr.slice(-1000)}`);
    says(expected)(stderr + stdout);
    return stdout;
  };
}

function edit(path, from, to) {
  writeFileSync(path, readFileSync(path, "utf8").replace(from, to));
}

/** The addresses of all that an exported page holds. */
function contentsOfPage(directory) {
  const [, packed] = /id="contents">([^<]*)/.exec(readFileSync(join(directory, "runs/page.html"), "utf8"));
  return String(gunzipSync(Buffer.from(packed, "base64")));
}

/** Each task reads a page, asks the model, and writes a note. */
function notesProject(name, count) {
  const directory = project(`${name}-${count}`, {
    ...filesOf(count, (at) => [`pages/p${at}.md`, `Page ${at}\n${"A line of an ordinary page.\n".repeat(40)}`]),
    "notes.ts": readFileSync(here("notes.ts"), "utf8"),
    "prompt.md": "Summarize this page.\n",
    ".gitignore": "node_modules\nnotes\n",
  });
  return committed(directory);
}

const GROUPS = {
  deck(count) {
    const directory = notesProject("deck", count);
    const flowtape = flowtapeIn(directory);
    const [all, fewer] = [count, count - Math.floor(count / 2)].map((pages) => JSON.stringify({ pages }));
    flowtape("`run --record`", `run notes.ts:main --record --kwargs ${all}`, `recorded ${count} tapes`);
    committed(directory);
    flowtape("`run --replay`", "run notes.ts:main --replay --strict", `${count} played`);
    flowtape("`check`", "check notes.ts:main", "check ok");
    flowtape("`verify`", "verify", `${count} tapes`);
    flowtape("`show --all`", "show tapes/main --all", `note-p${count - 1}`);
    flowtape("`faults` of one task", "faults --key note-p1 --only rate_limit,truncate", "2 trials: 2 recovered");

    edit(join(directory, "prompt.md"), "Summarize", "Sum up");
    const { causes } = JSON.parse(flowtape("`freshness`, all stale", "freshness --json", "changed", { code: 1 }));
    flowtape("`rerecord --dry-run`", "rerecord --dry-run", `${count} tapes`);
    flowtape("`accept`", `accept --cause ${causes[0].id} --reason reworded`, `accepted ${count > 3 ? count : "note"}`);
    flowtape("`diff`", "diff --against HEAD", `${count} tapes differ`);
    edit(join(directory, "prompt.md"), "Sum up", "Shorten");
    flowtape("`rerecord`", "rerecord --yes", `${count} tapes`);
    flowtape("`view --out`, all changed", "view --out runs/page.html", "page.html");
    says(`note-p${count - 1}`)(contentsOfPage(directory));

    flowtape("", `run notes.ts:main --record-missing --kwargs ${fewer}`, "played");
    flowtape("`prune` of half", "prune --yes", `deleted ${Math.floor(count / 2)} unused`);
    edit(join(directory, "notes.ts"), '"note"', '"digest"');
    flowtape("`mv --kind`", "mv tapes/main --kind note --to digest", "digest-p1");
  },

  suite(count) {
    const perFile = Math.min(count, 5);
    const decks = count / perFile;
    const tests = (file) => `import { test } from "vitest";
      for (let n = 0; n < ${perFile}; n++) test("asks ${file} " + n, async () => {
        const body = JSON.stringify({ model: "bench", messages: [{ role: "user", content: process.env.ASK + " ${file} " + n }] });
        await (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body })).text();
      });`;
    const directory = project(`suite-${count}`, {
      ...filesOf(decks, (at) => [`test/t${at}.test.js`, tests(at)]),
      "vitest.config.js": 'import { flowtape } from "flowtape/vitest"; export default { plugins: [flowtape()] };',
      ".gitignore": "node_modules\n",
    });
    const record = (ask) => {
      Object.assign(environment, { ASK: ask, FLOWTAPE_MODE: "record" });
      says(`${count} passed`)(node(directory, "node_modules/vitest/vitest.mjs", "run", "--no-isolate").stdout);
      delete environment.FLOWTAPE_MODE;
    };
    record("Tell me of");
    committed(directory);
    record("Describe");
    const flowtape = flowtapeIn(directory);
    const timed = (name, words, expected) => flowtape(`\`${name}\`, a deck for every 5 tests`, words, expected);
    timed("verify", "verify", `${count} tapes`);
    timed("show", "show", `t${decks - 1}.test.js`);
    timed("freshness", "freshness", `${count} fresh`);
    timed("prune", "prune --yes", `${count} orphan blobs`);
    timed("diff", "diff --against HEAD", `${count} tapes differ`);
    timed("view --out", "view --out runs/page.html", "page.html");
    says(`t${decks - 1}.test.js`)(contentsOfPage(directory));
  },

  faults(count) {
    const pages = Math.ceil(count / 10);
    const flowtape = flowtapeIn(notesProject("faults", pages));
    flowtape("", `run notes.ts:main --record --kwargs {"pages":${pages}}`, `recorded ${pages} tape`);
    flowtape("`faults` of every task, on a tenth as many", "faults --only rate_limit", `${pages} recovered`);
  },

  cases(count) {
    const directory = notesProject("cases", count);
    const cases = Array.from({ length: Math.ceil(count / 20) }, (_, at) => ({
      name: `case-${at}`,
      kwargs: { pages: 1 },
      verdicts: [{ task: "note", output: at }],
      expect: { value: [at] },
    }));
    writeFileSync(join(directory, "notes.cases.yaml"), JSON.stringify({ flow: "notes.ts:main", cases }));
    flowtapeIn(directory)("`test`, with a case for every 20 files", "test", `${cases.length} passed`);
  },

  import(count) {
    const entry = (at) => ({
      request: {
        method: "POST",
        url: "https://api.example.invalid/ask",
        postData: { mimeType: "application/json", text: JSON.stringify({ question: `Tell me of ${at}` }) },
      },
      response: { status: 200, content: { mimeType: "text/plain", text: `Answer ${at}. `.repeat(100) } },
    });
    const har = (...entries) => JSON.stringify({ log: { entries } });
    const flowtape = flowtapeIn(
      project(`import-${count}`, {
        ...filesOf(count, (at) => [`many/r${at}.har`, har(entry(at))]),
        "one.har": har(...Array.from({ length: count }, (_, at) => entry(at))),
      }),
    );
    flowtape("`import` of that many files", "import many tapes/many", `${count} tapes imported`);
    flowtape("`import` of one file of that many calls", "import one.har tapes/one", "1 tape imported");
  },

  mcp(count) {
    const flowtape = flowtapeIn(project(`mcp-${count}`, { "server.mjs": readFileSync(here("mcp-server.mjs")) }));
    const hello = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "bench", version: "1" } };
    const messages = [
      { id: "hello", method: "initialize", params: hello },
      { method: "notifications/initialized" },
      ...Array.from({ length: count }, (_, id) => ({
        id,
        method: "tools/call",
        params: { name: "look_up", arguments: { word: `w${id}` } },
      })),
    ];
    const input = messages.map((message) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`).join("");
    for (const mode of ["--record", "--replay"]) {
      const answers = flowtape(`\`mcp ${mode}\``, `mcp ${mode} tapes/words -- node server.mjs`, "", { input });
      assert.equal(new Set(answers.match(/w\d+ means/g)).size, count);
    }
  },

  pytest(count) {
    const names = ["pytest under `exec --record`", "pytest under `exec --replay`"];
    if (spawnSync("pytest", ["--version"], { env: environment }).status !== 0) {
      for (const name of names) times.set(name, []);
      return;
    }
    const perFile = Math.min(count, 10);
    const tests = (file) => `import json, os, urllib.request, pytest
@pytest.mark.parametrize("n", range(${perFile}))
def test_asks(n):
    body = json.dumps({"model": "bench", "messages": [{"role": "user", "content": f"Tell me of ${file} {n}"}]})
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    assert b"1049" in urllib.request.urlopen(urllib.request.Request(url, body.encode())).read()
`;
    const files = filesOf(count / perFile, (at) => [`tests/test_${at}.py`, tests(at)]);
    const flowtape = flowtapeIn(project(`pytest-${count}`, files));
    flowtape(names[0], "exec --record tapes/py -- pytest -q", `${count} passed`);
    flowtape(names[1], "exec --replay tapes/py -- pytest -q", `${count} exchanges played`);
  },

  init(count) {
    const directory = project(`init-${count}`, {
      ...filesOf(count, (at) => [`test/${at % 30}/t${at}.test.js`, 'import { test } from "vitest";\n']),
      "package.json": JSON.stringify({ type: "module", scripts: { test: "vitest run" } }),
      "vitest.config.js": "export default { plugins: [] };\n",
    });
    flowtapeIn(committed(directory))("`init`", "init", "vitest.config.js");
    says("flowtape()")(readFileSync(join(directory, "vitest.config.js"), "utf8"));
  },
};

const named = process.argv.slice(2);
assert.deepEqual(
  named.filter((name) => !GROUPS[name]),
  [],
  `the groups are ${Object.keys(GROUPS)}`,
);
for (const name of named.length > 0 ? named : Object.keys(GROUPS)) for (const size of SIZES) GROUPS[name](size);

function rowOf([name, all]) {
  if (all.length === 0) return [name, ...SIZES.map(() => "–"), "–", `${MOST_GROWTH}×`, "skipped: no pytest on PATH"];
  const [, ...judged] = verdict(name, all[2] / all[1], MOST_GROWTH);
  return [name, ...all.map((ms) => `${ms.toFixed(0)} ms`), ...judged];
}
const heading = ["Command", ...SIZES.map((size) => size.toLocaleString("en")), "Growth", "Target, at most", ""];
table([heading, ...[...times].map(rowOf)]);
process.exit();
