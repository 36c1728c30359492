import { expect, test } from "vitest";
import { createProject } from "../support/project.ts";
import {
  amendTape,
  CORPUS,
  exampleProject,
  importCorpus,
  startViewer,
  stored,
  toolConversation,
} from "../view/support.ts";
import { region, rowsOf, visit, WAYS } from "./browser.ts";

const REVISE = "deck=tapes/docs&id=revise/revise-alpha";
const converse = (project, script) =>
  amendTape(project, "revise/revise-alpha", (blobs) => ({
    attempt: { exchanges: stored(toolConversation(script), blobs) },
  }));

test.each(Object.entries(WAYS))("%s shows a conversation, links to its steps and compares it", async (_, open) => {
  const project = exampleProject();
  converse(project);
  converse(project.commit(), { weather: "sun", answer: "Take a hat." });
  const url = await open(project, "--no-freshness");
  const page = await visit(`${url}#tape?${REVISE}`);
  const exchanges = region(page, "Exchanges");
  expect(await exchanges.textContent()).toMatch(
    /Be brief.*What do I wear.*weatherOslosun.*timeOslonoon.*1,200 written to the cache.*6 earlier parts.*Take a hat/s,
  );
  await expect.poll(() => exchanges.getByRole("img").evaluate((image) => image.naturalWidth)).toBe(1);
  await exchanges.getByText("6 earlier parts").click();
  await expect.poll(() => exchanges.getByText("Be brief.", { exact: true }).count()).toBe(2);

  await page.getByRole("link", { name: "Link to attempt-1/exchange-1/step-5", exact: true }).click();
  await page.reload();
  const place = page.locator("[aria-current=location]");
  expect(await place.textContent()).toContain("Resultsun");
  await expect.poll(async () => (await place.boundingBox()).y).toBeLessThan(800);

  await page.getByRole("link", { name: "Compare with HEAD" }).click();
  const calls = region(page, "Model calls");
  expect(await calls.getByRole("note").textContent()).toBe("They part at turn 2.");
  expect(await calls.getByRole("insertion").allTextContents()).toEqual(["[result] sun", "[assistant] Take a hat."]);
  await page.goto(`${url}#compare?deck=tapes/docs&id=revise/nothing`);
  expect(await page.getByRole("alert").textContent()).toContain("has no tape revise/nothing");
});

test.skipIf(!CORPUS)("every step of the public recordings is drawn, and a search leads to its place", async () => {
  const project = createProject();
  const decks = await importCorpus(project);
  const viewer = await startViewer(project, "--no-freshness");
  const page = await visit(viewer.url);
  for (const deck of decks) {
    for (const id of (await viewer.get(`deck?deck=${deck}`)).ids) {
      const at = `tape?${new URLSearchParams({ deck, id })}`;
      const steps = (await viewer.get(at)).attempts[0].exchanges.flatMap((exchange) => exchange.steps);
      await page.goto(`${viewer.url}#${at}`);
      await page.getByRole("navigation", { name: "Breadcrumb" }).getByText(deck, { exact: true }).waitFor();
      await region(page, "Exchanges").waitFor();
      const drawn = await page.locator(".step").allTextContents();
      expect(drawn, deck).toHaveLength(steps.length);
      expect(
        steps.filter(({ gist = "" }, place) => !drawn[place].includes(gist.slice(0, 100))),
        deck,
      ).toEqual([]);
    }
  }
  await page.goto(`${viewer.url}#search?q=deepwiki ask_question`);
  await rowsOf(page, "Results").first().click();
  expect(await page.locator("[aria-current=location]").textContent()).toMatch(/deepwiki|ask_question/);
});
