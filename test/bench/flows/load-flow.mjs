// The floor of a start: loading a TypeScript flow with the same loader. Given an export's name, it runs that untaped.
import { resolve } from "node:path";
import { createJiti } from "jiti";

const [file, name] = process.argv.slice(2);
const exports = await createJiti(resolve(file)).import(resolve(file));
console.log(name ? await exports[name]({}) : typeof exports.docs);
