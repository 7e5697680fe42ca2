// The controls in the inspector that add to the draft of a new plan.

import { canSteer } from "../job/figures.js";
import { note, section } from "../ui/blocks.js";
import { html } from "../ui/html.js";
import { cut, joins, rescale } from "./edits.js";

const TITLE = "Change the plan";
const MOST_SUBTASKS = 32768;

/** @type {(scene: Scene, index: number) => Content} */
export function chainingForm(scene, index) {
  if (!canSteer(scene.picture)) return null;
  const edge = scene.plan.edges[index];
  const choices = edge.chained
    ? [{ label: "Cut the chain here", settings: cut(edge) }]
    : joins(scene.plan, edge, scene.picture.edges[index]);
  if (choices.length === 0) return section(TITLE, note("No setting can chain this edge."));
  return section(
    TITLE,
    html`
      <div class="buttons">
        ${choices.map(
          ({ label, settings }) => html`
          <button disabled=${!scene.live} onClick=${() => scene.edit(settings)}>${label}</button>`,
        )}
      </div>`,
    note("You see the new plan before it is applied."),
  );
}

/** @type {(scene: Scene, operators: PlannedOperator[], remark: Content) => Content} */
export function parallelismForm(scene, operators, remark) {
  if (!canSteer(scene.picture)) return null;
  const single = operators.find((operator) => operator.non_parallel);
  if (single) return section(TITLE, note(`${single.name} can only run as one subtask.`));
  const { parallelism } = operators[0];

  /** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
  function submit(event) {
    event.preventDefault();
    const names = operators.map((operator) => operator.name);
    scene.edit(rescale(names, Number(new FormData(event.currentTarget).get("parallelism"))));
  }

  return section(
    TITLE,
    html`
      <form class="buttons" onSubmit=${submit}>
        <label>
          Parallelism
          <input name="parallelism" type="number" min="1" max=${MOST_SUBTASKS} required defaultValue=${parallelism} />
        </label>
        <button disabled=${!scene.live}>Preview</button>
      </form>`,
    remark && note(remark),
  );
}
