/**
 * The kinds of traffic that the first release did not tape, each with its name in messages. An attempt lists those that
 * its recording captured. A replay leaves any other kind alone, as the flowtape that made the tape did.
 */
export const TRAFFIC_KINDS = {
  children: "child processes",
  http2: "node:http2",
  mcp: "MCP servers",
  ollama: "Ollama's own API",
  websocket: "WebSockets",
};

export type TrafficKind = keyof typeof TRAFFIC_KINDS;

/** What a recording captures today. */
export const CAPTURED_KINDS = Object.keys(TRAFFIC_KINDS);
