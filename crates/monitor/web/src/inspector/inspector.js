// The panel beside the graph: all about the selected part, or else about the whole job.

import { html, useEffect, useRef } from "../ui/html.js";
import { icon } from "../ui/icons.js";
import { edgePanel } from "./edge.js";
import { operatorPanel } from "./operator.js";
import { overviewPanel } from "./overview.js";
import { taskPanel } from "./task.js";

/** @typedef {{ title: Content, subtitle: Content, sections: Content[] }} Panel */

const PANELS = { operator: operatorPanel, edge: edgePanel, task: taskPanel };

/** @param {{ scene: Scene }} props */
export function Inspector({ scene }) {
  const { selected } = scene;
  const { title, subtitle, sections } = selected
    ? PANELS[selected.kind](scene, selected.index)
    : overviewPanel(scene);
  const [here, closed] = [scene.href(selected), scene.href(null)];
  const panel = useRef(/** @type {HTMLElement | null} */ (null));
  const first = useRef(here);

  useEffect(() => {
    /** @param {KeyboardEvent} event */
    function close({ key }) {
      if (key === "Escape" && !document.querySelector("dialog")) location.assign(closed);
    }
    addEventListener("keydown", close);
    return () => removeEventListener("keydown", close);
  }, [closed]);

  useEffect(() => {
    panel.current?.scrollTo(0, 0);
    // A link that was followed inside the panel is gone now, and the keyboard's place with it.
    if (here !== first.current && document.activeElement === document.body) panel.current?.focus();
    first.current = "";
  }, [here]);

  return html`
    <aside ref=${panel} class=${selected ? "selected" : ""} aria-label="Details" tabindex="-1">
      <div key=${here}>
        <div class="title">
          <h2>${title}</h2>
          ${selected && html`<a class="quiet button" href=${closed} aria-label="Close details">${icon("close")}</a>`}
          <p class="note">${subtitle}</p>
        </div>
        ${sections}
      </div>
    </aside>`;
}
