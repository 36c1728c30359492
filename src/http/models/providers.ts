import { ownEntry } from "../../core/json.ts";
import { PROVIDER_URLS } from "../../core/types/relay.ts";

/** What flowtape knows of model providers: their variables, addresses and paths. */

/** Variables whose address is a model API's, even on loopback. */
export const BASE_URL_VARIABLES = [
  ...Object.keys(PROVIDER_URLS),
  ...["ANTHROPIC_API_URL", "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"],
  ...["OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT", "GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"],
  ...["GROQ_BASE_URL", "OPENROUTER_BASE_URL", "LITELLM_PROXY_API_BASE", "OLLAMA_BASE_URL"],
];

/** Keys without which an SDK refuses to start. */
export const REQUIRED_KEYS = [
  ...["OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE_GENERATIVE_AI", "AZURE_OPENAI", "MISTRAL", "GROQ", "COHERE", "XAI"],
  ...["DEEPSEEK", "OPENROUTER", "TOGETHER", "FIREWORKS", "PERPLEXITY", "CEREBRAS", "AI_GATEWAY"],
].map((provider) => `${provider}_API_KEY`);

export const AWS_KEYS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];

/**
 * Other credentials that can spend. They get a placeholder only if they are set, since setting one changes how a client
 * logs in.
 */
export const OPTIONAL_KEYS = [
  ...["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY"],
  ...["OPENAI_ADMIN_KEY", "AZURE_API_KEY", "AZURE_OPENAI_AD_TOKEN", "GOOGLE_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"],
  ...["CO_API_KEY", "TOGETHER_AI_API_KEY", "VOYAGE_API_KEY", "HF_TOKEN", "REPLICATE_API_TOKEN", "LITELLM_API_KEY"],
];

// `messages` and `responses` count only after a prefix such as `/v1`, so that an app's own `/api/messages` is not taken
// for a model's.
const MODEL_PATH = new RegExp(
  [
    "/chat/completions/?$",
    "/(v1|openai|codex|deployments/[^/]+)/(completions|responses|embeddings|moderations)(/|$)",
    "/(v1|openai|deployments/[^/]+)/(images/(generations|edits|variations)|audio/(speech|transcriptions|translations))$",
    "/v1/(messages(/count_tokens|/batches.*)?|complete|realtime)/?$",
    "/models/[^/]+(:|%3A)(\\w*(generate|embed)Contents?|countTokens|\\w*predict\\w*)$",
    "/v1internal:\\w*generateContent$",
    "/v1beta\\d*/interactions/?$",
    "/model/[^/]+/(invoke|converse)(-with-response-stream|-stream)?$",
    "/v\\d+/ai/(language|embedding|image|video|reranking|speech|transcription)-model$",
  ].join("|"),
  "i",
);

export function isModelPath(path: string): boolean {
  // A bare origin, as in a proxy variable, then spares each process the compiling of the pattern.
  return path.length > 1 && MODEL_PATH.test(path);
}

/**
 * Expands a leading `$OPENAI_BASE_URL` or the like to the provider's default URL, so that a proxied request matches a
 * direct one.
 */
export function providerUrl(url: string): string {
  if (url[0] !== "$") return url;
  return url.replace(/^\$(\w+)/, (found, name: string) => ownEntry(PROVIDER_URLS, name) ?? found);
}

/** A stored URL as it was sent, without its query. */
export function endpointOf(url: string): string {
  return providerUrl(url).replace(/[?#].*/s, "");
}

const API_PATH =
  /\/(messages(\/count_tokens)?|responses(\/compact)?|chat\/completions|models?\/[^/]+[:/][\w-]+)(?=\?|$)/;

/** A model call's URL without the part that says whose server answers: the host, and whatever a gateway puts after it. */
export function apiPath(url: string): string {
  const [path = ""] = url.split("?", 1);
  const start = API_PATH.exec(path)?.index;
  return start === undefined ? providerUrl(url) : url.slice(start);
}
