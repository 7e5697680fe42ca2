// How real processes end, and that the page says no more than it knows.

import assert from "node:assert/strict";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { banner, button, openPage, scratch, shows, start, startJob, state, tab } from "./support.js";

const ERROR = "the service of exchange rates refused the connection";
const NO_RESTART = { "restart-strategy.type": "none" };

const savingTo = (dir) => ({ settings: { "execution.checkpointing.savepoint-dir": dir } });

/** Keeps the page from polling, as a tab in the background. A headless browser hides none by itself. */
const hide = (page) => page.addInitScript(() => Object.defineProperty(document, "hidden", { value: true }));

test("a restart and then a failure name their cause, which outlasts the process", async (t) => {
  const settings = {
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": 1,
    "restart-strategy.fixed-delay.delay": "3s",
  };
  const { job, page } = await start(t, "failure", { settings });
  job.pressEnter();
  await shows(banner(page), "The job is restarting");
  await banner(page).getByRole("link", { name: ERROR }).click();
  await shows(page.locator("pre"), ERROR);

  const seconds = async (label) => parseInt(await page.locator(`dt:text-is("${label}") + dd`).innerText());
  assert((await seconds("Up for")) + 2 <= (await seconds("Started")));

  job.pressEnter();
  assert.deepEqual(await job.exited, [1, null]);
  await page.waitForEvent("requestfailed");
  await shows(state(page), "Failed");
  await shows(banner(page), ERROR);
  assert.equal(await page.locator("pre").count(), 2);

  await startJob(t, "healthy", { address: new URL(job.url).host });
  await shows(state(page), "Running");
  await shows(page.locator(".banner", { hasText: "The process before this one" }), ERROR);
});

test("a job that finishes says so, and nothing reads as if it ran", async (t) => {
  const { job, page } = await start(t, "end-of-input", {}, { hash: "#edge=0" });
  await shows(page, "Change the plan");
  job.pressEnter();
  assert.deepEqual(await job.exited, [0, null]);
  await page.waitForEvent("requestfailed");
  await shows(state(page), "Finished");
  await shows(banner(page), "The job has finished: its input has ended.");
  assert.doesNotMatch(await page.getByRole("banner").innerText(), /\/s|ago|Up for|Stop|Cancel/);
  assert.doesNotMatch(await page.getByRole("main").innerText(), /Change the plan|Tap|% busy/);
});

test("a stop over REST shows its savepoint, and not an older one", async (t) => {
  const { job, page } = await start(t, "healthy", savingTo(scratch()), { hash: "#view=checkpoints" });
  const older = await job.post("savepoint");
  await shows(page.getByText("The last savepoint"), older.path);
  const { path } = await job.post("stop");
  await job.exited;
  await shows(state(page), "Stopped");
  await shows(banner(page), `Its savepoint is at ${path}`);
  await shows(page.getByText("The last savepoint"), path);
});

test("SIGTERM shows as a stop", async (t) => {
  const settings = { "execution.checkpointing.dir": scratch() };
  const { job, page } = await start(t, "healthy", { settings });
  await shows(state(page), "Running");
  job.child.kill("SIGTERM");
  assert.deepEqual(await job.exited, [0, null]);
  await shows(banner(page), "The job was stopped. It wrote no savepoint.");
});

test("the outcome of a process that is killed while it stops is unknown", async (t) => {
  const { job, page } = await start(t, "hang", savingTo(scratch()));
  job.pressEnter();
  await button(page, "Stop…").click();
  await button(page, "Stop the job").click();
  await shows(state(page), "Stopping");
  job.child.kill("SIGKILL");
  await shows(page.getByRole("dialog"), "it is unknown whether the job stops");
  await button(page, "Close").click();
  await shows(state(page), "No answer");
  await shows(banner(page), "whether it still runs is unknown");
  await tab(page, "Exceptions").click();
  await shows(page, "What has happened since is unknown.");
});

test("a stop whose dialog is closed shows its progress, and then its savepoint", async (t) => {
  const dir = scratch();
  const { job, page } = await start(t, "healthy", savingTo(dir));
  await button(page, "Stop…").click();
  job.child.kill("SIGSTOP");
  await button(page, "Stop the job").click();
  await button(page, "Close").click();
  await shows(page.locator(".banner"), "Waiting for the job to stop…");
  job.child.kill("SIGCONT");
  await shows(banner(page), "Its savepoint is at");
  assert.equal(await banner(page).locator("code").innerText(), `${dir}/${readdirSync(dir)[0]}`);
});

test("a drain whose savepoint cannot be written shows both the error and the end", async (t) => {
  const dir = scratch();
  const { job, page } = await start(t, "healthy", savingTo(dir));
  rmSync(dir, { recursive: true });
  writeFileSync(dir, "");
  const dialog = page.getByRole("dialog");
  await button(page, "Stop…").click();
  await dialog.getByRole("checkbox").check();
  await button(dialog, "Stop the job").click();
  await job.exited;
  await dialog.getByRole("heading", { name: "The job has ended" }).waitFor();
  await shows(dialog.getByRole("alert"), dir);
  assert.doesNotMatch(await dialog.innerText(), /Its savepoint is at/);
});

test("a stall is named, and a cancel that times out is a failure", async (t) => {
  const settings = { "chainring.health.timeout": "1s", "task.cancellation.timeout": "1s" };
  const { job, page } = await start(t, "hang", { settings });
  job.pressEnter();
  await shows(state(page), "Stalled");
  await shows(banner(page), "enrich");

  await button(page, "Cancel…").click();
  await button(page, "Cancel the job").click();
  assert.notEqual((await job.exited)[0], 0);
  await shows(page.getByRole("dialog"), "The job has failed.");
  assert.doesNotMatch(await page.getByRole("dialog").innerText(), /was cancelled/);
});

test("hidden tabs learn of a failure, and none holds a connection of its own for that", async (t) => {
  const job = await startJob(t, "failure", { settings: NO_RESTART, env: { CHAINRING_TOKEN: "sesame" } });
  const waits = [];
  function prepare(page) {
    page.on("request", (request) => request.url().endsWith("/end") && waits.push(request.url()));
    return hide(page);
  }
  const first = await openPage(t, job, {
    prepare,
    httpCredentials: { username: "anyone", password: "sesame" },
  });
  const others = await Promise.all([1, 2].map(() => openPage(t, job, { prepare, beside: first })));
  await first.close();

  job.pressEnter();
  await job.exited;
  for (const page of others) {
    await shows(banner(page), ERROR);
    assert.equal(await page.title(), "Failed · payments · chainring");
  }
  assert.deepEqual(waits, []);
});
