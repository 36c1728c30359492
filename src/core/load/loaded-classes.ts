/** What only V8's inspector knows of classes: the file that defines one, and all that are loaded. */

import type { Debugger, Runtime, Session } from "node:inspector";
import { fileURLToPath } from "node:url";
import { userRealm } from "../scope.ts";
import { ask, openSession } from "./inspector.ts";

export type Class = abstract new (...args: never[]) => unknown;

/** The inspector cannot be passed a value, so values go to it and come back through this global. */
const SLOT = "__flowtapeInspected";

const files = new WeakMap<Class, string | undefined>();

/** The path of the file that defines a class, or a name such as `node:assert`. Undefined where the runtime cannot tell. */
export function fileOfClass(type: Class): string | undefined {
  if (files.has(type)) return files.get(type);
  const url = inspecting(type, (session, { objectId }) => {
    const { internalProperties = [] } = ask<Runtime.GetPropertiesReturnType>(session, "Runtime.getProperties", {
      objectId,
      ownProperties: true,
    });
    const location = internalProperties.find(({ name }) => name === "[[FunctionLocation]]")?.value?.value;
    const scripts = enable<Debugger.ScriptParsedEventDataType>(session, "Debugger", "scriptParsed");
    return scripts.find(({ scriptId }) => scriptId === location?.scriptId)?.url;
  });
  files.set(type, url?.startsWith("file:") ? fileURLToPath(url) : url || undefined);
  return files.get(type);
}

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
