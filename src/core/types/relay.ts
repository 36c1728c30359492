/** The standard base-URL variables, and where each leads when it is unset. */
export const PROVIDER_URLS = {
  ANTHROPIC_BASE_URL: "https://api.anthropic.com",
  OPENAI_BASE_URL: "https://api.openai.com/v1",
  GOOGLE_GEMINI_BASE_URL: "https://generativelanguage.googleapis.com",
};

/** A replay forwards nothing, so its upstreams need no address. */
export const NOWHERE = "http://replay.flowtape.invalid";

/** What is left out of a request before it is matched. */
export interface Normalizers {
  /** Paths into a JSON body, such as `metadata.user_id` or `input[*].id`; or a header, as `header:accept`. */
  ignore?: readonly string[];
  /** Patterns replaced in the URL and in every string of the body. */
  replace?: readonly { pattern: string | RegExp; with?: string }[];
  /** Lists whose order does not count: arrays by their path, and each `list` in a string, which is a run of `item`s. */
  unordered?: { paths: readonly string[]; texts: readonly { list: string; item: string }[] };
  /** Compares the tool results in a model request by their meaning: by their call, without times, a listing as a set. */
  toolTimes?: boolean;
  /** With `toolTimes`: the paths that do not count in a listing. */
  sight?: Sight;
  sideWork?: SideWorkSigns;
  /** Leaves out which server a model call goes to. For an agent that follows from the user's login. */
  anyAddress?: boolean;
}

/** What lies in an agent's workspace and is no part of the project. Paths start at the workspace. */
export interface Sight {
  /** The decks and the runs. */
  hidden: string[];
  /** What git ignores, which a copy lacks. */
  ignored: string[];
  /** What differed from the last commit before the agent started. */
  uncommitted: string[];
}

/** Patterns for how an agent program's subagents and background commands show in its requests. */
export interface SideWorkSigns {
  /** Each finds an id or a path that the program makes up, where it tells the model of it. */
  ids: readonly string[];
  /** A block that says that one has ended. */
  notice?: string;
  /** A block that only gives a status of that moment, such as which are still running. */
  status?: string;
  /** A result that says that one was left running. */
  started?: string;
}

export type KnownAgent = "claude" | "codex" | "opencode" | "pi" | "omp" | "gemini";

/** Holds `Relay.address` in a child's environment, by which `flowtape mcp` finds the tape that it joins. */
export const RELAY_VARIABLE = "FLOWTAPE_RELAY";

/** A child process asks for its model traffic to go through flowtape. */
export interface RelayRequest {
  /** By the name of a variable or an MCP server, an address that the child is given one at the relay for. */
  upstreams: Record<string, string>;
  /** The environment that the child would have had. With it, the relay is that child's proxy too. */
  env?: Record<string, string | undefined>;
  /** The child is the command of `exec`. */
  isCommand?: boolean;
  /** Only requests to models are taped. The others go on while recording, and fail in a replay. By default all are taped. */
  tapes?: "models";
  /** By the name of its upstream, each MCP server among them. */
  mcp?: Record<string, { stateless?: boolean }>;
  /** The program that will send the requests. If it is not given, it is recognised from them. */
  agent?: KnownAgent;
  normalizers?: Normalizers;
  /** Directories of this launch that appear in its traffic and differ in the next one, by placeholder name. */
  places?: Record<string, string>;
  /** Hears the `user-agent` header of each request. */
  onUserAgent?: (userAgent: string) => void;
}

export interface Relay {
  /** For each upstream's name, the loopback base URL to give the child in its place. */
  urls: Record<string, string>;
  /** What all those URLs start with. */
  address: string;
  /** What to add to a child's environment, so that its requests come to this relay. */
  variables: Record<string, string>;
  /** Why the model ended its latest reply to a request that offered tools, in its API's words. */
  lastStop?(): string | undefined;
  close(): Promise<void>;
}

/** Starts a proxy for a child process. `agents` may not import `http`, so it is given this function. */
export type OpenRelay = ((request: RelayRequest) => Promise<Relay>) & {
  /** False where the tape that is being played was recorded before MCP servers were taped. */
  tapesMcp?(): boolean;
  /** The first recorded request that is still to come and holds `text`, as JSON. Undefined if there is none. */
  recordedRequestWith?(text: string): Promise<string | undefined>;
  /** The URLs of the requests on the tape that is being played. */
  tapedUrls?(): string[];
  /** Whether flowtape itself has refused a request, for lack of a recorded answer or of money. */
  hasRefused?(): boolean;
};
