// The job's own REST routes, which docs/rest.md describes.

/** Long, since a first picture with all its history may come from a starved job over a slow link. */
const PICTURE_TIMEOUT_MS = 60_000;

export const NO_ANSWER = "the job does not answer";

/** The job's own word that it turned a request down, or that the request failed. */
class Refusal extends Error {}

/**
 * Whether a request ended without the job's word, so that it may or may not have had its effect.
 * @param {unknown} error
 */
export const isLost = (error) => !(error instanceof Refusal);

/**
 * The same in the page and in its worker, and under any path that a proxy gives them.
 * @param {string} path
 */
export function urlOf(path) {
  const url = new URL(`../../../${path}`, import.meta.url);
  // A token typed into the address is inherited, and fetch refuses a URL that has one.
  url.username = url.password = "";
  return url.href;
}

/** Where the worker tells the tabs of the job's end. A proxy may serve several jobs from one origin. */
export const END_CHANNEL = urlOf("chainring/v1/end");

/**
 * @param {string} route
 * @param {RequestInit} request
 * @returns {Promise<string>} The body of a good answer. Any other becomes an error with the job's message.
 */
async function send(route, request) {
  const unanswered = () => Promise.reject(new Error(NO_ANSWER));
  const response = await fetch(urlOf(`chainring/v1/${route}`), request).catch(unanswered);
  if (response.ok) return response.text().catch(unanswered);
  // A proxy's error is not JSON, and says nothing of what the job did.
  const message = (await response.json().catch(() => null))?.errors?.[0];
  if (message && response.status < 500) throw new Refusal(message);
  throw new Error(message ?? `the answer was ${response.status} ${response.statusText}`);
}

/** @type {(route: string, body: object) => Promise<string>} */
const post = (route, body) =>
  send(route, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });

/**
 * Asking with `since` makes the process stay for the next poll after the job's end.
 * @type {(since: number) => Promise<Picture>}
 */
export const picture = (since) =>
  send(`picture?since=${since}`, {
    signal: AbortSignal.timeout(PICTURE_TIMEOUT_MS),
  }).then(JSON.parse);

/**
 * The job's last picture, or nothing if it has not ended within a while.
 * @type {() => Promise<Picture | null>}
 */
export const end = () =>
  send("end", { signal: AbortSignal.timeout(PICTURE_TIMEOUT_MS) }).then((body) => JSON.parse(body || "null"));

/** @type {(settings: Setting[], options: { dry_run: boolean }) => Promise<Preview>} */
export const replan = (settings, options) => post("replan", { settings, ...options }).then(JSON.parse);

/** @type {() => Promise<{ path: string }>} */
export const savepoint = () => post("savepoint", {}).then(JSON.parse);

/** @type {(drain: boolean) => Promise<{ path: string | null }>} */
export const stop = (drain) => post("stop", { drain }).then(JSON.parse);

export const cancel = () => post("cancel", {});

/**
 * @param {{ edge: number, max_records: number, timeout_ms: number }} request
 * @returns {Promise<string[]>} Each record as JSON text.
 */
export async function tap(request) {
  /** @type {{ records: unknown[] }} */
  const { records } = JSON.parse(await post("tap", request), keepDigits);
  return records.map((record) => JSON.stringify(record));
}

/**
 * A 64-bit id does not fit a JavaScript number, and a rounded one would send its reader after the wrong record.
 * @type {(key: string, value: unknown, context?: { source: string }) => unknown}
 */
const keepDigits = (_, value, context) =>
  typeof value === "number" && context && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
