// The keys that stand out on a keyed edge.

import { note, section } from "../ui/blocks.js";
import { UNKNOWN } from "../ui/format.js";
import { html } from "../ui/html.js";
import { meterWithFigure } from "../ui/meter.js";
import { table } from "../ui/table.js";

/** @type {(scene: Scene, edge: number) => Content} */
export function hotKeys({ picture, plan }, edge) {
  const keys = picture.edges[edge].hot_keys;
  if (keys.length === 0) return null;
  const title = `Hot keys from ${plan.edges[edge].from}`;
  return section(
    title,
    table(title, keys, [
      { title: "Key", text: true, cell: ({ key }) => (key == null ? UNKNOWN : html`<code>${key}</code>`) },
      { title: "Subtask", cell: (it) => it.subtask },
      {
        title: "Share of records",
        cell: ({ share }) =>
          meterWithFigure([{ style: "flow", label: "of the records", fraction: share }], share),
      },
    ]),
    keys[0].key == null && note(whyHidden(picture.access)),
  );
}

/** @param {Picture["access"]} access */
const whyHidden = ({ control }) =>
  control
    ? html`Keys are user data. To see them, start the job with <code>-D chainring.ui.key-values=true</code>.`
    : "Keys are user data, and hidden from the token that only reads.";
