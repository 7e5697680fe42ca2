// One edge: what flows over it, why it is not chained, and a tap.

import { canSteer } from "../job/figures.js";
import { chainingForm } from "../replan/forms.js";
import { facts, operatorLink, section } from "../ui/blocks.js";
import { number, percent, rate } from "../ui/format.js";
import { h, html } from "../ui/html.js";
import { hotKeys } from "./hot-keys.js";
import { Tap } from "./tap.js";

/** @type {(scene: Scene, index: number) => import("./inspector.js").Panel} */
export function edgePanel(scene, index) {
  const [edge, planned] = [scene.picture.edges[index], scene.plan.edges[index]];
  const kind = planned.chained
    ? "Chained: a call on one thread, with no queue."
    : `Exchange between two tasks, partitioned as ${planned.ship_strategy}.`;
  return {
    title: html`${operatorLink(scene, planned.from)} → ${operatorLink(scene, planned.to)}`,
    subtitle: planned.side_output == null ? kind : `Side output ${planned.side_output}. ${kind}`,
    sections: [
      section(
        "Flow",
        facts({
          Rate: rate(edge.records_per_s),
          Records: number(edge.records),
          Backpressure: !edge.chained && percent(edge.backpressured),
          "Cost to the producer": !edge.chained && percent(edge.exchange_cost),
        }),
      ),
      !planned.chained &&
        section("Why it is not chained", html`<ul class="reasons">${planned.reasons.map(reason)}</ul>`),
      chainingForm(scene, index),
      hotKeys(scene, index),
      canSteer(scene.picture) && section("Tap", h(Tap, { scene, edge: index })),
    ],
  };
}

/** @param {Reason} reason */
const reason = ({ message, causes, fix }) => html`
  <li>
    <p>${message}</p>
    <dl>
      ${causes.map((cause) => html`<dt>from</dt><dd><code>${cause.what}</code> <span class="note">${cause.origin}</span></dd>`)}
      ${fix && html`<dt>fix</dt><dd>${fix}</dd>`}
    </dl>
  </li>`;
