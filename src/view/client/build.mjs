// Bundles the page's script and styles into dist/, so that the package needs no UI library at run time.
import { readFileSync } from "node:fs";
import { build } from "esbuild";

const licenses = ["preact", "diff"].map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);

await build({
  entryPoints: { script: "src/view/client/main.tsx", styles: "src/view/client/styles/index.css" },
  outdir: "dist/src/view/bundle",
  bundle: true,
  minify: true,
  target: "es2022",
  banner: { js: `/*! This script includes:\n\n${licenses.join("\n").replaceAll("\r", "")}*/` },
  logLevel: "warning",
});
