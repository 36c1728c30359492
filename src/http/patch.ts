export type Undo = () => void;

/**
 * Wraps a method. Where someone has wrapped it again since, the undo leaves both in place, so a wrapper must do
 * nothing of its own outside a run.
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
