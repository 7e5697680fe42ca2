// Every operator in one table, to search and to sort.

import { findingsOnOperator, isSame, peakBusy, peakTime, spilled, toneOf } from "../job/figures.js";
import { note, operatorLink, taskLink } from "../ui/blocks.js";
import { bytes, compact, millis, nanos, percent, rate, words } from "../ui/format.js";
import { useHeld } from "../ui/held.js";
import { html, useLayoutEffect, useRef } from "../ui/html.js";
import { meterWithFigure, ownSlices } from "../ui/meter.js";
import { search } from "../ui/search.js";
import { table } from "../ui/table.js";

/**
 * @typedef {{ index: number, operator: Operator, planned: PlannedOperator }} Row
 * @typedef {import("../ui/table.js").Column<Row> & { title: string, rank: (row: Row) => Maybe<number | string> }} Column
 */

/** Sorting by these starts with the least, and by the others with the greatest. */
const ASCENDING_FIRST = ["Operator", "Task"];
const NAMES = new Intl.Collator("en", { numeric: true });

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
    rank: (row) => row.operator.name,
    cell: ({ index, operator, planned }) => [
      operatorLink(scene, operator.name),
      findingsOnOperator(scene.picture, index).map(
        (it) => html` <span class="pill ${toneOf(it)}">${words(it.kind)}</span>`,
      ),
      planned.sql && html`<code class="excerpt note" title=${planned.sql}>${planned.sql}</code>`,
    ],
  },
  { title: "Task", rank: (row) => row.planned.task, cell: (row) => taskLink(scene, row.planned.task) },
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
  figure("Commit delay", (it) => it.commit_delay_ms || null, millis),
  figure("Late", (it) => it.late_records || null, compact),
  figure("Bad", (it) => it.bad_records || null, compact),
  figure("Keys", (it) => it.keys, compact),
  figure("In memory", (it) => it.state?.memory_bytes, bytes),
  figure("On disk", (it) => spilled(it)?.disk_bytes, bytes),
  figure("Hit rate", (it) => spilled(it)?.hit_rate, percent),
  figure("Checkpointed", (it) => it.state_bytes || null, bytes),
];

/**
 * Rows that lack the figure come last in either direction.
 * @type {(column: Column, descending: boolean) => (a: Row, b: Row) => number}
 */
const comparing = (column, descending) => (a, b) => {
  const [one, other] = [column.rank(a), column.rank(b)];
  if (one == null || other == null) return Number(one == null) - Number(other == null);
  const order = typeof one === "string" ? NAMES.compare(one, String(other)) : one - Number(other);
  return descending ? -order : order;
};

/** @param {{ scene: Scene }} props */
export function Operators({ scene }) {
  const [field, matches] = search(scene, "Find an operator");
  const all = scene.picture.operators.map((operator, index) => ({
    index,
    operator,
    planned: scene.plan.operators[index],
  }));

  // A column's title, after a minus if the greatest comes first. Without one the order is the plan's.
  const sorting = scene.route.get("sort") ?? "";
  const descending = sorting.startsWith("-");
  const sortedBy = columns(scene).find((it) => it.title === sorting.replace(/^-/, ""));
  const sorted = sortedBy ? all.toSorted(comparing(sortedBy, descending)) : all;
  const [order, holding] = useHeld(
    sorted.map((row) => row.index),
    sorting,
  );
  const rows = order
    .map((index) => all[index])
    .filter(({ planned }) => matches(planned.name, planned.kind, planned.sql ?? ""));

  /** @type {(column: Column) => import("../ui/table.js").Column<Row>} */
  function sortable(column) {
    const { title } = column;
    const isCurrent = title === sortedBy?.title;
    const next = (isCurrent ? descending : ASCENDING_FIRST.includes(title)) ? title : `-${title}`;
    return {
      ...column,
      title: html`<button onClick=${() => scene.amend("sort", next)}>${title}</button>`,
      sorted: isCurrent ? (descending ? "descending" : "ascending") : undefined,
    };
  }

  const sheet = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    sheet.current?.querySelector("tr[aria-current]")?.scrollIntoView({ block: "nearest" });
  }, [scene.selected?.kind, scene.selected?.index]);

  /** @param {Row} row */
  const isSelected = ({ index }) => isSame(scene.selected, { kind: "operator", index });
  return html`
    <div class="sheet" ref=${sheet}>
      ${field}
      <div class="rows" ...${holding}>
        ${rows.length > 0 ? table("Operators", rows, columns(scene).map(sortable), isSelected) : note("No operator matches.")}
      </div>
    </div>`;
}
