// Real jobs of the example `sick`, on loopback, and their page in Chromium.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, before } from "node:test";
import { chromium } from "playwright-core";

const TARGET = process.env.CARGO_TARGET_DIR ?? resolve(import.meta.dirname, "../../../../target");
/** Only a failing test waits this long. */
const PATIENCE_MS = 90_000;

let browser;
before(async () => {
  const executablePath = execFileSync("which", [process.env.CHROMIUM ?? "chromium"], {
    encoding: "utf8",
  }).trim();
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
});

// Removed after the last test, when no job writes there any more.
const scratchRoot = mkdtempSync(join(tmpdir(), "chainring-page-"));
export const scratch = () => mkdtempSync(join(scratchRoot, "dir-"));

after(async () => {
  await browser.close();
  rmSync(scratchRoot, { recursive: true });
});

/** Runs a job for as long as the test. */
export async function startJob(t, sickness, { settings = {}, address = "127.0.0.1:0", args = [], env } = {}) {
  const flags = Object.entries(settings).flatMap(([key, value]) => ["-D", `${key}=${value}`]);
  const child = spawn(join(TARGET, "debug/examples/sick"), [sickness, `--ui=${address}`, ...flags, ...args], {
    env: { ...process.env, CHAINRING_TOKEN: undefined, ...env },
    stdio: ["pipe", "ignore", "pipe"],
  });
  t.after(() => child.kill("SIGKILL"));
  const exited = once(child, "exit");

  let log = "";
  const url = await new Promise((resolve, reject) => {
    child.stderr.on("data", (text) => {
      const found = /(http:\/\/\S+)\s/.exec((log += text));
      if (found) resolve(found[1]);
    });
    exited.then(() => reject(new Error(`the job ended at once: ${log}`)), reject);
  });
  const picture = async () => (await fetch(`${url}/chainring/v1/picture`)).json();
  async function post(route, body = {}) {
    const request = {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
    };
    return (await fetch(`${url}/chainring/v1/${route}`, request)).json();
  }
  return { url, child, exited, picture, post, pressEnter: () => child.stdin.write("\n") };
}

/**
 * Opens a job's page, in a profile of its own or in a tab `beside` another page. The test fails if the page
 * throws, breaks its policy, or asks any other server.
 */
export async function openPage(t, job, { hash = "", prepare, beside, ...options } = {}) {
  const context =
    beside?.context() ?? (await browser.newContext({ viewport: { width: 1440, height: 860 }, ...options }));
  const page = await context.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (entry) => entry.text().includes("Content Security Policy") && faults.push(entry.text()),
  );
  page.on("request", (request) => request.url().startsWith(job.url) || faults.push(request.url()));
  t.after(async () => {
    if (!page.isClosed()) await page.unrouteAll({ behavior: "ignoreErrors" });
    await context.close();
    assert.deepEqual(faults, []);
  });
  await prepare?.(page);
  await page.goto(`${job.url}/${hash}`);
  await page.locator("main .view").waitFor();
  return page;
}

export async function start(t, sickness, jobOptions, pageOptions) {
  const job = await startJob(t, sickness, jobOptions);
  return { job, page: await openPage(t, job, pageOptions) };
}

/** Waits until an element inside `scope` has this text. */
export const shows = (scope, text) => scope.getByText(text).first().waitFor();

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });

export const tab = (page, name) => page.getByRole("navigation").getByRole("link", { name });

export const state = (page) => page.getByRole("banner").getByRole("status");

/** What the page says of a job that is not simply running. */
export const banner = (page) => page.locator(".banner[role=alert]");

/** Whether all of an element can be seen, with nothing over it. */
export const isInSight = (element) =>
  element.evaluate((it) => {
    const { left, top, bottom } = it.getBoundingClientRect();
    return [top + 2, bottom - 2].every((y) => it.contains(document.elementFromPoint(left + 8, y)));
  });

export const card = (page, name) => page.locator(".operator", { has: page.getByText(name, { exact: true }) });

export const edge = (page, from, to) =>
  page.locator(".graph").getByRole("link", { name: `from ${from} to ${to}` });

/** The names of the operators in each box. */
export const chains = (page) =>
  page.$$eval(".task", (tasks) =>
    tasks.map((task) => [...task.querySelectorAll(".name")].map((it) => it.textContent).join(" ")),
  );
