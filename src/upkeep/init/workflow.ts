/** The GitHub Actions workflow that `flowtape init` writes. */
import { join, relative } from "node:path";
import { toPosix } from "../../core/fs/paths.ts";
import { shellCommand } from "../../core/process/shell.ts";
import { portableName } from "../../tape/names.ts";
import type { Project } from "./project.ts";
import { testScript } from "./test-script.ts";

/** GitHub reads workflows only at the top of a repository, so each project in it gets a file of its own there. */
export function workflowPath({ root, top }: Project): string {
  const suffix = root === top ? "" : `-${portableName(toPosix(relative(top, root)))}`;
  return join(top, `.github/workflows/flowtape${suffix}.yml`);
}

/** `tests` is the command that runs the project's tests. Without one, the workflow runs the first flow. */
export function workflow(project: Project, tests: string | undefined): string {
  const flowtape = `${project.manager.exec} flowtape`;
  const folder = toPosix(relative(project.top, project.root));
  const suffix = folder && ` (${folder})`;
  const check = `replay${suffix}`;
  const inFolder = folder && `    defaults:\n      run:\n        working-directory: ${JSON.stringify(folder)}\n`;
  const setup = setupSteps(project);
  const { replay, record } = tests === undefined ? flowSteps(flowtape) : testSteps(flowtape, tests);
  return `name: ${JSON.stringify(`flowtape${suffix}`)}

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Needs no key and spends nothing. After a recording, it checks the new commit.
  replay:
    name: \${{ github.event_name == 'pull_request' && '${check.replaceAll("'", "''")}' || 'replay the recording' }}
    needs: record-missing
    if: \${{ !cancelled() && (github.event_name == 'pull_request' || needs.record-missing.outputs.commit) }}
    runs-on: ubuntu-latest
${inFolder}    steps:
      - uses: actions/checkout@v5
        with:
          ref: \${{ needs.record-missing.outputs.commit }}
${setup}
${replay}
      - run: ${flowtape} freshness --format github
        if: \${{ !cancelled() }}

  # Start it from the Actions tab. It pays for the missing and stale tapes alone, and commits them to that branch.
  record-missing:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    permissions:
      contents: write
    outputs:
      commit: \${{ steps.push.outputs.commit }}
${inFolder}    steps:
      - uses: actions/checkout@v5
${setup}
${record}
      # Tapes that were paid for are kept also when something later fails.
      - id: push
        if: \${{ !cancelled() }}
        run: |
          ${flowtape} verify
          git add tapes
          git diff --cached --quiet && exit 0
          git -c user.name=github-actions -c user.email=github-actions@users.noreply.github.com commit -m "Record missing tapes"
          git push
          echo "commit=$(git rev-parse HEAD)" >> "$GITHUB_OUTPUT"

  # A push with a job's own token starts no workflow. So the new commit gets a status with the required check's name.
  report:
    needs: [record-missing, replay]
    if: \${{ !cancelled() && needs.record-missing.outputs.commit }}
    runs-on: ubuntu-latest
    permissions:
      statuses: write
    steps:
      - run: gh api "repos/$GITHUB_REPOSITORY/statuses/$COMMIT" -f state="$STATE" -f context="$CHECK" -f target_url="$RUN"
        env:
          GH_TOKEN: \${{ github.token }}
          COMMIT: \${{ needs.record-missing.outputs.commit }}
          STATE: \${{ needs.replay.result == 'success' && 'success' || 'failure' }}
          CHECK: ${JSON.stringify(check)}
          RUN: \${{ github.server_url }}/\${{ github.repository }}/actions/runs/\${{ github.run_id }}
`;
}

function setupSteps(project: Project): string {
  const { setup, install, directory } = project.manager;
  const fromTop = (path: string) => JSON.stringify(toPosix(relative(project.top, path)) || ".");
  const versionFile = project.nearest(".nvmrc", ".node-version");
  const lines = [
    "- uses: actions/setup-node@v5",
    "  with:",
    versionFile ? `    node-version-file: ${fromTop(versionFile)}` : "    node-version: 22",
    // Its cache would look for the package manager before the next step has provided it.
    "    package-manager-cache: false",
  ];
  if (setup) lines.push(`- ${setup}`);
  lines.push(`- run: ${install}`);
  if (directory !== project.root) lines.push(`  working-directory: ${fromTop(directory)}`);
  const script = project.scripts.get(testScript(project.scripts) ?? "") ?? "";
  const dotenvs = [...script.matchAll(/--env-file[= ]["']?([^\s"']+)/g)].map(([, file = ""]) => file);
  if (dotenvs.length > 0)
    lines.push(
      "# Node does not start without this file, and a replay needs nothing in it.",
      `- run: ${JSON.stringify(shellCommand("touch", ...dotenvs))}`,
    );
  return lines.map((line) => `      ${line}`).join("\n");
}

function testSteps(flowtape: string, tests: string) {
  return {
    replay: `      - run: ${tests}`,
    record: `      # Give it the keys and the base URLs that your tests need.
      - run: ${flowtape} rerecord --yes --only changed,failed,missing --max-cost 5 -- ${tests}
        env:
          ANTHROPIC_API_KEY: \${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: \${{ secrets.OPENAI_API_KEY }}`,
  };
}

function flowSteps(flowtape: string) {
  return {
    replay: `      # Name your own flow here, in one step for each, or remove the step. The next one checks every deck.
      - run: ${flowtape} run flow.ts:hello --replay`,
    record: `      - run: npm install --global @anthropic-ai/claude-code
      # Name your own flow here too, with the keys that it needs.
      - run: ${flowtape} run flow.ts:hello --replay --record-missing --strict --scratch --max-cost 5
        env:
          ANTHROPIC_API_KEY: \${{ secrets.ANTHROPIC_API_KEY }}`,
  };
}
