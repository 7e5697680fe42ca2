// The failures that restarted or ended the job.

import { note, operatorLink } from "../ui/blocks.js";
import { clock, dateTime } from "../ui/format.js";
import { html } from "../ui/html.js";

/** @param {{ scene: Scene }} props */
export function Exceptions({ scene }) {
  return html`
    <div class="sheet">
      <h2>Exceptions</h2>
      ${note(summary(scene))}
      ${scene.picture.exceptions.map(
        ({ time_ms, message, task, subtask, operator }) => html`
        <article key=${time_ms} class="exception">
          <h3>
            ${dateTime(time_ms)}
            ${operator != null && html` in ${operatorLink(scene, operator)}`}
            ${task != null && html` <span class="note">${task}${subtask != null && `, subtask ${subtask}`}</span>`}
          </h3>
          <pre>${message}</pre>
        </article>`,
      )}
    </div>`;
}

/** @param {Scene} scene */
function summary({ picture: { exceptions, job, time_ms }, live }) {
  const none = exceptions.length === 0;
  if (job.end) return none ? "Nothing failed." : "The newest comes first.";
  if (live) return none ? "Nothing has failed." : "The newest comes first.";
  return `${none ? "Nothing had failed" : "These had happened"} by ${clock(time_ms)}. What has happened since is unknown.`;
}
