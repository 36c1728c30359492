import { readFileSync } from "node:fs";
import { codeOf, FlowtapeError } from "../core/errors.ts";
import { createHash } from "../core/load/crypto.ts";
import { packageFile } from "../core/load/own-files.ts";

const ICON =
  "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 32 32' fill='none' stroke='#4a7be0' stroke-width='3'>" +
  "<circle cx='8' cy='16' r='5.5'/><circle cx='24' cy='16' r='5.5'/><path d='M8 21.5h16'/></svg>";

function bundled(name: string): string {
  try {
    return readFileSync(packageFile(`dist/src/view/bundle/${name}`), "utf8");
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
    throw new FlowtapeError("not_built", "this copy of flowtape lacks the viewer's page", "build it: npm run build");
  }
}

/**
 * The page, with its script and styles inside it. Its policy lets nothing else run or load.
 * `packs` are the data blocks of an exported file, which then cannot connect anywhere at all.
 */
export function page(packs?: string): string {
  const [script, styles] = [bundled("script.js"), bundled("styles.css")];
  const allowed = (text: string) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  const policy = [
    "default-src 'none'",
    `script-src ${allowed(script)}`,
    `style-src ${allowed(styles)}`,
    "img-src data:",
    `connect-src ${packs === undefined ? "'self'" : "'none'"}`,
    "base-uri 'none'",
    "form-action 'none'",
  ];
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
<title>flowtape</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
<style>${styles}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<div id="app"></div>
${packs ?? ""}
<script>${script}</script>
</body>
</html>
`;
}
