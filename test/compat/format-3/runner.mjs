// A test runner that tells the relay which test begins and ends.
import { ask } from "./ask.mjs";

async function post(name, message = {}) {
  const body = JSON.stringify(message);
  return (await fetch(`${process.env.FLOWTAPE_RELAY}tests/${name}`, { method: "POST", body })).json();
}

const file = "runner.mjs";
Object.assign(process.env, (await post("open")).variables);
await post("declare", { file, tests: [["suite", "asks"]] });
for (const work of [{ shared: true, titles: ["setup"] }, { file, titles: ["suite", "asks"] }]) {
  await post("begin", work);
  console.log(await ask(work.titles.at(-1)));
  await post("end", { outcome: "passed" });
}
