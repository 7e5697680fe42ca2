// How a job ended, in words. Only the job's own report counts: the page never infers an outcome.

import { failure } from "../ui/blocks.js";
import { clock, words } from "../ui/format.js";
import { html } from "../ui/html.js";

/** @type {Record<string, string>} */
const OUTCOMES = {
  finished: "The job has finished: its input has ended.",
  already_finished: "The job had finished in an earlier run, and did nothing more.",
  stopped: "The job was stopped.",
  drained: "The job was drained and stopped.",
  cancelled: "The job was cancelled.",
  output_closed: "The job has ended, as nothing reads its output any more.",
  failed: "The job has failed.",
};

/** @param {Maybe<string>} path */
export const savepointOfStop = (path) =>
  path ? html`Its savepoint is at <code>${path}</code>` : "It wrote no savepoint.";

/** @param {JobEnd} end */
export const ending = ({ outcome, error, savepoint }) => html`
  <p>
    ${OUTCOMES[outcome] ?? `The job has ended: ${words(outcome)}.`}${" "}
    ${(savepoint || outcome === "stopped" || outcome === "drained") && savepointOfStop(savepoint)}
  </p>
  ${failure(error)}`;

/** @param {Picture} picture */
export const figuresFrom = ({ job, time_ms }) => `The figures are from ${clock(job.end_time_ms ?? time_ms)}.`;
