/** Model servers that run on this machine, under paths that an app of the user's may serve too. */

import { isObject } from "../../core/json.ts";
import { jsonOf } from "../body/body.ts";
import { type Address, addressOf, isLoopback, parseUrl } from "../hosts.ts";
import type { RequestHints } from "../responder.ts";
import type { OwnerTraffic } from "../traffic.ts";
import { isOwnServer, isServedHere } from "./own-app.ts";
import { isModelPath } from "./providers.ts";

const OLLAMA_PORT = 11434;
const OLLAMA_PATH = /^\/api\/(chat|generate|embed|embeddings)$/;
const OLLAMA_FIELD =
  /^(model|messages|prompt|input|suffix|images|tools|think|format|options|system|template|stream|raw|keep_alive|context|truncate|dimensions|logprobs|top_logprobs)$/;
/** Those of llama.cpp, Text Generation Inference, KoboldCpp and LM Studio. */
const OTHER_SERVERS_PATH =
  /^\/(completions?|infill|generate_stream|api\/v1\/generate|api\/v0\/(completions|embeddings))$/;
const PROMPT_FIELD = /^(messages|prompt|inputs?|contents|text)$/;
const SAMPLING_FIELD = /^(model|max_\w*tokens|n_predict|temperature|top_[pk]|sampling_params|parameters)$/;

/**
 * Whether a request to loopback is for Ollama's own API. `/api/chat` is a common route of apps as well, so away from
 * Ollama's address its body must be Ollama's too.
 */
export function isOllamaCall({ port }: Address, path: string, body: unknown): boolean {
  if (!path.startsWith("/api/")) return false;
  if (port === OLLAMA_PORT || port === portOf(process.env.OLLAMA_HOST)) return true;
  const json = OLLAMA_PATH.test(path) && typeof body === "string" ? jsonOf(body) : undefined;
  return isObject(json) && typeof json.model === "string" && Object.keys(json).every((name) => OLLAMA_FIELD.test(name));
}

/** Whether a request's body is a model's, for a server whose paths are not known: a prompt, with a setting for sampling. */
export function isModelRequest(address: Address, path: string, body: Buffer): boolean {
  const text = body.toString();
  if (isLoopback(address.host) && isOllamaCall(address, path, text)) return true;
  const names = Object.keys(jsonOf(text) ?? {});
  return names.some((name) => PROMPT_FIELD.test(name)) && names.some((name) => SAMPLING_FIELD.test(name));
}

function portOf(host: string | undefined): number | undefined {
  const url = host ? parseUrl(host.includes("://") ? host : `http://${host}`) : undefined;
  return url?.port ? addressOf(url).port : undefined;
}

/** For a request to loopback that no list covers: why it must not go on untaped, if it may be for a model. */
export function localModelProblem(url: URL, hints: RequestHints | undefined): string | undefined {
  const path = url.pathname;
  const mayBeModels = OTHER_SERVERS_PATH.test(path) || (hints?.isBodyUnread && OLLAMA_PATH.test(path));
  if (!mayBeModels || isServedHere(addressOf(url).port)) return undefined;
  return `${url.host}${path} looks like a model's API and is not taped, so a replay would reach it\n  to tape it, list "localhost${path}" under http.hosts; if it is your app, under http.passthrough`;
}

/** Says so if `http.passthrough` lets a replay reach a model, which then really answers. */
export function warnOfPassedModel(url: URL, hints: RequestHints | undefined, traffic: OwnerTraffic): void {
  const path = url.pathname;
  const isModel = isModelPath(path) || isOllamaCall(addressOf(url), path, hints?.body);
  if (!isModel || isOwnServer(url)) return;
  traffic.warn(
    `${url.host}${path} looks like a model's API and is not taped, so this replay reaches it for real\n  to tape it, take it out of http.passthrough`,
  );
}
