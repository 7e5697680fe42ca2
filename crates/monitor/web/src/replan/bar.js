// The draft of a new plan: its settings, what they change, and the button that applies them.

import { caution, failure, onSingleClick, withCode } from "../ui/blocks.js";
import { html } from "../ui/html.js";
import { icon } from "../ui/icons.js";
import { cautions, replanned, summary } from "./changes.js";
import { asFlag } from "./edits.js";

const TITLES = {
  previewing: "Planning…",
  ready: "Preview. The job is unchanged.",
  refused: "The job did not take this plan.",
  applying: "Handing over to the new plan…",
  unknown:
    "No answer came, so it is unknown whether the job takes this plan. Applying it again does no harm.",
  applied: "The new plan is running.",
};

/** @type {(scene: Scene, draft: import("./draft.js").Draft) => Content} */
export function draftBar({ picture, live }, draft) {
  const { stage, preview } = draft;
  const running = picture.plan;
  if (stage === "empty" || !running || picture.job.end) return null;
  const applied = stage === "applied";
  const settings = applied ? replanned(picture) : draft.settings;
  return html`
    <section class="draft" aria-label="New plan">
      <div class="lead">
        <p role="status">
          <b>${applied && !live ? "The job took the new plan." : TITLES[stage]}</b>
          ${preview && ` It would run ${summary(running, preview)}.`}
          ${applied && " To keep it when the program is next started, add these flags:"}
        </p>
        <div class="buttons">
          <button disabled=${stage === "applying"} onClick=${onSingleClick(draft.discard)}>${applied ? "Close" : "Discard"}</button>
          ${!applied && html`<button class="primary" disabled=${!live || !draft.applicable} onClick=${draft.apply}>Apply</button>`}
        </div>
      </div>
      ${failure(draft.error)}
      ${preview && cautions(running, preview).map((text) => caution(withCode(text)))}
      <ul class="flags">
        ${settings.map(
          (setting) => html`
          <li key=${setting[0]}>
            <code>${asFlag(setting)}</code>
            ${
              !applied &&
              html`
              <button class="quiet" aria-label="Remove ${setting[0]}" onClick=${() => draft.remove(setting[0])}>${icon("close")}</button>`
            }
          </li>`,
        )}
      </ul>
    </section>`;
}
