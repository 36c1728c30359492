/** What only V8's inspector knows: a function's closure, a class's file, all loaded classes. Its sessions open no port. */

import type { Debugger, Runtime, Session } from "node:inspector";
import { runInThisContext } from "node:vm";
import { memoized } from "../memo.ts";
import { userRealm } from "../scope.ts";
import { onDemand } from "./on-demand.ts";
import { scriptPath } from "./own-files.ts";

const inspector = onDemand<typeof import("node:inspector")>("node:inspector");

/** Undefined on a runtime that has no inspector of V8's, such as Bun. */
function openSession(): Session | undefined {
  if (!process.features.inspector || process.versions.bun) return undefined;
  const session = new (inspector().Session)();
  session.connect();
  return session;
}

/** A session with its own thread answers before `post` returns. */
function ask<Answer = Runtime.EvaluateReturnType>(session: Session, method: string, params: object): Answer {
  let reply: { error: Error | null; answer: unknown } | undefined;
  session.post(method, params, (error, answer) => {
    reply = { error, answer };
  });
  if (reply?.error) throw reply.error;
  return reply?.answer as Answer;
}

function propertiesOf(session: Session, object: Runtime.RemoteObject | undefined): Runtime.GetPropertiesReturnType {
  return ask(session, "Runtime.getProperties", { objectId: object?.objectId, ownProperties: true });
}

/** Such as `[[Scopes]]`: https://chromedevtools.github.io/devtools-protocol/v8/Runtime/#method-getProperties */
function internalProperty(
  session: Session,
  fn: Runtime.RemoteObject,
  wanted: string,
): Runtime.RemoteObject | undefined {
  return propertiesOf(session, fn).internalProperties?.find(({ name }) => name === wanted)?.value;
}

const HOLDER = "flowtape.closure";

/** Objects pass between this code and the inspector through here. */
const holder: { value?: unknown } = {};
let connected: { session: Session; holderId: string } | undefined;

/** The present values of these variables, as `fn` sees them. One that it cannot see is left out, as all are under Bun. */
export function closureValues(fn: object, names: readonly string[]): Map<string, unknown> {
  const values = new Map<string, unknown>();
  if (names.length === 0) return values;
  connected ??= connect();
  if (!connected) return values;
  const { session, holderId } = connected;
  const onHolder = (functionDeclaration: string, given: Runtime.CallArgument[] = []) =>
    ask(session, "Runtime.callFunctionOn", {
      objectId: holderId,
      functionDeclaration,
      arguments: given,
      objectGroup: HOLDER,
    });
  try {
    holder.value = fn;
    const list = internalProperty(session, onHolder("function () { return this.value; }").result, "[[Scopes]]");
    // The innermost scope comes first, and the global one last.
    const scopes = list ? propertiesOf(session, list).result.filter(({ value }) => value?.objectId) : [];
    for (const scope of scopes.slice(0, -1)) {
      if (values.size === names.length) break;
      for (const { name, value } of propertiesOf(session, scope.value).result) {
        if (!value || !names.includes(name) || values.has(name)) continue;
        const { objectId, unserializableValue } = value;
        onHolder("function (value) { this.value = value; }", [{ objectId, unserializableValue, value: value.value }]);
        values.set(name, holder.value);
      }
    }
    return values;
  } finally {
    holder.value = undefined;
    ask(session, "Runtime.releaseObjectGroup", { objectGroup: HOLDER });
  }
}

function connect(): typeof connected {
  const session = openSession();
  if (!session) return undefined;
  // A test runner may give this module another global object than the one that the inspector evaluates in.
  runInThisContext("globalThis")[Symbol.for(HOLDER)] = holder;
  const { result } = ask(session, "Runtime.evaluate", { expression: `globalThis[Symbol.for("${HOLDER}")]` });
  return { session, holderId: result.objectId as string };
}

export type Class = abstract new (...args: never[]) => unknown;

/** The inspector cannot be passed a value, so values go to it and come back through this global. */
const SLOT = "__flowtapeInspected";

/** The path of the file that defines a class, or a name such as `node:assert`. Undefined where the runtime cannot tell. */
export const fileOfClass = memoized((type: Class): string | undefined => {
  const url = inspecting(type, (session, handle) => {
    const location = internalProperty(session, handle, "[[FunctionLocation]]")?.value;
    const scripts = enable<Debugger.ScriptParsedEventDataType>(session, "Debugger", "scriptParsed");
    return scripts.find(({ scriptId }) => scriptId === location?.scriptId)?.url;
  });
  return url ? scriptPath(url) : undefined;
});

/** Every loaded class of this name. It walks the whole heap, which takes about a tenth of a second. */
export function classesNamed(name: string): Class[] {
  const functions = inspecting(userRealm.global.Function.prototype, (session, { objectId }) => {
    const { objects } = ask<Runtime.QueryObjectsReturnType>(session, "Runtime.queryObjects", {
      prototypeObjectId: objectId,
    });
    const functionDeclaration = `function () { globalThis.${SLOT} = this; }`;
    ask(session, "Runtime.callFunctionOn", { objectId: objects.objectId, functionDeclaration });
    return Reflect.get(userRealm.global, SLOT) as Class[];
  });
  const isNamed = (type: Class) => Object.getOwnPropertyDescriptor(type, "name")?.value === name;
  return (functions ?? []).filter((type) => isNamed(type) && Object.hasOwn(type, "prototype"));
}

/** Runs `work` with the inspector's handle on `value`. Undefined on a runtime that has no inspector, such as Bun. */
function inspecting<T>(value: object, work: (session: Session, handle: Runtime.RemoteObject) => T): T | undefined {
  const session = openSession();
  if (!session) return undefined;
  Reflect.set(userRealm.global, SLOT, value);
  try {
    const contexts = enable<Runtime.ExecutionContextCreatedEventDataType>(
      session,
      "Runtime",
      "executionContextCreated",
    );
    const handle = contexts.map(({ context }) => handleIn(session, context.id)).find(Boolean);
    return handle && work(session, handle);
  } finally {
    session.disconnect();
    Reflect.deleteProperty(userRealm.global, SLOT);
  }
}

function handleIn(session: Session, contextId: number): Runtime.RemoteObject | undefined {
  try {
    const { result } = ask(session, "Runtime.evaluate", { expression: `globalThis.${SLOT}`, contextId });
    return result.type === "function" ? result : undefined;
  } catch {
    // The context of a test file that has ended may be collected at any time.
    return undefined;
  }
}

/** Enables a domain, which at once sends `event` for each script or context that exists already. */
function enable<Params>(session: Session, domain: string, event: string): Params[] {
  const events: Params[] = [];
  session.on(`${domain}.${event}`, ({ params }) => events.push(params));
  ask(session, `${domain}.enable`, {});
  return events;
}
