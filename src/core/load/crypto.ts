/** An `import` of `node:crypto` reads all its getters, and so loads Web Crypto too, which flowtape never uses. */
export const { createHash, generateKeyPairSync, hash, randomBytes, randomUUID, scryptSync, sign, timingSafeEqual } =
  process.getBuiltinModule("node:crypto");
