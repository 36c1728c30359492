/** Catches the calls that undici's `request`, `stream` and `fetch` make through its global dispatcher. */
import type { Dispatcher } from "undici";
import { onDemand } from "../../core/load/on-demand.ts";
import { reconnected } from "../hosts.ts";
import type { Undo } from "../patch.ts";
import { responderTo } from "../responder.ts";
import type { Dispatch } from "./forward.ts";

const undici = onDemand<typeof import("undici")>("undici");

/**
 * The global key under which every copy of undici 6 and 7, Node's own included, finds the global dispatcher:
 * https://github.com/nodejs/undici/blob/v7.0.0/lib/global.js
 */
const SLOT = Symbol.for("undici.globalDispatcher.1");
const slots = globalThis as { [SLOT]?: Dispatcher };

export function interceptDispatcher(): Undo {
  const original = slots[SLOT];
  if (isMockAgent(original)) return () => {};
  const taped = tapedDispatcher(original);
  Object.defineProperty(globalThis, SLOT, { value: taped, writable: true });
  return () => {
    // With no original to restore, ours stays: a copy of undici that loaded meanwhile found it, and made no dispatcher
    // of its own.
    if (original && slots[SLOT] === taped) slots[SLOT] = original;
  };
}

/** Whether a `fetch` goes to undici's `MockAgent`. What that lets through is caught at its pools. */
export function usesMockAgent(init: (RequestInit & { dispatcher?: object }) | undefined): boolean {
  return isMockAgent(init?.dispatcher ?? slots[SLOT]);
}

/** Asking the taped dispatcher would make it load undici, and it never wraps a mock. */
function isMockAgent(dispatcher: object | undefined): boolean {
  return dispatcher !== undefined && !(TAPED in dispatcher) && "isMockActive" in dispatcher;
}

const TAPED = Symbol.for("flowtape.dispatcher");

/**
 * A dispatcher that intercepts `dispatch` and forwards all else to `original`. With no original, an `Agent` is made
 * when first needed.
 */
function tapedDispatcher(original: Dispatcher | undefined): Dispatcher {
  if (original && TAPED in original) return original;
  let agent = original;
  const real = (): Dispatcher => {
    agent ??= new (undici().Agent)();
    return agent;
  };
  const pass: Dispatch = (options, handler) => {
    const origin = reconnected(String(options.origin));
    return real().dispatch(origin === String(options.origin) ? options : { ...options, origin }, handler);
  };
  const dispatch: Dispatch = (options, handler) => dispatchTaped(options, handler, pass);
  return new Proxy({} as Dispatcher, {
    get: (_, name) => (name === "dispatch" ? dispatch : Reflect.get(real(), name)),
    set: (_, name, value) => Reflect.set(real(), name, value),
    has: (_, name) => name === TAPED || name in real(),
    getPrototypeOf: () => Object.getPrototypeOf(real()),
  });
}

/** Hands a taped dispatch to the running code's owner, and any other to `pass`. */
export function dispatchTaped(
  options: Dispatcher.DispatchOptions,
  handler: Dispatcher.DispatchHandler,
  pass: Dispatch,
): boolean {
  const { upgrade, method, body, headers } = options;
  const isWebSocket = String(upgrade).toLowerCase() === "websocket";
  const isTunnel = method === "CONNECT" || (upgrade && !isWebSocket);
  const responder = isTunnel ? undefined : responderTo(targetOf(options), { body, headers });
  if (!responder) return pass(options, handler);
  import("./dispatch-call.ts").then(({ answerDispatch }) => answerDispatch(responder, options, handler, pass));
  return true;
}

function targetOf({ origin, path, query }: Dispatcher.DispatchOptions): string {
  // A request to an HTTP proxy names its origin in the path.
  if (/^https?:\/\//.test(path)) return path;
  const fields = Object.entries(query ?? {}).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const search = fields.map((field) => field.map((text) => encodeURIComponent(text ?? "")).join("=")).join("&");
  return `${String(origin).replace(/\/$/, "")}${path}${search && `?${search}`}`;
}
