// Makes a second form of the library's chunk: a script, whose bytecode V8 can keep on every Node (see `bytecode.ts`).
// `#library` in package.json leads Node to it, by the condition that only Node sets. A bundler gets the chunk itself.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { parseSync } from "oxc-parser";
import { rolldown } from "rolldown";

/** A script from bytecode cannot `import()`, so it calls this. The name is as long, so that source maps still hold. */
const IMPORT = "$later";

/**
 * Writes the script beside the chunk at `path`, and a module that runs it, with the chunk's imports and exports. `loader`
 * exports `loadScript`.
 */
export async function writeScript(path, { loader, sourcemap }) {
  const text = readFileSync(path, "utf8");
  const { staticImports, staticExports, dynamicImports } = parseSync(path, text).module;
  let code = text;
  for (const { start } of dynamicImports) code = code.slice(0, start) + IMPORT + code.slice(start + IMPORT.length);
  const map = sourcemap ? JSON.parse(readFileSync(`${path}.map`, "utf8")) : undefined;

  const file = path.replace(/\.js$/, ".cjs");
  const bundle = await rolldown({
    input: path,
    external: (_, importer) => importer !== undefined,
    treeshake: false,
    transform: { define: { "import.meta.url": "$url" } },
    plugins: [{ name: "chunk", load: () => ({ code, map }) }],
    logLevel: "silent",
  });
  await bundle.write({
    file,
    format: "cjs",
    postBanner: `module.exports = (exports, require, $url, ${IMPORT}) => { "use strict";`,
    postFooter: "};",
    comments: false,
    sourcemap: sourcemap && "hidden",
  });
  const script = readFileSync(file, "utf8")
    // `require` gives what `import` would, so a test that spies on `fs` does not reach into flowtape.
    .replace(/^(\S+) = __toESM\S*\(\1(, 1)?\);$/gm, "")
    .replace(/[^\0-\x7f]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  assert.doesNotMatch(script, /^Object\.defineProperty\(exports, "/m, "an export that is assigned to would go stale");
  writeFileSync(file, script);

  const imported = [...new Set(staticImports.map(({ moduleRequest }) => JSON.stringify(moduleRequest.value)))];
  const exported = staticExports.flatMap(({ entries }) => entries.map(({ exportName }) => exportName.name));
  const lines = [
    `import { loadScript } from ${JSON.stringify(loader)};`,
    ...imported.map((name, at) => `import * as $_${at} from ${name};`),
    `const $_imports = { ${imported.map((name, at) => `${name}: $_${at}`).join(", ")} }, $_exports = {};`,
    `const $_run = loadScript(new URL(${JSON.stringify(basename(file))}, import.meta.url));`,
    "$_run($_exports, (name) => $_imports[name], import.meta.url, (name) => import(name));",
    `const { ${exported.map((name) => `${name}: $${name}_`).join(", ")} } = $_exports;`,
    `export { ${exported.map((name) => `$${name}_ as ${name}`).join(", ")} };`,
  ];
  writeFileSync(path.replace(/\.js$/, "-loader.js"), `${lines.join("\n")}\n`);
}
