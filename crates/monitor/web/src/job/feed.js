// Follows the job: one request a second, for the history that the page lacks.

import { useEffect, useMemo, useState } from "../ui/html.js";
import * as api from "./api.js";

const PERIOD_MS = 1000;
/** How long an answer may be overdue before the page says so. It still waits for it. */
const OVERDUE_MS = 5000;
const HISTORY_LENGTH = 300;

/**
 * @typedef {object} Feed
 * @property {Picture | null} picture The last one that came, with all the history seen.
 * @property {string | null} silence Why there is no newer picture, if a request failed or is overdue.
 * @property {Picture | null} predecessor The last picture of the process that had the address before.
 * @property {() => Promise<void>} refresh Asks at once, after a request that changed the job.
 * @property {(picture: Picture) => void} take Adds a picture to those that came before.
 */

/** @returns {Feed} */
export function useFeed() {
  const [, redraw] = useState({});
  const feed = useMemo(() => createFeed(() => redraw({})), []);
  useEffect(() => {
    poll(feed);
    awaitEnd(feed);
  }, []);
  return feed;
}

/** @param {Feed} feed */
async function poll(feed) {
  for (;;) {
    const pause = new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
    // The job keeps the history, so a tab that nobody looks at need not ask.
    if (!document.hidden || !feed.picture) await feed.refresh();
    await pause;
  }
}

/**
 * The process exits soon after the job's end, so a tab that does not poll would never learn of it.
 * @param {Feed} feed
 */
function awaitEnd(feed) {
  new BroadcastChannel(api.END_CHANNEL).onmessage = ({ data }) => feed.take(data);
  new (globalThis.SharedWorker ?? Worker)(api.urlOf("page/src/job/watcher.js"), { type: "module" });
}

/** @type {(changed: () => void) => Feed} */
function createFeed(changed) {
  let queue = Promise.resolve();

  /** @param {string} why */
  function fallSilent(why) {
    feed.silence = why;
    changed();
  }

  async function ask() {
    const overdue = setTimeout(fallSilent, OVERDUE_MS, api.NO_ANSWER);
    await pictureAfter(feed.picture).then(feed.take, (error) => fallSilent(error.message));
    clearTimeout(overdue);
  }

  /** @type {Feed} */
  const feed = {
    picture: null,
    silence: null,
    predecessor: null,
    // One at a time, since each goes on from the last one's history.
    refresh: () => (queue = queue.then(ask)),
    take(picture) {
      if (feed.picture && isReplaced(feed.picture.job, picture.job)) feed.predecessor = feed.picture;
      feed.picture = merged(feed.picture, picture);
      feed.silence = null;
      changed();
    },
  };
  return feed;
}

/** @type {(last: Picture | null) => Promise<Picture>} */
async function pictureAfter(last) {
  const since = last?.history.at(-1)?.time_ms ?? 0;
  const next = await api.picture(since);
  return last && identity(next) !== identity(last) ? api.picture(0) : next;
}

/** @type {(last: Picture | null, next: Picture) => Picture} */
function merged(last, next) {
  if (!last || identity(next) !== identity(last)) return next;
  // The news of the end may overtake the answer to a poll.
  const newer = last.job.end ? last : next;
  return { ...newer, history: [...last.history, ...next.history].slice(-HISTORY_LENGTH) };
}

/**
 * Whether another process has the address now. One that stood by gets a new start time when it takes over.
 * @type {(last: JobInfo, next: JobInfo) => boolean}
 */
const isReplaced = (last, next) =>
  last.activity !== "standing_by" && (last.id !== next.id || last.start_time_ms !== next.start_time_ms);

/**
 * Changes when another process has taken over the address, whose history is not this one's.
 * @param {Picture} picture
 */
export const identity = ({ job, operators }) =>
  JSON.stringify([job.id, job.start_time_ms, operators.map((it) => it.id)]);
