/** Ways to work something out only once. Each remembers an undefined result too. */

/** As the proposed `Map.prototype.getOrInsertComputed`: https://github.com/tc39/proposal-upsert */
export function getOrInsert<Key, Value>(
  map: Pick<Map<Key, Value>, "get" | "has"> & { set(key: Key, value: Value): unknown },
  key: Key,
  compute: () => NoInfer<Value>,
): Value {
  const known = map.get(key);
  if (known !== undefined || map.has(key)) return known as Value;
  const value = compute();
  map.set(key, value);
  return value;
}

/** Remembers the result for each first argument, as long as that object lives. Later arguments must follow from it. */
export function memoized<Key extends object, Rest extends unknown[], Value>(
  compute: (key: Key, ...rest: Rest) => Value,
): typeof compute {
  const results = new WeakMap<Key, Value>();
  return (key, ...rest) => results.get(key) ?? getOrInsert(results, key, () => compute(key, ...rest));
}

export function lazy<Value>(compute: () => Value): () => Value {
  let result: { value: Value } | undefined;
  return () => {
    result ??= { value: compute() };
    return result.value;
  };
}

/** As `memoized`, for large results that are asked for several times in a row. It remembers only the latest. */
export function memoizedOnce<Key extends object, Value>(compute: (key: Key) => Value): typeof compute {
  let results = new WeakMap<Key, Value>();
  return (key) => {
    if (!results.has(key)) results = new WeakMap();
    return getOrInsert(results, key, () => compute(key));
  };
}
