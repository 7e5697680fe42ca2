// What the page shows of a running job.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, card, chains, edge, scratch, shows, start, tab } from "./support.js";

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

test("a keyed operator shows where its state lies, and a checkpoint what it wrote", async (t) => {
  const { page } = await start(t, "healthy");
  // Figures of its own, as the example's state is too small to spill.
  await page.route("**/picture*", async (route) => {
    const picture = await (await route.fetch()).json();
    for (const { total } of picture.operators.filter((it) => it.total.state)) {
      Object.assign(total.state, { memory_bytes: 12e6, disk_bytes: 3.4e9, hit_rate: 0.56 });
    }
    const sizes = { written_bytes: 7e6, bytes: 8e9, trigger_time_ms: 0, duration_ms: 1 };
    picture.checkpoints.recent = [{ id: 1, kind: "checkpoint", status: "COMPLETED", subtasks: [], ...sizes }];
    await route.fulfill({ json: picture });
  });
  await card(page, "window").click();
  const facts = page.getByRole("complementary").locator(".facts").first();
  for (const figure of ["12 MB", "3.4 GB", "56%"]) await shows(facts, figure);

  await tab(page, "Checkpoints").click();
  for (const size of ["7 MB", "8 GB"])
    await shows(page.getByRole("group", { name: "Recent checkpoints" }), size);
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("the tap samples an edge inside a chain", async (t) => {
  const { page } = await start(t, "healthy", { settings: { "chainring.ui.tap": true } });
  await edge(page, "parse", "enrich").click();
  await button(page, "Sample records").click();
  const record = await page.getByRole("list", { name: "Records" }).getByRole("listitem").first().innerText();
  assert.match(JSON.parse(record).merchant, /^merchant-\d+$/);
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
