// Changing the plan of a running job from the page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, card, chains, edge, isInSight, shows, start } from "./support.js";

const WHOLE = ["payments parse enrich filter", "window sink"];

const running = async (job) => (await job.picture()).plan.tasks.map((task) => task.operators.join(" "));

const previewed = (page) => shows(page, "Preview. The job is unchanged.");

async function apply(page) {
  await button(page, "Apply").click();
  await shows(page, "The new plan is running.");
}

async function setParallelism(page, parallelism) {
  await page.getByLabel("Parallelism", { exact: true }).fill(String(parallelism));
  await button(page, "Preview").click();
}

test("a cut is previewed, applied, and joined again", async (t) => {
  const { job, page } = await start(t, "healthy");
  const cut = ["payments parse", "enrich filter", "window sink"];
  await edge(page, "parse", "enrich").click();
  await button(page, "Cut the chain here").click();
  await previewed(page);
  await shows(page, "3 tasks (now 2)");
  assert.deepEqual(await chains(page), cut);
  assert.deepEqual(await running(job), WHOLE);

  await apply(page);
  assert.deepEqual(await running(job), cut);
  assert.deepEqual(await chains(page), cut);
  await shows(
    page.getByRole("region", { name: "New plan" }),
    "-D chainring.operator.enrich.chaining=start-new-chain",
  );
  await shows(page.getByRole("complementary"), "enrich starts a new chain");

  await button(page, "Join the chains").click();
  await previewed(page);
  await apply(page);
  assert.deepEqual(await running(job), WHOLE);
});

test("a preview warns of reordering, and a discarded one changes nothing", async (t) => {
  const { job, page } = await start(t, "healthy");
  const { generation } = (await job.picture()).job;
  await card(page, "enrich").click();
  await setParallelism(page, 4);
  await shows(page, "Records are dealt out to 4 subtasks of enrich, and overtake each other.");
  await button(page, "Discard").click();
  await page.getByRole("region", { name: "New plan" }).waitFor({ state: "detached" });
  assert.deepEqual(await chains(page), WHOLE);
  assert.equal((await job.picture()).job.generation, generation);
});

test("a task is rescaled as a whole, and a plan that the job refuses cannot be applied", async (t) => {
  const { job, page } = await start(t, "healthy", {}, { hash: "#task=window" });
  await setParallelism(page, 500);
  await shows(page.getByRole("alert"), "128");
  assert(await button(page, "Apply").isDisabled());

  await setParallelism(page, 3);
  await previewed(page);
  await apply(page);
  assert.deepEqual(
    (await job.picture()).plan.tasks.map((task) => task.parallelism),
    [2, 3],
  );
});

test("a join removes every reason that a setting can remove", async (t) => {
  const settings = {
    "pipeline.operator-chaining.enabled": false,
    "chainring.operator.parse.chaining": "disabled",
    "chainring.operator.enrich.chaining": "disabled",
    "chainring.operator.enrich.slot-sharing-group": "io",
  };
  const { job, page } = await start(t, "parallelism-break", { settings });
  await edge(page, "parse", "enrich").click();
  await button(page, "Join at parallelism 3").waitFor();
  assert.equal(await page.locator(".reasons li").count(), 5);
  await button(page, "Join at parallelism 2").click();
  await previewed(page);
  await apply(page);
  assert.deepEqual(await running(job), ["payments", "parse enrich", "filter", "window", "sink"]);
});

test("one edge is joined though the code turns chaining off, and turning it on is refused", async (t) => {
  const { job, page } = await start(t, "all-unchained");
  const { errors } = await job.post("replan", { settings: [["pipeline.operator-chaining.enabled", "true"]] });
  assert.match(errors[0], /would have no effect: env.disable_operator_chaining\(\)/);

  await edge(page, "enrich", "filter").click();
  await button(page, "Join the chains").click();
  await previewed(page);
  await apply(page);
  assert.deepEqual(await running(job), ["payments", "parse", "enrich filter", "window", "sink"]);
});

test("widening the end of a rebalance warns of reordering", async (t) => {
  const { page } = await start(t, "slow-sink", { args: ["-p", "1"] }, { hash: "#operator=sink" });
  await setParallelism(page, 4);
  await shows(page.locator(".caution"), "Records are dealt out to 4 subtasks of sink");
});

test("a warning is in sight beside Apply, however many settings the draft has", async (t) => {
  const viewport = { width: 1280, height: 720 };
  const { page } = await start(t, "large", {}, { hash: "#task=europe", viewport });
  await setParallelism(page, 3);
  await previewed(page);
  assert(await isInSight(page.locator(".caution").first()));
  assert(await isInSight(button(page, "Apply")));
});

test("when the answer to Apply is lost, the outcome is unknown until the job shows it", async (t) => {
  const { page } = await start(t, "healthy", {}, { hash: "#edge=1" });
  await button(page, "Cut the chain here").click();
  await previewed(page);
  await page.route("**/replan", (route) => route.abort(), { times: 1 });
  await button(page, "Apply").click();
  await shows(page, "it is unknown whether the job takes this plan");

  await page.route("**/replan", (route) => route.fetch().then(() => route.fulfill({ status: 504 })));
  await apply(page);
  assert.equal((await chains(page)).length, 3);
});
