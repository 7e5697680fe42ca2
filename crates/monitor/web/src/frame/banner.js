// Says so when the job is not simply running, and what became of a request whose dialog was closed.

import { failure, note } from "../ui/blocks.js";
import { clock, sentence } from "../ui/format.js";
import { html, useState } from "../ui/html.js";
import { ending, figuresFrom } from "./ending.js";
import { progress } from "./orders.js";

/** @type {Record<string, string>} */
const ACTIVITIES = {
  standing_by:
    "This process stands by. It takes over when the one that has the checkpoint directory is gone.",
  stopping: "The job is stopping. It ends once its last snapshot is written and its output committed.",
  draining: "The job is draining. It ends once every window has fired and its output is committed.",
};

/** @type {(picture: Picture, silence: string | null) => Content} */
export function banner(picture, silence) {
  const { state, activity, stall, end } = picture.job;
  if (end) return say(end.outcome === "failed" ? "bad" : "plain", ending(end), note(figuresFrom(picture)));
  if (silence) {
    const unknown = "It reported no end, so whether it still runs is unknown. The page keeps asking.";
    return say("bad", html`<p>${sentence(silence)}. ${unknown}</p>`, note(figuresFrom(picture)));
  }
  const cause = picture.exceptions[0]?.message.split("\n")[0];
  const why = cause && html`<a href="#view=exceptions">${cause}</a>`;
  return [
    stall && say("bad", html`<p>The job has stalled.</p>`, failure(sentence(stall))),
    state === "RESTARTING" && say("warn", html`<p>The job is restarting after a failure. ${why}</p>`),
    activity && activity in ACTIVITIES && say("warn", html`<p>${ACTIVITIES[activity]}</p>`),
  ];
}

/** @type {(order: import("./orders.js").Order, job: JobInfo) => Content} */
export function orderBanner(order, job) {
  const { pending, answer, error, lost } = order.outcome;
  // The job's own banner has the news then, except for why it turned the request down.
  const isTold = order.action.ends && (job.end || (pending && job.activity && job.activity in ACTIVITIES));
  if (order.open || !(pending || answer || error) || (isTold && (!error || lost))) return null;
  return html`
    <div key=${order.action.button} class="banner ${error ? "warn" : "plain"}" role="status">
      ${progress(order)}
      ${!pending && html`<button onClick=${order.forget}>Dismiss</button>`}
    </div>`;
}

/**
 * A supervisor may start a new process within a second, which would wipe the end of the old one off the page.
 * @param {{ last: Picture }} props
 */
export function Predecessor({ last: { job, time_ms } }) {
  const [dismissed, dismiss] = useState(false);
  if (dismissed) return null;
  return html`
    <div class="banner plain" role="status">
      ${
        job.end
          ? html`<p>The process before this one ended at ${clock(job.end_time_ms)}:</p>${ending(job.end)}`
          : html`<p>The process before this one was last heard at ${clock(time_ms)}. How it ended is unknown.</p>`
      }
      <button onClick=${() => dismiss(true)}>Dismiss</button>
    </div>`;
}

/** @type {(tone: string, ...content: Content[]) => Content} */
const say = (tone, ...content) => html`<div class="banner ${tone}" role="alert">${content}</div>`;
