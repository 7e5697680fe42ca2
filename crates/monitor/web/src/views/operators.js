// Every operator in one table, to search and to sort.

import { findingsOnOperator, isSame, peakBusy, peakTime, spilled, toneOf } from "../job/figures.js";
import { note, operatorLink, taskLink } from "../ui/blocks.js";
import { bytes, compact, millis, nanos, percent, rate, words } from "../ui/format.js";
import { html, useState } from "../ui/html.js";
import { meterWithFigure, ownSlices } from "../ui/meter.js";
import { useSearch } from "../ui/search.js";
import { table } from "../ui/table.js";

/**
 * @typedef {{ index: number, operator: Operator, planned: PlannedOperator }} Row
 * @typedef {import("../ui/table.js").Column<Row> & { title: string, rank: (row: Row) => Maybe<number> }} Column
 *   Sorting by it puts the highest rank first.
 */

/** @type {(title: string, read: (total: OperatorFigures) => Maybe<number>, format: typeof rate) => Column} */
const figure = (title, read, format) => ({
  title,
  rank: (row) => read(row.operator.total),
  cell: (row) => format(read(row.operator.total)),
});

/** @type {(scene: Scene) => Column[]} */
const columns = (scene) => [
  {
    title: "Operator",
    text: true,
    rank: (row) => -row.index,
    cell: ({ index, operator }) => [
      operatorLink(scene, operator.name),
      findingsOnOperator(scene.picture, index).map(
        (it) => html` <span class="pill ${toneOf(it)}">${words(it.kind)}</span>`,
      ),
    ],
  },
  { title: "Task", rank: (row) => -row.planned.task, cell: (row) => taskLink(scene, row.planned.task) },
  { title: "Subtasks", rank: (row) => row.planned.parallelism, cell: (row) => row.planned.parallelism },
  {
    title: "Own time",
    rank: (row) => peakBusy(row.operator),
    cell: (row) => meterWithFigure(ownSlices(peakTime(row.operator)), peakBusy(row.operator)),
  },
  figure("Per record", (it) => it.time?.nanos_per_record, nanos),
  figure("In", (it) => it.records_in_per_s, rate),
  figure("Out", (it) => it.records_out_per_s, rate),
  figure("Lag", (it) => it.watermark_lag_ms, millis),
  figure("Late", (it) => it.late_records || null, compact),
  figure("Bad", (it) => it.bad_records || null, compact),
  figure("Keys", (it) => it.keys, compact),
  figure("In memory", (it) => it.state?.memory_bytes, bytes),
  figure("On disk", (it) => spilled(it)?.disk_bytes, bytes),
  figure("Hit rate", (it) => spilled(it)?.hit_rate, percent),
  figure("Checkpointed", (it) => it.state_bytes || null, bytes),
];

/** @param {{ scene: Scene }} props */
export function Operators({ scene }) {
  const [search, matches] = useSearch("Find an operator");
  // The order is taken at the click and then kept, so that rows do not move from under the pointer.
  const [sorting, setSorting] = useState({ title: "Operator", ranks: /** @type {number[]} */ ([]) });
  const all = scene.picture.operators.map((operator, index) => ({
    index,
    operator,
    planned: scene.plan.operators[index],
  }));
  const rows = all
    .filter(({ planned }) => matches(planned.name, planned.kind))
    .sort((a, b) => (sorting.ranks[b.index] ?? 0) - (sorting.ranks[a.index] ?? 0));

  /** @type {(column: Column) => import("../ui/table.js").Column<Row>} */
  function sortable(column) {
    const { title, rank } = column;
    const sort = () => setSorting({ title, ranks: all.map((row) => rank(row) ?? -Number.MAX_VALUE) });
    const direction = title === "Operator" || title === "Task" ? "ascending" : "descending";
    return {
      ...column,
      title: html`<button onClick=${sort}>${title}</button>`,
      sorted: title === sorting.title ? direction : undefined,
    };
  }

  /** @param {Row} row */
  const isSelected = ({ index }) => isSame(scene.selected, { kind: "operator", index });
  return html`
    <div class="sheet">
      ${search}
      ${rows.length > 0 ? table("Operators", rows, columns(scene).map(sortable), isSelected) : note("No operator matches.")}
    </div>`;
}
