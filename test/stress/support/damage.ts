import fc from "fast-check";

const nested = (depth) => JSON.parse(`${"[".repeat(depth)}${"]".repeat(depth)}`);

/** Values that a format gives a meaning to, or that parsers trip on. `paths` must all stay in the test's own directory. */
function oddValues(paths) {
  return fc.constantFrom(
    ...[null, true, false, 0, -1, 1.5, 2, 1e308, 2 ** 53, "", "x", "\0", "\ud800", "x".repeat(5000), [], {}, [null]],
    ...["__proto__", "constructor", "cancelled", "partial", "traffic", "agent", "symlink", "0".repeat(64)],
    ...["[REDACTED:key]", "{{flowtape:workspace}}", "{{flowtape:constructor}}", "9999-12-31T00:00:00Z"],
    ...["Map", "Date", "BigInt", "Buffer", "Object", "toString"].map(($type) => ({ $type, value: [[]] })),
    ...[JSON.parse('{"__proto__":{"polluted":1}}'), { toString: 1 }, { "@same": 1 }, { "@blob": "x" }, nested(1500)],
    ...[{ type: "directory" }, ...paths.map((target) => ({ type: "symlink", target })), ...paths],
  );
}

/** Generates functions that damage the text of a JSON document, or of JSON lines, in up to three places. */
export function damages(paths) {
  const place = fc.noBias(fc.nat());
  const edit = fc.record({
    how: fc.constantFrom("set", "set", "set", "path", "path", "delete", "copy", "copy", "repeat"),
    at: place,
    from: place,
    value: oddValues(paths),
    path: fc.constantFrom(...paths),
  });
  const inValues = fc.array(edit, { minLength: 1, maxLength: 3 }).map((edits) => described(edits, editValues));
  const inBytes = fc
    .record({
      at: place,
      cut: fc.constantFrom(0, 1, 40, 1e9),
      insert: fc.string({ unit: "binary-ascii", maxLength: 3 }),
    })
    .map((splice) => described(splice, spliceText));
  return fc.oneof({ arbitrary: inValues, weight: 9 }, { arbitrary: inBytes, weight: 1 });
}

function described(damage, apply) {
  const describe = () => JSON.stringify(damage).slice(0, 600);
  return Object.assign((text, isLines) => apply(text, damage, isLines), { [fc.toStringMethod]: describe });
}

function spliceText(text, { at, cut, insert }) {
  return text.slice(0, at % text.length) + insert + text.slice((at % text.length) + cut);
}

function editValues(text, edits, isLines) {
  const root = JSON.parse(isLines ? `[${text.trim().split("\n").join()}]` : text);
  for (const { how, at, from, value, path } of edits) {
    const all = slotsOf(root);
    const paths = all.filter(([, key]) => ["path", "target", "name", "key", "kind", "root"].includes(key));
    const slots = how === "path" && paths.length > 0 ? paths : all;
    if (slots.length === 0) break;
    const [holder, key] = slots[at % slots.length];
    const [source, sourceKey] = all[from % all.length];
    const clone = (item) => JSON.parse(JSON.stringify(item));
    if (how === "delete") Array.isArray(holder) ? holder.splice(key, 1) : delete holder[key];
    else if (how === "repeat" && Array.isArray(holder)) holder.push(clone(holder[key]));
    else holder[key] = clone(how === "path" ? path : how === "copy" ? source[sourceKey] : value);
  }
  return isLines ? root.map((row) => `${JSON.stringify(row)}\n`).join("") : JSON.stringify(root);
}

function slotsOf(holder, depth = 0) {
  if (typeof holder !== "object" || holder === null || depth > 12) return [];
  return Object.keys(holder).flatMap((key) => [[holder, key], ...slotsOf(holder[key], depth + 1)]);
}
