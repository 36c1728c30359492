import { z } from "zod";
import { tryUsersCode } from "../../core/fallible.ts";
import { isObject, ownEntry } from "../../core/json.ts";

/** `given` without the keys that `schema` strips, and with none of its defaults or transforms applied. */
export function declaredPart(schema: z.core.$ZodType, given: unknown): unknown {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  if (typeof given !== "object" || given === null) return given;
  if ("innerType" in def) return declaredPart(def.innerType, given);
  if (def.type === "pipe") return declaredPart(def.in, given);
  if (def.type === "lazy") return declaredPart(def.getter(), given);
  if (def.type === "union") {
    const option = def.options.find((one) => tryUsersCode(() => z.safeParse(one, given).success));
    return option ? declaredPart(option, given) : given;
  }
  if (Array.isArray(given)) {
    if (def.type === "array") return given.map((item) => declaredPart(def.element, item));
    if (def.type !== "tuple") return given;
    return given.map((item, index) => declaredPart(def.items[index] ?? def.rest ?? z.unknown(), item));
  }
  if (!isObject(given) || (def.type !== "object" && def.type !== "record")) return given;
  return Object.fromEntries(
    Object.entries(given).flatMap(([name, field]) => {
      const own = def.type === "record" ? def.valueType : (ownEntry(def.shape, name) ?? def.catchall);
      return own ? [[name, declaredPart(own, field)]] : [];
    }),
  );
}
