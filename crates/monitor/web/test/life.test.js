// The page through a job's life: polling, savepoints, checkpoints, silence and standing by.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import {
  banner,
  button,
  card,
  chains,
  edge,
  openPage,
  scratch,
  shows,
  start,
  startJob,
  state,
  tab,
} from "./support.js";

test("the page asks at most once a second, and only for new history", async (t) => {
  const { page } = await start(t, "healthy");
  await page.waitForRequest(/since=[1-9]/);
  const routes = [];
  page.on("request", (request) => routes.push(new URL(request.url()).pathname));
  const began = performance.now();
  const asked = [];
  while (asked.length < 4) asked.push(await page.waitForResponse(/picture/));
  assert(performance.now() - began > 2000);
  assert.deepEqual(new Set(routes), new Set(["/chainring/v1/picture"]));

  const since = asked.map((it) => Number(new URL(it.url()).searchParams.get("since")));
  const histories = await Promise.all(asked.map(async (it) => (await it.json()).history));
  assert.deepEqual(
    since.slice(1),
    histories.slice(0, -1).map((it, index) => it.at(-1)?.time_ms ?? since[index]),
  );
});

test("a savepoint and a stop happen only once confirmed", async (t) => {
  const dir = scratch();
  const { job, page } = await start(t, "healthy", {
    settings: { "execution.checkpointing.savepoint-dir": dir },
  });
  const dialog = page.getByRole("dialog");
  await shows(state(page), "Running");

  // Enter alone must not end a job.
  await button(page, "Stop…").click();
  await dialog.waitFor();
  await page.keyboard.press("Enter");
  await dialog.waitFor({ state: "detached" });

  await button(page, "Savepoint…").click();
  await dialog.waitFor();
  assert.deepEqual(readdirSync(dir), []);
  await button(dialog, "Take a savepoint").click();
  await shows(dialog, "The savepoint is at");
  assert.equal(await dialog.locator("code").innerText(), `${dir}/${readdirSync(dir)[0]}`);
  // Close now lies where the other button was, and gets the second half of a double click.
  await button(dialog, "Close").dispatchEvent("click", { detail: 2 });
  await button(dialog, "Close").click();

  await button(page, "Stop…").click();
  await dialog.getByRole("checkbox").check();
  const request = page.waitForRequest(/stop$/);
  await button(dialog, "Stop the job").click();
  assert.deepEqual((await request).postDataJSON(), { drain: true });
  await shows(dialog, "The job was drained and stopped.");
  assert.deepEqual(await job.exited, [0, null]);
  assert.equal(readdirSync(dir).length, 2);
  await button(dialog, "Close").click();
  await shows(state(page), "Drained");
  await shows(banner(page), dir);
});

test("a job with a token is shown and cancelled, and its last figures stay", async (t) => {
  const httpCredentials = { username: "anyone", password: "sesame" };
  const { job, page } = await start(
    t,
    "healthy",
    { env: { CHAINRING_TOKEN: "sesame" } },
    { httpCredentials },
  );
  await button(page, "Stop…").click();
  await shows(page.getByRole("dialog"), "Its state is lost");
  await button(page, "Go back").click();
  await button(page, "Cancel…").click();
  await button(page, "Cancel the job").click();
  await job.exited;
  await button(page, "Close").click();
  await page.waitForEvent("requestfailed");
  await shows(state(page), "Cancelled");
  await shows(banner(page), "The job was cancelled.");
  assert.equal(await button(page, "Stop…").count(), 0);
  assert.equal(await page.locator(".operator").count(), 6);
});

test("a job that hangs is marked until it answers, and one that replaces it starts afresh", async (t) => {
  const { job, page } = await start(t, "healthy");
  await edge(page, "parse", "enrich").click();
  await button(page, "Cut the chain here").click();
  await shows(page, "Preview. The job is unchanged.");

  job.child.kill("SIGSTOP");
  await shows(state(page), "No answer");
  await shows(page.getByRole("alert"), /The figures are from \d\d:\d\d:\d\d/);
  assert(await button(page, "Apply").isDisabled());
  assert(await button(page, "Cancel…").isEnabled());
  job.child.kill("SIGCONT");
  await shows(state(page), "Running");

  job.child.kill("SIGKILL");
  await job.exited;
  await startJob(t, "slow-sink", { address: new URL(job.url).host });
  await card(page, "score").waitFor();
  assert.deepEqual(await chains(page), ["payments", "score", "sink"]);
  assert.equal(await button(page, "Apply").count(), 0);
  await shows(page, "How it ended is unknown.");
});

test("a process that stands by says so, until it takes over", async (t) => {
  const settings = { "execution.checkpointing.dir": scratch() };
  const first = await startJob(t, "healthy", { settings });
  const page = await openPage(t, await startJob(t, "healthy", { settings, args: ["--standby"] }));
  await shows(state(page), "Standing by");
  assert.equal(await button(page, "Stop…").count(), 0);
  first.child.kill("SIGKILL");
  await shows(state(page), "Running");
  assert.equal(await page.locator(".banner").count(), 0);

  await button(page, "Stop…").click();
  await shows(page.getByRole("dialog"), "takes a last checkpoint");
});

test("the token that only reads is offered no controls", async (t) => {
  const env = { CHAINRING_TOKEN: "sesame", CHAINRING_READ_TOKEN: "looking" };
  const httpCredentials = { username: "anyone", password: "looking" };
  const { page } = await start(
    t,
    "hot-key",
    { env, settings: { "chainring.ui.tap": true } },
    { httpCredentials },
  );
  await shows(page.getByRole("banner"), "Read only");
  await edge(page, "parse", "score").click();
  await shows(page, "hidden from the token that only reads");
  assert.doesNotMatch(
    await page.locator("body").innerText(),
    /Stop…|Change the plan|Sample records|merchant-17/,
  );
  await tab(page, "Settings").click();
  await shows(page, "They are hidden from the token that only reads.");
});

test("checkpoints that time out each have a row, name the operator, and stay under the pointer", async (t) => {
  const settings = {
    "execution.checkpointing.interval": "1s",
    "execution.checkpointing.timeout": "300ms",
    "execution.checkpointing.tolerable-failed-checkpoints": 100,
  };
  const { page } = await start(t, "slow-checkpoint", { settings }, { hash: "#view=checkpoints" });
  const rows = page.getByRole("group", { name: "Recent checkpoints" }).locator("tbody tr");
  await shows(page.getByRole("alert"), "audit");
  const [counted, listed] = await page.evaluate(() => [
    parseInt(document.querySelector(".tab .pill").textContent),
    document.querySelectorAll("td .pill.bad").length,
  ]);
  assert.equal(counted, listed);

  await rows.first().hover();
  const ids = () => rows.getByRole("button").allInnerTexts();
  const held = await ids();
  await shows(page, `${held.length} of `);
  assert.deepEqual(await ids(), held);
  await page.mouse.move(0, 0);
  await rows.nth(held.length).waitFor();
});
