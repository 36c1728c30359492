// The floor of noticing undeclared changes: a walk before the run, and one after.
import { lstatSync, readdirSync } from "node:fs";

const walk = (path) =>
  lstatSync(path).isDirectory() ? readdirSync(path).reduce((sum, name) => sum + walk(`${path}/${name}`), 0) : 1;
console.log(`${walk("src") + walk("src")} files`);
