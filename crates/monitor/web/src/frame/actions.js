// Savepoint, stop and cancel: what each will do to this job, and the words for its course.

import * as api from "../job/api.js";
import { caution } from "../ui/blocks.js";
import { html } from "../ui/html.js";
import { savepointOfStop } from "./ending.js";

/**
 * @typedef {object} Action
 * @property {string} button
 * @property {string} confirm
 * @property {boolean} ends
 * @property {(picture: Picture) => Content} explain
 * @property {string} waiting
 * @property {string} doubt Completes "it is unknown whether".
 * @property {(form: FormData) => Promise<Content>} run Answers with no more than the job's answer proves.
 */

const STATE_IS_LOST = "Its state is lost, and a new start begins from nothing.";

/** @type {Action[]} */
export const ACTIONS = [
  {
    button: "Savepoint",
    confirm: "Take a savepoint",
    ends: false,
    explain: ({ access: { savepoint_dir: dir } }) =>
      dir == null
        ? html`<p>The job has nowhere to write one. Start it with <code>-D execution.checkpointing.savepoint-dir=DIR</code>.</p>`
        : html`<p>The job writes its state to a new folder under <code>${dir}</code>, and runs on.</p>`,
    waiting: "Waiting for the savepoint…",
    doubt: "the savepoint was written",
    run: async () => html`The savepoint is at <code>${(await api.savepoint()).path}</code>`,
  },
  {
    button: "Stop",
    confirm: "Stop the job",
    ends: true,
    explain: (picture) => html`
      ${whatAStopKeeps(picture)}
      <label>
        <input type="checkbox" name="drain" />
        <span>Drain first: end event time, so that every window fires. Only for a job that will not be resumed.</span>
      </label>`,
    waiting: "Waiting for the job to stop…",
    doubt: "the job stops",
    run: async (form) =>
      html`The job was stopped. ${savepointOfStop((await api.stop(form.has("drain"))).path)}`,
  },
  {
    button: "Cancel",
    confirm: "Cancel the job",
    ends: true,
    explain: ({ checkpoints }) => html`
      <p>The job ends at once, with no savepoint. What it did since its last checkpoint is not committed.</p>
      ${!checkpoints.durable && caution(`The job has no checkpoint directory. ${STATE_IS_LOST}`)}`,
    waiting: "Telling the job to cancel…",
    doubt: "the job is being cancelled",
    run: () => api.cancel().then(() => "The job was told to cancel, and has not reported its end."),
  },
];

/** @param {Picture} picture */
function whatAStopKeeps({ access: { savepoint_dir: dir }, checkpoints }) {
  if (dir != null)
    return html`<p>The job writes a savepoint under <code>${dir}</code>, commits its output and ends.</p>`;
  if (checkpoints.durable)
    return html`<p>The job takes a last checkpoint, commits its output and ends. It has no savepoint directory, so it writes no savepoint.</p>`;
  return html`
    <p>The job commits its output and ends.</p>
    ${caution(`The job has neither a checkpoint directory nor a savepoint directory. ${STATE_IS_LOST}`)}`;
}
