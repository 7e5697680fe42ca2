// The page by keyboard, and by axe's rules in light and dark.

import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import { button, card, edge, scratch, shows, start, tab } from "./support.js";

const focus = (page) =>
  page.evaluate(() => document.activeElement.id || document.activeElement.textContent.trim());

async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

async function tabTo(page, target, key = "Tab") {
  for (let presses = 0; (await focus(page)) !== target; presses++) {
    assert(presses < 20, `${key} does not reach ${target}`);
    await press(page, key);
  }
}

test("an edge is found, cut and applied with the keyboard alone", async (t) => {
  const { job, page } = await start(t, "healthy");
  await tabTo(page, "task-0");
  await press(page, "ArrowRight");
  assert.equal(await focus(page), "task-1");
  await press(page, "ArrowLeft", "ArrowDown", "Enter");
  await page.getByRole("heading", { name: "payments", level: 2 }).waitFor();
  await press(page, "Escape");
  await page.getByRole("heading", { name: "Overview" }).waitFor();

  await press(page, "ArrowDown", "ArrowDown", "ArrowDown", "Enter");
  await page.getByRole("heading", { name: "parse → enrich" }).waitFor();
  await page.waitForResponse(/picture/);
  await page.waitForResponse(/picture/);
  assert.equal(await focus(page), "edge-1");

  await press(page, "Tab");
  assert(await page.evaluate(() => !document.activeElement.closest(".graph")));
  await tabTo(page, "Cut the chain here");
  await press(page, "Enter");
  await shows(page, "Preview. The job is unchanged.");
  await tabTo(page, "Apply", "Shift+Tab");
  await press(page, "Enter");
  await shows(page, "The new plan is running.");
  assert.equal((await job.picture()).tasks.length, 3);
});

for (const colorScheme of ["light", "dark"]) {
  test(`every view meets WCAG 2.1 AA as far as axe can tell, in ${colorScheme}`, async (t) => {
    const settings = { "execution.checkpointing.dir": scratch(), "chainring.ui.tap": true };
    const { page } = await start(t, "slow-operator", { settings }, { colorScheme });
    await page.evaluate(axe.source);
    async function audit() {
      const { violations } = await page.evaluate(() =>
        window.axe.run({ runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"] }),
      );
      assert.deepEqual(
        violations.flatMap(({ nodes }) => nodes.map((it) => `${it.html}: ${it.failureSummary}`)),
        [],
      );
    }

    await shows(card(page, "enrich"), "Bottleneck");
    const steps = [
      ...["Slots", "Checkpoints", "Exceptions", "Settings", "Operators", "Graph"].map((name) =>
        tab(page, name),
      ),
      card(page, "window"),
      page.locator(".heading").first(),
      edge(page, "parse", "enrich"),
      button(page, "Cut the chain here"),
      button(page, "Stop…"),
    ];
    for (const step of steps) {
      await step.click();
      await page.evaluate(() => new Promise(requestAnimationFrame));
      await audit();
    }
  });
}

test("the theme follows the system until it is switched, and stays switched", async (t) => {
  const { page } = await start(t, "healthy", {}, { colorScheme: "dark" });
  const red = () =>
    page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.documentElement).backgroundColor)));
  assert((await red()) < 64);
  await button(page, "Switch between light and dark").click();
  assert((await red()) > 192);
  await page.reload();
  assert((await red()) > 192);
});
