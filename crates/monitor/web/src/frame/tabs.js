// The page's views, and the links between them.

import { Graph } from "../graph/graph.js";
import { toneOf } from "../job/figures.js";
import { counted } from "../ui/format.js";
import { html } from "../ui/html.js";
import { icon } from "../ui/icons.js";
import { Checkpoints } from "../views/checkpoints.js";
import { Exceptions } from "../views/exceptions.js";
import { Operators } from "../views/operators.js";
import { Settings } from "../views/settings.js";
import { Slots } from "../views/slots.js";
import { address } from "./route.js";

/**
 * @typedef {object} Tab
 * @property {string} name
 * @property {(props: { scene: Scene }) => Content} View
 * @property {boolean} [replans] It has the inspector beside it, and shows the draft of a new plan.
 * @property {(picture: Picture) => Content} [trouble] What there is to see in it, if anything is wrong.
 */

/** @type {Tab[]} */
const TABS = [
  { name: "graph", View: Graph, replans: true },
  { name: "operators", View: Operators, replans: true },
  { name: "slots", View: Slots },
  {
    name: "checkpoints",
    View: Checkpoints,
    trouble: ({ checkpoints: { counts } }) => counts.failed > 0 && `${counts.failed} failed`,
  },
  { name: "exceptions", View: Exceptions, trouble: ({ exceptions }) => exceptions.length },
  { name: "settings", View: Settings },
];

/** @param {string | null} name */
export const viewNamed = (name) => TABS.find((tab) => tab.name === name) ?? TABS[0];

/** @type {(scene: Scene, current: Tab) => Content} */
export function tabs(scene, current) {
  const { picture, plan, selected } = scene;
  return html`
    <nav aria-label="Views">
      ${TABS.map((tab) => {
        const trouble = tab.trouble?.(picture);
        return html`
          <a class="tab" href=${address({ view: tab.name }, plan, selected)} aria-current=${tab === current ? "page" : undefined}>
            ${tab.name}${trouble ? html`<span class="pill bad">${trouble}</span>` : null}
          </a>`;
      })}
      ${
        picture.findings.length > 0 &&
        html`
        <a class="pill ${toneOf(picture.findings[0])}" href=${scene.href(null)}>${icon("alert")}${counted(picture.findings.length, "finding")}</a>`
      }
    </nav>`;
}
