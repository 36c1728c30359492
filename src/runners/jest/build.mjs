// Compiles the CommonJS modules that Jest loads by their paths. It also writes the modules that a test gets for `flowtape`
// and `flowtape/testing` inside Jest's sandbox, which hand out the copy that runs outside it. Each name is spelled out,
// because an `import` of a CommonJS module sees only such names.
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

await build({
  entryPoints: [fileURLToPath(new URL("*.cts", import.meta.url))],
  outdir: fileURLToPath(new URL("../../../dist/src/runners/jest", import.meta.url)),
  outExtension: { ".js": ".cjs" },
  platform: "node",
  logLevel: "warning",
});

const built = new URL("../../../dist/src/", import.meta.url);

for (const [name, path] of Object.entries({ api: "index.js", testing: "testing/index.js" })) {
  const exported = Object.keys(await import(new URL(path, built)));
  const lines = [
    `const outer = globalThis[Symbol.for("flowtape.jest")].load(${JSON.stringify(path)});`,
    "exports.__esModule = true;",
    ...exported.map((one) => `exports.${one} = outer.${one};`),
  ];
  writeFileSync(new URL(`runners/jest/sandbox-${name}.cjs`, built), `${lines.join("\n")}\n`);
}
