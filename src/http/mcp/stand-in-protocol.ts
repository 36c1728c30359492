/**
 * The stand-in for a stdio server keeps one request open to its relay. Both ways, each line is a tag and a message. The
 * stand-in only carries lines and starts the server; `StdioSession` decides everything.
 */

export const STDIO_PATH = "stdio";
/** Holds the stand-in's settings, as percent-encoded JSON. */
export const SETTINGS_HEADER = "flowtape-mcp";

/** From the client, or for it. */
export const CLIENT = "c";
/** The client has closed its end. */
export const CLIENT_END = "q";
/** From the server, or for it. The first line for it starts it. */
export const SERVER = "s";
/** From the stand-in: the server has ended, and how. To it: end, with this message. */
export const END = "e";
