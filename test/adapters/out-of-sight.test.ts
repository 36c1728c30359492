import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { directory, openAgent } from "./support.ts";

const FILES = {
  ".gitignore": "runs/\n",
  "a.md": "kettle\n",
  "src/tapes/b.md": "kettle\n",
  "tapestry.md": "kettle\n",
  "tapes/job/t.json": "kettle\nold answer\n",
  "runs/job/run.json": "kettle\nold answer\n",
};

async function shell(command) {
  const cwd = directory(FILES);
  execFileSync("sh", ["-c", "git init -q && git add -A"], { cwd });
  const agent = { type: "command", command: ["sh", "-c", `${command}; echo "exit $?"`], env: { LC_ALL: "C" } };
  const { send } = await openAgent(agent, { cwd, hidden: ["tapes", "runs"] });
  return (await send()).message.replaceAll(cwd, "").split("\n").join(" ");
}

test.skipIf(process.platform === "win32").for([
  ["ls", "a.md src tapestry.md exit 0"],
  ["ls -l | awk 'NR > 1 { print $NF }'", "a.md src tapestry.md exit 0"],
  ["ls src", "tapes exit 0"],
  ["cd src && ls ..", "a.md src tapestry.md exit 0"],
  ["ls -R | grep -c json", "0 exit 1"],
  ["find . -name '*.json' -o -name b.md", "./src/tapes/b.md exit 0"],
  ["grep -rl kettle . | sort", "./a.md ./src/tapes/b.md ./tapestry.md exit 0"],
  ['grep -rl kettle "$PWD" | sort', "/a.md /src/tapes/b.md /tapestry.md exit 0"],
  ["grep -rn 'old answer' .", "exit 1"],
  ["git grep -l kettle", "a.md src/tapes/b.md tapestry.md exit 0"],
  ["git ls-files '*.json' '*/b.md'", "src/tapes/b.md exit 0"],
  ["git status --short | grep tapes/", "A  src/tapes/b.md exit 0"],
  // What is no listing stays as it is, and so does a program's failure.
  ["grep -r runs .gitignore", `${process.platform === "darwin" ? ".gitignore:" : ""}runs/ exit 0`],
  ["echo tapes/job/t.json | grep job", "tapes/job/t.json exit 0"],
  ["find . -name .gitignore -exec cat {} +", "runs/ exit 0"],
  ["git show :.gitignore", "runs/ exit 0"],
  ["grep -r kettle missing 2>/dev/null", "exit 2"],
])("an agent's `%s` prints: %s", async ([command, printed]) => {
  expect(await shell(command)).toBe(printed);
});
