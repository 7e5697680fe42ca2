// A field that narrows a list. Its text is in the address, so that Back and a link find the same rows.

import { html } from "./html.js";

/**
 * @param {Scene} scene
 * @param {string} label
 * @returns {[Content, (...texts: string[]) => boolean]} The field, and whether any of some texts matches it.
 */
export function search(scene, label) {
  const typed = scene.route.get("find") ?? "";
  const query = typed.trim().toLowerCase();
  /** @param {{ currentTarget: HTMLInputElement }} event */
  const change = (event) => scene.amend("find", event.currentTarget.value);
  return [
    html`<input type="search" aria-label=${label} placeholder=${label} value=${typed} onInput=${change} />`,
    (...texts) => texts.some((text) => text.toLowerCase().includes(query)),
  ];
}
