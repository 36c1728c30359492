import type { KnownAgent, Normalizers } from "../../core/types/relay.ts";

const blanked = (...patterns: RegExp[]) => patterns.map((pattern) => ({ pattern }));

/** What Claude Code says at each turn under `--max-budget-usd`: as a paragraph, or as a block or a message of its own. */
const BUDGET = "USD budget: \\$\\S+ \\$\\S+ remaining";

/** What differs from run to run in the requests of each known agent program. */
export const AGENT_NORMALIZERS: Record<KnownAgent, Normalizers> = {
  claude: {
    // Its betas follow the login and the feature flags that it fetches.
    ignore: [
      "header:anthropic-beta",
      "metadata",
      "system[*].cache_control",
      "tools[*].cache_control",
      "messages[*].content[*].cache_control",
    ],
    replace: blanked(
      /(?<=\n - (?:Is a git repository|Platform|Shell|OS Version): ).*/,
      /(?<=Today's date is (?:now )?)\d{4}-\d\d-\d\d/,
      // Claude Code adds this skill and two paragraphs only under a subscription login, which a replay never has.
      /\n- schedule: Create, update, .*/,
      /\n\n(?:If asked to build a copy of someone else's video game|Don't create sexual visual content).*/,
      // flowtape's own launches switch these off. A program that the user's code starts sends them.
      /(?<=x-anthropic-billing-header:).*/,
      /(?<=\n# gitStatus\n)[\s\S]*?(?=\n\nClaude Code attached|<\/system-reminder>|$)/,
      // A sub-agent's result ends with its duration.
      /(?<=<usage>[^<]{0,200}duration_ms: |<duration_ms>)\d+/,
      new RegExp(`\\n\\n${BUDGET}|^${BUDGET}\\n\\n`),
      // Whichever reminder is the last before a prompt ends with a line feed.
      /(?<=<\/system-reminder>)\n$/,
    ),
    sideWork: {
      ids: [
        "(?<=agentId: )a[0-9a-f]{16}",
        "(?<=background with ID: |moved to the background \\(ID: |Monitor started \\(task )\\w{9}",
        "(?<=Output is being written to: |\\noutput_file: ).+?\\.output",
        "(?<=Full output saved to: ).+?[\\\\/]tool-results[\\\\/][\\w.-]+",
        "(?<=read the full transcript at: ).+?\\.jsonl",
        // After a compaction it names the files that it had read, among them its own saved outputs.
        '(?<=Note: the file ")[^"]+[\\\\/][0-9a-f-]{36}[\\\\/](?:tool-results|tasks)[\\\\/][\\w.-]+(?=" was read)',
      ],
      status: `^(<system-reminder>\\n)?${BUDGET}(\\n</system-reminder>)?$`,
      notice: "^<system-reminder>\\n[^<]*<task-notification>\\n",
      started: "^Command running in background with ID: |^Async agent launched",
    },
  },
  codex: {
    ignore: [
      "header:version",
      "prompt_cache_key",
      "client_metadata",
      "input[*].id",
      "input[*].internal_chat_message_metadata_passthrough",
    ],
    replace: blanked(
      /(?<=<(shell|current_date|timezone)>)[^<]*/,
      // The next two passages list the workspace's directories sorted by path, so their order can differ between runs.
      /<filesystem><workspace_roots>.*<\/filesystem>/,
      /(?<= The writable roots? (?:are|is) )`.*/,
      /(?<=(?:^|\n)(?:Chunk ID|Wall time|Original token count): ).*/,
      /(?<=<hook_prompt hook_run_id=")[^"]*/,
      // It draws a name for each sub-agent.
      /(?<=^\{"agent_id":"[\w-]+","nickname":")[^"]*/,
      /(?<=<subagents>[^<]*\n +- [\w-]{36}: ).*/,
    ),
    // Tools that a search ranks alike come in any order.
    unordered: { paths: ["input[*].tools[*].tools", "input[*].tools"], texts: [] },
    sideWork: {
      ids: ['(?<=^\\{"agent_id":")[\\w-]{36}', "(?<=\\nProcess running with session ID )\\d+"],
      status: "^<command_sessions>[^<]*</command_sessions>$",
      notice: "^<subagent_notification>\\n",
      started: '\\nProcess running with session ID |^\\{"agent_id":"',
    },
  },
  opencode: {
    ignore: ["prompt_cache_key", "promptCacheKey"],
    replace: blanked(
      /(?<=\n {2}(?:Workspace root folder|Is directory a git repo|Platform|Today's date): ).*/,
      /(?<=Be aware: OS: ).*/,
      /(?<=Use `)[^`]*(?=` for temporary work outside the workspace)/,
    ),
    sideWork: { ids: ['(?<=^<task id=")ses_\\w+', "(?<=Full output saved to: ).+?[\\\\/]tool_\\w+"] },
  },
  pi: {
    ignore: ["prompt_cache_key"],
    replace: blanked(
      /(?<=\nCurrent date: ).*/,
      // These lines hold the path where pi is installed, which differs between machines.
      /(?<=\n- (?:Main documentation|Additional docs|Examples): ).*pi-coding-agent.*/,
      // To have a conversation summed up, pi retells it. Each result in that text was compared in an earlier request.
      /(?<=\n\n\[Tool result\]: )[\s\S]*?(?=\n\n\[(?:Assistant|User|Tool result)[a-z ]*\]: |\n<\/conversation>)/,
    ),
    sideWork: { ids: ["(?<=Full output: ).+?[\\\\/]pi-bash-\\w+\\.log"] },
  },
  omp: {
    ignore: ["metadata", "prompt_cache_key", "messages[*].content[*].cache_control"],
    replace: blanked(
      /(?<=<workstation>\n)[\s\S]*?(?=- Model: |<\/workstation>)/,
      /(?<=Today: )\d{4}-\d\d-\d\d(?=; current working directory: )/,
      // Which of its siblings a subagent finds at work follows from how fast each has started.
      /(?<=Currently visible peers:\n)(?:(?:- |\d+ (?:more live|parked) peer).*\n)+/,
      /(?<=<task-result id="[^>]*" duration=")[^"]*/,
      // It retells a conversation as pi does. Each result in that text is compared in the request that gives it to the model.
      /(?<=^<conversation>\n[\s\S]*\nHuman: <function_results>\n)[\s\S]*?(?=\n<\/function_results>\n)/,
      // A summary ends with the paths of the model's own calls, as a tree whose shape depends on where the workspace lies.
      /(?<=^(?:Prior model work\/tool state available\.|<conversation>)\n[\s\S]*\n<files>\n)[^<]*(?=\n<\/files>\s*<\/(?:previous-)?summary>)/,
    ),
    // It numbers saved outputs in the order in which parallel calls begin to print.
    sideWork: { ids: ["(?<=\\bRead |\\[raw output: |\\nFull output: )artifact://\\d+"] },
  },
  gemini: {
    ignore: ["contents[*].parts[*].functionCall.id", "contents[*].parts[*].functionResponse.id"],
    replace: blanked(
      /(?<=Today's date is |My operating system is: ).*/,
      // This section appears only inside a git repository, and a scratch copy may not be one.
      /\n+# Git Repository\n+- The current working \(project\) directory is being managed by .*(?:\n[- ].*)*/,
      // Gemini names this temporary directory after the workspace, whose name can differ between runs.
      /(?<=\/\.gemini\/tmp\/)[\w-]+/,
      /(?<=Process Group PGID: )\d+/,
      // Its own skills lie where it is installed, which differs between machines.
      /(?<=<location>)[^<]*(?=[\\/]builtin[\\/][^<]*<\/location>)/,
    ),
    sideWork: {
      ids: ["(?<=Command moved to background \\(PID: )\\d+"],
      started: "\\nCommand moved to background \\(PID: ",
    },
    // It lists skills in the order in which their files happened to load.
    unordered: {
      paths: ["tools[*].functionDeclarations[*].parametersJsonSchema.properties.name.enum"],
      texts: [
        { list: "(?<=<available_skills>)[^]*?(?=</available_skills>)", item: "<skill>[^]*?</skill>" },
        { list: "(?<=skill by name \\(Available: )[^)]*", item: "'[^']*'" },
      ],
    },
  },
};
