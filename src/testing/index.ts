export { type AcpChildOptions, acpChild } from "./acp-command.ts";
export type { StubLaunch, StubReplier, StubReply, StubScript, UnusedReply } from "./script.ts";
export { type StubAgent, stubAgent } from "./stub-agent.ts";
