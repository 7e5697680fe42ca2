// The recent checkpoints, and each operator's part in one of them.

import { commitDelay } from "../job/figures.js";
import { facts, failure, note, operatorLink, status } from "../ui/blocks.js";
import { bytes, clock, dateTime, millis, nanos, number, UNKNOWN, words } from "../ui/format.js";
import { useHeld } from "../ui/held.js";
import { html, useState } from "../ui/html.js";
import { table } from "../ui/table.js";

/**
 * All that failed before they were triggered have the id 0.
 * @type {(one: Checkpoint, other: Checkpoint) => boolean}
 */
const isSame = (one, other) => one.id === other.id && one.trigger_time_ms === other.trigger_time_ms;

/** @param {Checkpoint} checkpoint */
const nameOf = ({ kind, id }) => `${words(kind)} ${id || "that did not start"}`;

/** @param {{ scene: Scene }} props */
export function Checkpoints({ scene }) {
  const { job, checkpoints } = scene.picture;
  const { settings, counts, restored, durable, last_savepoint } = checkpoints;
  const [held, holding] = useHeld(checkpoints.recent);
  const recent = held.map((old) => checkpoints.recent.find((it) => isSame(it, old)) ?? old);
  const total = counts.completed + counts.failed + counts.in_progress;
  // The whole checkpoint, so that it stays open after the job has forgotten it.
  const [chosen, choose] = useState(/** @type {Checkpoint | null} */ (null));
  const open = chosen
    ? (recent.find((it) => isSame(it, chosen)) ?? chosen)
    : (recent.find((it) => it.status !== "IN_PROGRESS") ?? recent[0]);

  /** @type {import("../ui/table.js").Column<Checkpoint>[]} */
  const columns = [
    {
      title: "Id",
      text: true,
      cell: (it) => html`<button class="plain" onClick=${() => choose(it)}>${nameOf(it)}</button>`,
    },
    { title: "Status", text: true, cell: (it) => status(it.status) },
    { title: "Triggered", cell: (it) => clock(it.trigger_time_ms) },
    { title: "Took", cell: (it) => millis(it.duration_ms) },
    { title: "Written", cell: (it) => (it.status === "COMPLETED" ? bytes(it.written_bytes) : UNKNOWN) },
    { title: "Full size", cell: (it) => (it.status === "COMPLETED" ? bytes(it.bytes) : UNKNOWN) },
  ];

  return html`
    <div class="sheet">
      <h2>Checkpoints</h2>
      ${facts({
        Completed: number(counts.completed),
        Failed: number(counts.failed),
        "In progress": !job.end && number(counts.in_progress),
        "Commit delay": scene.live && millis(commitDelay(scene.picture)),
        Restores: number(counts.restored),
        Interval: millis(settings?.interval_ms),
        Timeout: millis(settings?.timeout_ms),
        "Least pause": millis(settings?.min_pause_ms),
      })}
      ${!settings && note(html`Periodic checkpoints are off. <code>--checkpoint-dir DIR</code> turns them on.`)}
      ${settings && !durable && note(html`Checkpoints do not outlast the process. <code>--checkpoint-dir DIR</code> keeps them.`)}
      ${last_savepoint && html`<p>The last savepoint, of ${dateTime(last_savepoint.time_ms)}, is at <code>${last_savepoint.path}</code></p>`}
      ${restored && note(html`Restored from ${restored.kind} ${restored.id} at ${dateTime(restored.time_ms)} <code>${restored.path}</code>`)}
      ${
        open &&
        html`
        <div class="pair">
          <section>
            <h3>${total > recent.length ? `${recent.length} of ${number(total)}, the newest first` : "The newest first"}</h3>
            <div ...${holding}>${table("Recent checkpoints", recent, columns, (it) => isSame(it, open))}</div>
          </section>
          ${details(scene, open)}
        </div>`
      }
    </div>`;
}

/** @type {(scene: Scene, checkpoint: Checkpoint) => Content} */
function details(scene, checkpoint) {
  const { cause, path, subtasks } = checkpoint;
  const parts = subtasks
    .flatMap((subtask) => subtask.operators.map((part) => ({ ...subtask, ...part })))
    .sort((a, b) => b.sync_nanos + b.async_nanos - a.sync_nanos - a.async_nanos);
  return html`
    <section>
      <h3>${nameOf(checkpoint)}, slowest part first</h3>
      ${failure(cause)}
      ${path && note(html`<code>${path}</code>`)}
      ${
        parts.length === 0
          ? note("No subtask has reported its part.")
          : table("Parts of the checkpoint", parts, [
              { title: "Operator", text: true, cell: (it) => operatorLink(scene, it.name) },
              { title: "Subtask", cell: (it) => it.subtask },
              { title: "Barrier came", cell: (it) => nanos(it.start_delay_nanos) },
              { title: "Aligning", cell: (it) => nanos(it.alignment_nanos) },
              { title: "Records held", cell: (it) => nanos(it.sync_nanos) },
              { title: "Writing", cell: (it) => nanos(it.async_nanos) },
              { title: "Written", cell: (it) => bytes(it.written_bytes) },
              { title: "Full size", cell: (it) => bytes(it.bytes) },
            ])
      }
    </section>`;
}
