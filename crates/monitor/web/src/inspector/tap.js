// Samples the records that pass an edge. It waits for them, as a window may fire only now and then.

import * as api from "../job/api.js";
import { failure, note } from "../ui/blocks.js";
import { counted } from "../ui/format.js";
import { html, useEffect, useState } from "../ui/html.js";

/** One short request after another, so that a tap that is given up soon lets go of the job. */
const SAMPLE = { max_records: 10, timeout_ms: 3000 };

/** @param {{ scene: Scene, edge: number }} props */
export function Tap({ scene, edge }) {
  const [{ listening, records, error }, setState] = useState(
    /** @type {{ listening?: boolean, records?: string[], error?: string }} */ ({}),
  );

  useEffect(() => {
    if (!listening) return;
    let wanted = true;
    listen(edge, () => wanted).then(
      (records) => wanted && setState({ records }),
      (error) => wanted && setState({ error: error.message }),
    );
    return () => void (wanted = false);
  }, [listening]);

  if (!scene.picture.access.tap) {
    return note(
      html`The tap shows user data, so it is off. Start the job with <code>-D chainring.ui.tap=true</code>.`,
    );
  }
  const isSql = scene.plan.operators[scene.picture.edges[edge].from].sql != null;
  return html`
    <div class="buttons">
      <button disabled=${!scene.live || listening} onClick=${() => setState({ listening: true })}>Sample records</button>
      <span class="note" role="status">${listening ? "Waiting for a record to pass…" : records && counted(records.length, "record")}</span>
      ${listening && html`<button onClick=${() => setState({})}>Give up</button>`}
    </div>
    ${failure(error)}
    ${records && isSql && note("In a row of SQL, +I is an insert, -D a delete, and -U and +U are a row before and after an update.")}
    ${records && html`<ol class="records" aria-label="Records">${records.map((it) => html`<li><code>${it}</code></li>`)}</ol>`}`;
}

/** @type {(edge: number, isWanted: () => boolean) => Promise<string[]>} */
async function listen(edge, isWanted) {
  for (;;) {
    const records = await api.tap({ edge, ...SAMPLE });
    if (records.length > 0 || !isWanted()) return records;
  }
}
