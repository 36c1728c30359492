// Builds dist/. The library is bundled because Node takes longer to find and link hundreds of small modules than to run
// them, and every command and every test file would pay for that.
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import * as esbuild from "esbuild";
import * as rolldown from "rolldown";

/**
 * The packages that every run loads, and those that would trouble a project's own: the ACP SDK brings a zod, and
 * strip-json-comments drops Node 20 in a minor version. All others stay in `node_modules`, and load when they are needed.
 */
const BUNDLED = ["zod", "commander", "fast-json-stable-stringify", "@agentclientprotocol/sdk", "strip-json-comments"];

/** The packages that `esModuleOnDemand` loads. Each becomes one CommonJS file in `src/vendor`. */
const ES_MODULES = ["oxc-parser", "unbash"];

/** The modules that are started or loaded by their path, besides the package's `exports`. */
const PROGRAMS = [
  "cli/main",
  ...readdirSync("cli/commands").map((name) => `cli/commands/${name.replace(/\.ts$/, "")}`),
  "src/cases/run/case-child",
  "src/http/children/sync-worker",
  "src/http/mcp/stand-in-program",
  "src/run/isolate/scratch-child",
  "src/runners/jest/attach",
  "src/runners/vitest/check-projects",
  "src/runners/vitest/global-seal",
  "src/runners/vitest/setup",
  "src/runners/vitest/unseal-global-setup",
  "src/testing/acp-child",
  "src/upkeep/faults/trial-program",
  "src/view/freshness-worker",
];

const PYTHON_FILES = ["src/run/owners/command/tests/flowtape_pytest.py", "src/http/preload/sitecustomize.py"];

/**
 * Each of these chunks holds the modules that are named, with all that they import and no earlier chunk holds. A test
 * file that makes no call needs only `seal`.
 */
const CHUNKS = {
  seal: ["src/run/owners/test/file/taped-file.ts", "src/run/owners/test/early-seal.ts", "src/runners/vitest/tasks.ts"],
  library: ["src/index.ts", "src/run/isolate/process-guard.ts"],
  commander: ["node_modules/commander/esm.mjs"],
  terminal: ["cli/flags.ts", "cli/print/progress.ts", "cli/print/run-summary.ts"],
};

const exported = Object.values(JSON.parse(readFileSync("package.json", "utf8")).exports).flatMap(
  (target) => target.default?.match(/^\.\/dist\/(.*)\.js$/)?.[1] ?? [],
);

/** With `sourcemap`, the files are the same, and each of the library's has a map beside it. */
export async function build(directory, { sourcemap = false } = {}) {
  rmSync(join(directory, "src/chunks"), { recursive: true, force: true });
  const [{ output }] = await rolldown.build([
    library(directory, sourcemap),
    // Every Node child of a relay loads this as it starts, so it is one small file.
    commonJs("src/http/preload/node.ts", join(directory, "src/http/preload/node.cjs")),
    ...ES_MODULES.map((name) => vendored(name, directory)),
  ]);
  await Promise.all([buildViewerPage(directory), buildJestModules(directory, output)]);
  for (const path of PYTHON_FILES) cpSync(path, join(directory, path));
  writeFileSync(join(directory, "src/chunks/LICENSES"), licensesOf([...BUNDLED, ...ES_MODULES]));
}

function library(dir, sourcemap) {
  const groups = Object.entries(CHUNKS).map(([name, paths], at, all) => ({
    name,
    test: (id) => paths.some((path) => resolve(path) === id),
    priority: all.length - at,
  }));
  const isBundled = (id) => existsSync(id) || BUNDLED.some((name) => `${id}/`.startsWith(`${name}/`));
  return {
    input: Object.fromEntries([...exported, ...PROGRAMS].map((name) => [name, `${name}.ts`])),
    platform: "node",
    external: (id) => /^[@\w]/.test(id) && !isBundled(id),
    logLevel: "silent",
    output: {
      dir,
      // `packageFile` finds the package's root from this depth.
      chunkFileNames: "src/chunks/[name]-[hash].js",
      codeSplitting: { groups },
      comments: false,
      minifyInternalExports: false,
      sourcemap: sourcemap && "hidden",
    },
  };
}

function commonJs(input, file, intro = "") {
  return { input, platform: "node", logLevel: "silent", output: { file, intro, format: "cjs", comments: false } };
}

/** oxc-parser finds its native part from its own URL, so that stays the installed package's, whose version is pinned. */
function vendored(name, directory) {
  const intro = name === "oxc-parser" ? `const installedFile = require.resolve("${name}");` : "";
  const transform = { define: { "import.meta.url": "installedFile" } };
  return { ...commonJs(name, join(directory, `src/vendor/${name}.cjs`), intro), transform };
}

/** The page holds its UI library, so the package needs none at run time. rolldown cannot bundle its styles. */
function buildViewerPage(directory) {
  return esbuild.build({
    entryPoints: { script: "src/view/client/main.tsx", styles: "src/view/client/styles/index.css" },
    outdir: join(directory, "src/view/bundle"),
    bundle: true,
    minify: true,
    target: "es2022",
    banner: { js: `/*! This script includes:\n\n${licensesOf(["preact", "diff"])}*/` },
  });
}

/**
 * Compiles the CommonJS modules that Jest loads by their paths, and writes those that a test gets for `flowtape` and
 * `flowtape/testing` in Jest's sandbox. These hand out the copy that runs outside it. Each name is spelled out, because
 * an `import` of a CommonJS module sees only such names.
 */
async function buildJestModules(directory, chunks) {
  const outdir = join(directory, "src/runners/jest");
  await esbuild.build({ entryPoints: ["src/runners/jest/*.cts"], outdir, outExtension: { ".js": ".cjs" } });
  for (const [name, path] of Object.entries({ api: "index.js", testing: "testing/index.js" })) {
    const { exports } = chunks.find(({ fileName }) => fileName === `src/${path}`);
    const lines = [
      `const outer = globalThis[Symbol.for("flowtape.jest")].load("${path}");`,
      "exports.__esModule = true;",
      ...exports.map((one) => `exports.${one} = outer.${one};`),
    ];
    writeFileSync(join(outdir, `sandbox-${name}.cjs`), `${lines.join("\n")}\n`);
  }
}

function licensesOf(packages) {
  const licenses = packages.map((name) => {
    const file = readdirSync(`node_modules/${name}`).find((entry) => /^license/i.test(entry));
    return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8")}`;
  });
  return licenses.join("\n").replaceAll("\r", "");
}

/**
 * The types that take a user's schema use the project's zod, by a path that 3.25 has too. Those of flowtape's own schemas
 * need the zod that it was built with, so they get a copy of its declarations.
 */
function linkZodTypes(directory) {
  const own = join(directory, "src/vendor/zod");
  const isDeclaration = (path) => path.endsWith(".d.ts") || statSync(path).isDirectory();
  cpSync("node_modules/zod/v4", own, {
    recursive: true,
    filter: (path) => isDeclaration(path) && !path.endsWith("mini"),
  });
  for (const name of readdirSync(directory, { recursive: true }).filter((path) => path.endsWith(".d.ts"))) {
    const file = join(directory, name);
    const types = readFileSync(file, "utf8");
    const takesSchemas = /^src.(flow|testing)./.test(name) && !name.includes("journal");
    const zod = takesSchemas ? "zod/v4" : `./${relative(dirname(file), own).replaceAll("\\", "/")}/index.js`;
    if (types.includes('"zod"')) writeFileSync(file, types.replaceAll('"zod"', `"${zod}"`));
  }
}

if (process.argv[1] === import.meta.filename) {
  await build("dist");
  linkZodTypes("dist");
}
