/** Catches the calls that undici's `request`, `stream` and `fetch` make through its global dispatcher. */
import type { Dispatcher } from "undici";
import { onDemand } from "../../core/load/on-demand.ts";
import { reconnected } from "../hosts.ts";
import type { Undo } from "../patch.ts";
import { routeOf } from "../route.ts";
import type { Dispatch } from "./forward.ts";

const undici = onDemand<typeof import("undici")>("undici");

/** The global key under which every copy of undici 6 and 7, Node's own included, finds the global dispatcher. */
const SLOT = Symbol.for("undici.globalDispatcher.1");
const slots = globalThis as { [SLOT]?: Dispatcher };

export function interceptDispatcher(): Undo {
  const original = slots[SLOT];
  const taped = tapedDispatcher(original);
  Object.defineProperty(globalThis, SLOT, { value: taped, writable: true });
  return () => {
    // With no original to restore, ours stays: a copy of undici that loaded meanwhile found it, and made no dispatcher
    // of its own.
    if (original && slots[SLOT] === taped) slots[SLOT] = original;
  };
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
  const pass: Dispatch = (options, handler) => real().dispatch(options, handler);
  const dispatch: Dispatch = (options, handler) => {
    const route = options.upgrade || options.method === "CONNECT" ? undefined : routeOf(targetOf(options));
    if (!route) {
      const origin = reconnected(String(options.origin));
      return pass(origin === String(options.origin) ? options : { ...options, origin }, handler);
    }
    import("./dispatch-call.ts").then(({ answerDispatch }) => answerDispatch(route, options, handler, pass));
    return true;
  };
  return new Proxy({} as Dispatcher, {
    get: (_, name) => (name === "dispatch" ? dispatch : Reflect.get(real(), name)),
    set: (_, name, value) => Reflect.set(real(), name, value),
    has: (_, name) => name === TAPED || name in real(),
    getPrototypeOf: () => Object.getPrototypeOf(real()),
  });
}

function targetOf({ origin, path, query }: Dispatcher.DispatchOptions): string {
  const fields = Object.entries(query ?? {}).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const search = fields.map((field) => field.map((text) => encodeURIComponent(text ?? "")).join("=")).join("&");
  return `${String(origin).replace(/\/$/, "")}${path}${search && `?${search}`}`;
}
