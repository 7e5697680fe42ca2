// What the page shows of a running job.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, card, chains, edge, isInSight, scratch, shows, start, tab } from "./support.js";

test("the slow operator stands out inside its chain, with the doctor's finding", async (t) => {
  const { page } = await start(t, "slow-operator");
  assert.deepEqual(await chains(page), ["payments parse enrich filter", "window sink"]);
  assert.equal(await page.locator(".link").count(), 4);
  assert.equal(await page.locator(".exchange").count(), 1);

  await shows(card(page, "enrich"), "Bottleneck");
  const busy = async (name) => parseInt((await card(page, name).locator("b").innerText()).replace("<", ""));
  assert((await busy("enrich")) > (await busy("parse")));
  const colour = (name) => card(page, name).evaluate((it) => getComputedStyle(it).backgroundColor);
  assert.notEqual(await colour("enrich"), await colour("parse"));

  const details = page.getByRole("complementary");
  await details.locator(".finding").getByRole("link", { name: "enrich" }).first().click();
  await details.getByRole("heading", { name: "enrich", level: 2 }).waitFor();
  await shows(details, /sick\.rs:\d+/);
  await shows(details, "Fix");
  assert.equal(await details.getByRole("group", { name: "Subtasks" }).locator("tbody tr").count(), 2);
  await page.waitForFunction(() => {
    const canvas = document.querySelector(".chart canvas");
    return (
      canvas?.width &&
      canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)
    );
  });

  await page.reload();
  await details.getByRole("heading", { name: "enrich", level: 2 }).waitFor();
});

test("an exchange shows its partitioning, its backpressure and why it is not chained", async (t) => {
  const { page } = await start(t, "slow-sink");
  await shows(edge(page, "score", "sink"), "REBALANCE");
  await shows(edge(page, "score", "sink"), /\d+% blocked/);

  await edge(page, "payments", "score").click();
  const details = page.getByRole("complementary");
  await shows(details, "score keeps state by key");
  await shows(details, /sick\.rs:\d+/);
  await shows(details, "No setting can chain this edge.");
  await shows(details, "-D chainring.ui.tap=true");
  assert.equal(await button(details, "Sample records").count(), 0);
});

test("hot keys are listed, and without their values if the job hides them", async (t) => {
  for (const shown of [true, false]) {
    const { job, page } = await start(t, "hot-key", { settings: { "chainring.ui.key-values": shown } });
    await card(page, "score").click();
    const hottest = page.getByRole("group", { name: "Hot keys from parse" }).locator("tbody tr").first();
    await shows(hottest, /^[5-7]\d%$/);
    if (shown) await shows(hottest, '"merchant-17"');
    else await shows(page, "-D chainring.ui.key-values=true");
    job.child.kill();
  }
});

test("a task with a hot key shows its busiest subtask, and its keyed edge offers no fix", async (t) => {
  const { page } = await start(t, "hot-key", {}, { hash: "#task=score" });
  const details = page.getByRole("complementary");
  // The mean of its four subtasks is under 50%.
  const saturated = /^(9\d|100)%$/;
  await shows(details.locator(".chart .reading", { hasText: "busy" }), saturated);

  await edge(page, "parse", "score").click();
  await shows(details, "parallelism changes from 2 to 4");
  assert.equal(await details.getByText("fix", { exact: true }).count(), 0);

  await page.locator(".heading").first().click();
  await shows(details.getByRole("group", { name: "Subtasks" }), "Read");
});

test("a job that spills shows where its state lies, who uses its memory, and only its hot keys", async (t) => {
  const { page } = await start(t, "spilling");
  const details = page.getByRole("complementary");
  const fact = (label) => details.locator(`dt:text-is("${label}") + dd`);
  await shows(fact("Resident"), /MB$/);
  await shows(details.getByRole("group", { name: "Users of the memory budget" }), "State");

  await shows(card(page, "profile"), "on disk");
  await card(page, "profile").click();
  await shows(fact("State on disk"), /MB$/);
  await shows(fact("Hit rate"), /^\d\d?%$/);
  const keys = details.getByRole("group", { name: "Hot keys from parse" }).locator("code");
  await keys.nth(1).waitFor();
  assert.deepEqual(await keys.allInnerTexts(), ["0", "1"]);
});

test("the tap samples an edge inside a chain", async (t) => {
  const { page } = await start(t, "healthy", { settings: { "chainring.ui.tap": true } });
  await edge(page, "parse", "enrich").click();
  await button(page, "Sample records").click();
  const record = await page.getByRole("list", { name: "Records" }).getByRole("listitem").first().innerText();
  assert.match(JSON.parse(record).merchant, /^merchant-\d+$/);
});

test("the tap waits for a window to fire", async (t) => {
  const { page } = await start(t, "healthy", { settings: { "chainring.ui.tap": true } });
  // The first request is cut short, so that it surely ends between two firings.
  const cutShort = (route) =>
    route.continue({ postData: { ...route.request().postDataJSON(), timeout_ms: 0 } });
  await page.route("**/tap", cutShort, { times: 1 });
  await edge(page, "window", "sink").click();
  await button(page, "Sample records").click();
  await shows(page.getByRole("list", { name: "Records" }), "merchant-");
});

test("sixty operators are all drawn large enough to read, and can be searched and sorted", async (t) => {
  const { page } = await start(t, "large");
  const sizes = await page.$$eval(".operator .name", (names) =>
    names.map(
      (it) =>
        (parseFloat(getComputedStyle(it).fontSize) * it.getBoundingClientRect().height) / it.offsetHeight,
    ),
  );
  assert.equal(sizes.length, 60);
  assert(Math.min(...sizes) >= 10, `${sizes[0]} px`);
  assert(await page.locator(".viewport").evaluate((it) => it.scrollWidth <= it.clientWidth));
  await button(page, "Show all").click();
  await page.waitForFunction((it) => it.scrollHeight <= it.clientHeight, await page.$(".viewport"));

  await tab(page, "Operators").click();
  await page.getByRole("searchbox").fill("ASIA-");
  const rows = page.getByRole("group", { name: "Operators", exact: true }).locator("tbody tr");
  await rows.nth(9).waitFor({ state: "detached" });
  assert.equal(await rows.count(), 9);

  await page.getByRole("searchbox").fill("");
  await button(page, "In").click();
  await shows(rows.first(), /^(all-\w+|live|recent|trend)$/);
  await button(page, "Operator").click();
  await shows(rows.first(), "all-classify");
  await button(page, "Operator").click();
  await shows(rows.first(), "trend-sink");
});

test("a link brings its row into sight, Back keeps the search, and a phone shows the details", async (t) => {
  const { page } = await start(t, "large", {}, { hash: "#view=operators&operator=trend-sink" });
  const row = page.locator("tr[aria-current]");
  assert(await isInSight(row));

  await page.getByRole("searchbox").fill("asia");
  await page.getByRole("link", { name: "asia-trim" }).click();
  await tab(page, "Slots").click();
  await page.goBack();
  await shows(row, "asia-trim");
  assert.equal(await page.getByRole("searchbox").inputValue(), "asia");

  await page.setViewportSize({ width: 390, height: 740 });
  await tab(page, "Graph").click();
  await page.getByRole("link", { name: "Close details" }).click();
  await card(page, "europe-trim").click();
  assert(await isInSight(page.getByRole("heading", { name: "europe-trim", level: 2 })));
});

test("slots, checkpoints and settings have their tabs", async (t) => {
  const settings = {
    "chainring.operator.window.slot-sharing-group": "io",
    "execution.checkpointing.interval": "200ms",
  };
  const { page } = await start(t, "healthy", {
    settings: { ...settings, "execution.checkpointing.dir": scratch() },
  });

  await tab(page, "Slots").click();
  await shows(page, "4 slots");
  const io = page.getByRole("group", { name: "Slots of group io" });
  assert.deepEqual(await io.locator("th").allInnerTexts(), ["Task", "Slot 3", "Slot 4"]);
  assert.equal(await io.locator(".meter").count(), 2);

  await tab(page, "Checkpoints").click();
  await shows(page.getByRole("group", { name: "Recent checkpoints" }), "Completed");
  await shows(page.getByRole("group", { name: "Parts of the checkpoint" }), "window");

  await tab(page, "Settings").click();
  await shows(page.getByRole("row", { name: "execution.checkpointing.interval" }), /^-D$/);
  await shows(page.getByRole("row", { name: "parallelism.default" }), /sick\.rs:\d+/);
});
