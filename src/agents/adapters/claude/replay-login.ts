import { PLACEHOLDER_KEY } from "../../launch/launch.ts";

const BEDROCK = /^https?:.*?(?:bedrock-runtime\.([\w-]+)\..*?)?\/model\/[^/]+\/invoke/;
const VERTEX = /\/projects\/([^/]+)\/locations\/([^/]+)\/publishers\/anthropic\//;
const CLOUDS = ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY"];

/** The variables that take Claude Code's login away, and send it to the cloud that a tape's requests went to. */
export function replayLogin(urls: string[]): Record<string, string> {
  const env: Record<string, string> = {
    ANTHROPIC_API_KEY: PLACEHOLDER_KEY,
    ANTHROPIC_AUTH_TOKEN: "",
    CLAUDE_CODE_OAUTH_TOKEN: "",
  };
  for (const cloud of CLOUDS) env[`CLAUDE_CODE_USE_${cloud}`] = "";
  const use = (cloud: string) => ({
    ...env,
    [`CLAUDE_CODE_USE_${cloud}`]: "1",
    [`CLAUDE_CODE_SKIP_${cloud}_AUTH`]: "1",
  });
  for (const url of urls) {
    const [bedrock, region = "us-east-1"] = BEDROCK.exec(url) ?? [];
    if (bedrock) return { ...use("BEDROCK"), AWS_REGION: region };
    const [vertex, project = "", location = ""] = VERTEX.exec(url) ?? [];
    if (vertex) return { ...use("VERTEX"), ANTHROPIC_VERTEX_PROJECT_ID: project, CLOUD_ML_REGION: location };
  }
  return env;
}
