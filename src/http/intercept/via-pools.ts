/**
 * Catches the calls of any undici dispatcher, of any version and copy, where they reach the `Pool` or `Client` of one
 * origin. A `MockAgent` answers first, so mocked calls are never taped. A `ProxyAgent` opens its tunnel only afterwards.
 */

import { EventEmitter } from "node:events";
import { createRequire } from "node:module";
import type { Dispatcher } from "undici";
import { currentScope, processWide, runIn, type Scope } from "../../core/scope.ts";
import { reconnected } from "../hosts.ts";
import { patch } from "../patch.ts";
import type { Dispatch } from "./forward.ts";
import { dispatchTaped } from "./via-dispatcher.ts";

/** On a dispatch that has been judged: the scope that made it. A pool may hand it on later, in another's context. */
const JUDGED = Symbol.for("flowtape.judged");
type Options = Dispatcher.DispatchOptions & { [JUDGED]?: { scope: Scope | undefined } };

const patched = processWide("http.pools.patched", () => new WeakSet<object>());

/** The patches are never removed, since a pool that is made between two runs may be used in the second. */
export function interceptPools(): void {
  processWide("http.pools", () => {
    // undici announces no dispatcher, and may be bundled. But each is an `EventEmitter`, whose constructor calls `init`:
    // https://github.com/nodejs/node/blob/v20.x/lib/events.js
    patch(
      EventEmitter as unknown as { init(this: object, options: unknown): void },
      "init",
      (init) =>
        function (options) {
          if ("dispatch" in this) patchBaseOf(this);
          return init.call(this, options);
        },
    );
    for (const [path, module] of Object.entries(createRequire(import.meta.url).cache)) {
      if (path.endsWith("dispatcher-base.js") && path.includes("undici")) patchBaseOf(module?.exports.prototype);
    }
    for (const version of [1, 2])
      patchBaseOf(Reflect.get(globalThis, Symbol.for(`undici.globalDispatcher.${version}`)));
    return true;
  });
}

/** Finds undici's `DispatcherBase` among the prototypes. */
function patchBaseOf(dispatcher: object | undefined): void {
  for (let base = dispatcher; base && !patched.has(base); base = Object.getPrototypeOf(base)) {
    if (!["dispatch", "destroyed", "closed"].every((name) => Object.hasOwn(base as object, name))) continue;
    patched.add(base);
    patch(base as Dispatcher, "dispatch", tapedDispatch);
    return;
  }
}

function tapedDispatch(dispatch: Dispatch): Dispatch {
  return function (this: Dispatcher & { closed: boolean; destroyed: boolean }, options: Options, handler) {
    const judged = options?.[JUDGED];
    if (judged) return runIn(judged.scope as Scope, () => dispatch.call(this, options, handler));
    const origin = options && handler && !this.closed && !this.destroyed && originOf(this);
    if (!origin) return dispatch.call(this, options, handler);
    const pass: Dispatch = (sent, to) => {
      const marked: Options = { ...sent, [JUDGED]: { scope: currentScope() } };
      // A pool that was made for a host name from `disconnected` can reach nothing.
      const real = reconnected(origin);
      return dispatch.call(real === origin ? this : Reflect.construct(this.constructor, [real]), marked, to);
    };
    return dispatchTaped({ ...options, origin }, handler, pass);
  };
}

/** Undefined for a dispatcher that serves many origins. */
function originOf(dispatcher: object): string | undefined {
  const key = Object.getOwnPropertySymbols(dispatcher).find(({ description }) => description === "url");
  return key && Reflect.get(dispatcher, key)?.origin;
}
