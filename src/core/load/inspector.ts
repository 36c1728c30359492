/** What only V8's inspector knows: a function's closure, a class's file, all loaded classes. Its session opens no port. */

import type { Debugger, Runtime, Session } from "node:inspector";
import { lazy, memoized } from "../memo.ts";
import { userRealm } from "../scope.ts";
import { onDemand } from "./on-demand.ts";
import { scriptPath } from "./own-files.ts";

const inspector = onDemand<typeof import("node:inspector")>("node:inspector");

/** Undefined on a runtime that has no inspector of V8's, such as Bun. */
const openSession = lazy((): Session | undefined => {
  if (!process.features.inspector || process.versions.bun) return undefined;
  const session = new (inspector().Session)();
  session.connect();
  return session;
});

/** The inspector cannot be passed a value, so values go to it and come back through this global. */
const SLOT = "__flowtapeInspected";
const GROUP = { objectGroup: "flowtape" };

type Handle = Runtime.RemoteObject;

/** The present values of these variables, as `fn` sees them. One that it cannot see is left out, as all are under Bun. */
export function closureValues(fn: object, names: readonly string[]): Map<string, unknown> {
  const values = new Map<string, unknown>();
  if (names.length === 0) return values;
  inspecting(fn, (handle) => {
    const list = internalProperty(handle, "[[Scopes]]");
    // The innermost scope comes first, and the global one last.
    const scopes = list ? propertiesOf(list).result.filter(({ value }) => value?.objectId) : [];
    for (const scope of scopes.slice(0, -1)) {
      if (values.size === names.length) break;
      for (const { name, value } of propertiesOf(scope.value).result) {
        if (value && names.includes(name) && !values.has(name)) values.set(name, valueBehind(value, handle));
      }
    }
  });
  return values;
}

export type Class = abstract new (...args: never[]) => unknown;

/** The path of the file that defines a class, or a name such as `node:assert`. Undefined where the runtime cannot tell. */
export const fileOfClass = memoized((type: Class): string | undefined => {
  const url = inspecting(type, (handle) => {
    const location = internalProperty(handle, "[[FunctionLocation]]")?.value;
    const scripts = existing<Debugger.ScriptParsedEventDataType>("Debugger", "scriptParsed");
    return scripts.find(({ scriptId }) => scriptId === location?.scriptId)?.url;
  });
  return url ? scriptPath(url) : undefined;
});

/** Every loaded class of this name. It walks the whole heap, which takes about a tenth of a second. */
export function classesNamed(name: string): Class[] {
  const functions = inspecting(userRealm.global.Function.prototype, (handle) => {
    const query = { prototypeObjectId: handle.objectId, ...GROUP };
    return valueBehind(ask<Runtime.QueryObjectsReturnType>("Runtime.queryObjects", query).objects, handle) as Class[];
  });
  const isNamed = (type: Class) => Object.getOwnPropertyDescriptor(type, "name")?.value === name;
  return (functions ?? []).filter((type) => isNamed(type) && Object.hasOwn(type, "prototype"));
}

/** Runs `work` with the inspector's handle on a function. Undefined on a runtime that has no inspector. */
function inspecting<T>(fn: object, work: (handle: Handle) => T): T | undefined {
  if (!openSession()) return undefined;
  const { global } = userRealm;
  Reflect.set(global, SLOT, fn);
  try {
    const handle = handleIn(contextOf(global));
    return handle && work(handle);
  } finally {
    ask("Runtime.releaseObjectGroup", GROUP);
    Reflect.deleteProperty(global, SLOT);
  }
}

/** A test runner may give each file a context of its own. That of a global object is the one in which `SLOT` is set now. */
const contextOf = memoized((_global: object): number | undefined => {
  const contexts = existing<Runtime.ExecutionContextCreatedEventDataType>("Runtime", "executionContextCreated");
  return contexts.map(({ context }) => context.id).find(handleIn);
});

function handleIn(contextId: number | undefined): Handle | undefined {
  try {
    const { result } = ask("Runtime.evaluate", { expression: `globalThis.${SLOT}`, contextId, ...GROUP });
    return result.type === "function" ? result : undefined;
  } catch {
    // The context of a test file that has ended may be collected at any time.
    return undefined;
  }
}

/** `beside` is any handle of the same context. */
function valueBehind({ objectId, unserializableValue, value }: Handle, beside: Handle): unknown {
  ask("Runtime.callFunctionOn", {
    objectId: beside.objectId,
    functionDeclaration: `function (value) { globalThis.${SLOT} = value; }`,
    arguments: [{ objectId, unserializableValue, value }],
  });
  return Reflect.get(userRealm.global, SLOT);
}

/** Such as `[[Scopes]]`: https://chromedevtools.github.io/devtools-protocol/v8/Runtime/#method-getProperties */
function internalProperty(fn: Handle, wanted: string): Handle | undefined {
  return propertiesOf(fn).internalProperties?.find(({ name }) => name === wanted)?.value;
}

function propertiesOf(object: Handle | undefined): Runtime.GetPropertiesReturnType {
  return ask("Runtime.getProperties", { objectId: object?.objectId, ownProperties: true });
}

/** The scripts or contexts that exist. A domain sends `event` for each of them as it is enabled. */
function existing<Params>(domain: string, event: string): Params[] {
  const events: Params[] = [];
  openSession()?.on(`${domain}.${event}`, ({ params }) => events.push(params));
  ask(`${domain}.enable`);
  ask(`${domain}.disable`);
  openSession()?.removeAllListeners();
  return events;
}

/** A session with its own thread answers before `post` returns. */
function ask<Answer = Runtime.EvaluateReturnType>(method: string, params: object = {}): Answer {
  let reply: { error: Error | null; answer: unknown } | undefined;
  openSession()?.post(method, params, (error, answer) => {
    reply = { error, answer };
  });
  if (reply?.error) throw reply.error;
  return reply?.answer as Answer;
}
