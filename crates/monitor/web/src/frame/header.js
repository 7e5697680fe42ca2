// Which job this is, how it stands, and the buttons that act on all of it.

import { commitDelay, sourceRate, sum } from "../job/figures.js";
import { facts, status } from "../ui/blocks.js";
import { bytes, clock, compact, millis, number, rate } from "../ui/format.js";
import { h, html } from "../ui/html.js";
import { controls } from "./controls.js";
import { ThemeButton } from "./theme.js";

/**
 * The job's state in a word.
 * @type {(job: JobInfo, silence: string | null) => string}
 */
export const standing = ({ end, stall, activity, state }, silence) =>
  (end?.outcome ?? (silence ? "no_answer" : stall ? "stalled" : (activity ?? state))).toUpperCase();

/** @type {(picture: Picture, silence: string | null, orders: import("./orders.js").Order[]) => Content} */
export function header(picture, silence, orders) {
  const { job } = picture;
  return html`
    <header>
      <img src="page/src/icon.svg" alt="chainring" width="26" height="26" />
      <h1 title="${job.name} (${job.id})">${job.name}</h1>
      <span role="status">${status(standing(job, silence))}</span>
      ${facts(job.end || silence ? past(picture) : job.activity === "standing_by" ? waiting(picture) : present(picture))}
      <div class="buttons">${controls(picture, orders)}${h(ThemeButton, {})}</div>
    </header>`;
}

/** @param {Picture} picture */
function present(picture) {
  const { job, machine, operators, time_ms, uptime_ms } = picture;
  const totals = operators.map((it) => it.total);
  const checkpointed = picture.checkpoints.last_completed_time_ms;
  return {
    "Sources read": rate(sourceRate(picture, totals)),
    Cores: machine && `${machine.used_cores.toFixed(1)} of ${machine.cores}`,
    Memory: bytes(machine?.resident_memory),
    "Up for": job.state === "RUNNING" && age(uptime_ms),
    Started: job.restarts + job.replans > 0 && `${age(time_ms - job.start_time_ms)} ago`,
    Restarts: number(job.restarts),
    Checkpoint: checkpointed && `${age(time_ms - checkpointed)} ago`,
    "Commit delay": millis(commitDelay(picture)),
  };
}

/** @param {Picture} picture */
const waiting = ({ job, time_ms }) => ({ "Standing by for": age(time_ms - job.start_time_ms) });

/**
 * No rates and no ages, which would pass for those of now.
 * @param {Picture} picture
 */
function past(picture) {
  const { job, operators, time_ms } = picture;
  const last = job.end_time_ms ?? time_ms;
  // Counts start again with each restart or re-plan.
  const read =
    job.restarts + job.replans === 0 && sum(operators, (it) => (it.traits.source ? it.total.records_out : 0));
  return {
    [job.end ? "Ended at" : "Last heard at"]: clock(last),
    "Ran for": job.end && age(last - job.start_time_ms),
    "Records read": job.end && read && compact(read),
    Restarts: number(job.restarts),
    "Last checkpoint": clock(picture.checkpoints.last_completed_time_ms),
  };
}

/** @param {number} ms */
function age(ms) {
  const unit = [86_400_000, 3_600_000, 60_000].find((unit) => ms >= 2 * unit);
  return unit ? millis(ms - (ms % unit)) : `${Math.max(0, Math.floor(ms / 1000))} s`;
}
