// Writes the modules that a test gets for `flowtape` and `flowtape/testing` inside Jest's sandbox. They hand out the copy
// that runs outside it. Each name is spelled out, because an `import` of a CommonJS module sees only such names.
import { writeFileSync } from "node:fs";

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
