// The settings in effect, with where each came from.

import { note, section, withCode } from "../ui/blocks.js";
import { html } from "../ui/html.js";
import { search } from "../ui/search.js";
import { table } from "../ui/table.js";

/** @param {{ scene: Scene }} props */
export function Settings({ scene }) {
  if (!scene.picture.access.control)
    return html`<div class="sheet"><h2>Settings</h2>${note("They are hidden from the token that only reads.")}</div>`;
  const [field, matches] = search(scene, "Find a setting");
  const found = scene.picture.settings.filter((it) => matches(it.key, it.value, it.origin));
  const given = found.filter((it) => it.origin !== "default");
  const defaults = found.filter((it) => it.origin === "default");
  return html`
    <div class="sheet settings">
      <h2>Settings</h2>
      ${field}
      ${found.length === 0 && note("No setting matches.")}
      ${listing("Set for this job", given)}
      ${listing("Left at their defaults", defaults)}
    </div>`;
}

/** @type {(title: string, settings: Picture["settings"]) => Content} */
const listing = (title, settings) =>
  settings.length > 0 &&
  section(
    title,
    table(title, settings, [
      { title: "Key", text: true, cell: (it) => html`<code>${it.key}</code>` },
      {
        title: "Value",
        text: true,
        cell: (it) => (it.value === "" ? html`<span class="note">unset</span>` : html`<b>${it.value}</b>`),
      },
      { title: "From", text: true, cell: (it) => it.origin },
      {
        title: "Meaning",
        text: true,
        cell: (it) => html`<span class="note">${withCode(it.description ?? "Does not apply here.")}</span>`,
      },
    ]),
  );
