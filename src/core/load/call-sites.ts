/**
 * The stack below the call of `callee`, nearest first. It is empty inside a `prepareStackTrace` hook, such as one that
 * reads a source map: V8 runs no second hook then, and gives a text.
 */
export function callSites(callee: (...args: never[]) => unknown, most: number): NodeJS.CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: NodeJS.CallSite[] | string } = {};
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.stackTraceLimit = most;
    Error.captureStackTrace(holder, callee);
    return Array.isArray(holder.stack) ? holder.stack : [];
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}
