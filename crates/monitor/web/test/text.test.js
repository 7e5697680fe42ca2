// Users' text stays text, wherever the page shows it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, card, edge, scratch, shows, start, tab } from "./support.js";

const MARKUP = `<img data-made src=x><script data-made>1</script>"' data-made=&amp;#%\${1}`;

/** What the job calls things, and what the page is told instead. */
const NAMES = {
  payments: `job ${MARKUP}`,
  enrich: `operator ${MARKUP}`,
  "merchant-": `key ${MARKUP}`,
  parse: "reversed\u202e\u001b[31m",
  filter: "w".repeat(2000),
  sink: "__proto__",
};

const inJson = (text) => JSON.stringify(text).slice(1, -1);

/** Only inside values, so that the answer keeps its shape. */
const disguise = (_, value) =>
  typeof value === "string"
    ? value.replace(new RegExp(Object.keys(NAMES).join("|"), "g"), (name) => NAMES[name])
    : value;

const prepare = (page) =>
  page.route("**/chainring/v1/*", async (route) => {
    const postData = route.request().postData()?.replace(inJson(NAMES.enrich), "enrich");
    const json = JSON.parse(await (await route.fetch({ postData })).text(), disguise);
    json.exceptions?.push({ time_ms: 0, message: `panic ${MARKUP}`, task: MARKUP, operator: NAMES.enrich });
    for (const edge of json.history ? json.edges : []) edge.hot_keys = [{ key: `hot ${MARKUP}`, share: 1 }];
    await route.fulfill({ json });
  });

test("names, keys, records and exceptions make no elements and break no layout", async (t) => {
  const settings = {
    "chainring.ui.tap": true,
    "pipeline.name": "payments",
    "execution.checkpointing.dir": scratch(),
  };
  const { page } = await start(t, "slow-operator", { settings }, { prepare });
  const details = page.getByRole("complementary");
  async function sees(scope, text) {
    await shows(scope, text);
    assert.equal(await page.locator("[data-made]").count(), 0);
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    for (const panel of await details.all())
      assert(await panel.evaluate((it) => it.scrollWidth <= it.clientWidth));
  }

  await sees(page.getByRole("banner"), NAMES.payments);
  await sees(details.locator(".finding"), NAMES.enrich);
  assert.equal(await page.title(), `${NAMES.payments} · chainring`);
  await sees(page.locator(".graph"), String.raw`reversed\u{202e}\u{1b}[31m`);

  for (const name of [NAMES.enrich, NAMES.filter, NAMES.sink]) {
    await card(page, name).click();
    await sees(details.getByRole("heading", { level: 2 }), name);
  }
  await card(page, "window").click();
  await sees(details, `hot ${MARKUP}`);

  await page.locator(".link").nth(1).click();
  await button(page, "Sample records").click();
  await sees(details.locator(".records"), inJson(NAMES["merchant-"]));
  await button(page, "Cut the chain here").click();
  await sees(page, "3 tasks (now 2)");
  await sees(details, `${NAMES.enrich} starts a new chain`);

  for (const [name, text] of [
    ["Operators", NAMES.enrich],
    ["Slots", NAMES.enrich],
    ["Checkpoints", NAMES.payments],
    ["Exceptions", `panic ${MARKUP}`],
    ["Settings", NAMES.payments],
  ]) {
    await tab(page, name).click();
    await tab(page, name).and(page.locator("[aria-current]")).waitFor();
    await sees(page.locator(".sheet"), text);
  }
});

test("a record's 64-bit numbers keep their digits", async (t) => {
  const { page } = await start(t, "healthy", { settings: { "chainring.ui.tap": true } });
  const record = '{"id":18446744073709551615,"price":1.0}';
  await page.route("**/tap", (route) => route.fulfill({ body: `{"records":[${record}]}` }));
  await edge(page, "parse", "enrich").click();
  await button(page, "Sample records").click();
  assert.equal(await page.locator(".records").innerText(), record);
});
