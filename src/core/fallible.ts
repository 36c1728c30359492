import { FlowtapeError } from "./errors.ts";

/** Gives flowtape's own failure as a value. Any other error is a fault, and is thrown on. */
export function orError<T>(work: () => T): T | FlowtapeError {
  try {
    return work();
  } catch (error) {
    if (error instanceof FlowtapeError) return error;
    throw error;
  }
}

/** For what may be left out when it is broken. */
export function unlessError<T>(value: T | FlowtapeError): T | undefined {
  return value instanceof FlowtapeError ? undefined : value;
}

/** For work whose failure, of any kind, is of no consequence. */
export function orNothing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
