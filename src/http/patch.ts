export type Undo = () => void;

/**
 * Wraps a method and returns the undo. If someone else has wrapped it since, the undo leaves both wrappers in place, so
 * ours must only pass calls on outside a run.
 */
export function patch<Holder, Name extends keyof Holder>(
  holder: Holder,
  name: Name,
  wrap: (original: Holder[Name]) => Holder[Name],
): Undo {
  const original = holder[name];
  const wrapper = wrap(original);
  holder[name] = wrapper;
  return () => {
    if (holder[name] === wrapper) holder[name] = original;
  };
}

/** Makes an undo safe to call twice. */
export function once(undo: Undo): Undo {
  let done = false;
  return () => {
    if (done) return;
    done = true;
    undo();
  };
}
