// One task in the graph: how its thread spends its time, and its operators, joined by chain links.

import {
  busiestSubtask,
  findingsOnOperator,
  findingsOnTask,
  peakTime,
  spilled,
  toneOf,
} from "../job/figures.js";
import { isNewTask, isRewired } from "../replan/changes.js";
import { bytes, percent, rate, words } from "../ui/format.js";
import { html } from "../ui/html.js";
import { icon } from "../ui/icons.js";
import { meter, ownSlices, taskSlices } from "../ui/meter.js";
import { BOX_WIDTH } from "./chain.js";
import { rounded } from "./paths.js";

/** How far from a card's left side its links hang. */
const RAIL = 14;
/** A shorter bar would be a speck. */
const METER_SHOWN = 0.02;

/**
 * @typedef {import("./graph.js").Anchor} Anchor
 * @typedef {import("./chain.js").Card} Card
 */

/** @type {(scene: Scene, box: import("./layout.js").Box, anchor: Anchor) => Content} */
export function taskBox(scene, { task, x, y, height, cards }, anchor) {
  const changed = isNewTask(scene, task);
  return html`
    <div key=${cards[0].operator} class="task ${changed ? "changed" : ""}" style=${{ left: x, top: y, width: BOX_WIDTH, height }}>
      ${heading(scene, task, anchor)}
      <svg class="rails" width=${BOX_WIDTH} height=${height} aria-hidden="true"><path d=${cards.map(rail).join("")} /></svg>
      ${cards.map((card) => [chainLink(scene, card, anchor), operatorCard(scene, card, anchor)])}
    </div>`;
}

/** @type {(scene: Scene, task: number, anchor: Anchor) => Content} */
function heading(scene, task, anchor) {
  const planned = scene.plan.tasks[task];
  const figures = scene.previewing ? null : busiestSubtask(scene.picture.tasks[task]);
  const findings = findingsOnTask(scene.picture, planned).filter((it) => it.operator == null);
  return html`
    <a class="heading" ...${anchor({ kind: "task", index: task })}>
      <b>Task ${task + 1}</b>
      <span class="copies" title="Parallelism">×${planned.parallelism}</span>
      <span class="mood">${figures ? mood(scene.picture, task, figures) : isNewTask(scene, task) ? "new" : "unchanged"}</span>
      ${figures && meter(taskSlices(figures))}
      ${flag(findings)}
    </a>`;
}

/**
 * What most needs saying about a task's time.
 * @type {(picture: Picture, task: number, busiest: TaskFigures) => string}
 */
function mood({ job, tasks }, task, { busy, backpressured }) {
  if (job.end) return "ended";
  if (tasks[task].total.finished) return "finished";
  return backpressured > Math.max(0.1, busy ?? 0)
    ? `${percent(backpressured)} blocked`
    : `${percent(busy)} busy`;
}

/** @param {Finding[]} findings */
const flag = ([first, ...others]) =>
  first &&
  html`<span class="flag ${toneOf(first)}">${icon("alert")}${words(first.kind)}${others.length > 0 && ` +${others.length}`}</span>`;

/** @param {Card} card */
function rail({ x, y, input }) {
  if (!input) return "";
  const [fromX, fromY] = [input.from.x + RAIL, input.from.y + input.from.height];
  /** @type {import("./paths.js").Point[]} */
  const corner = [
    [fromX, fromY],
    [fromX, y - 6],
    [x + RAIL, y - 6],
  ];
  return `M${fromX} ${fromY}${rounded(corner)}`;
}

/** @type {(scene: Scene, card: Card, anchor: Anchor) => Content} */
function chainLink(scene, { x, y, input }, anchor) {
  if (!input) return null;
  const { from, to, side_output } = scene.plan.edges[input.edge];
  const label = `Chained edge from ${from}${side_output == null ? "" : ` [${side_output}]`} to ${to}`;
  return html`
    <a class="link ${isRewired(scene, input.edge) ? "changed" : ""}" style=${{ left: x + RAIL, top: y }}
      aria-label=${label} title=${label} ...${anchor({ kind: "edge", index: input.edge })} />`;
}

/** @type {(scene: Scene, card: Card, anchor: Anchor) => Content} */
function operatorCard({ picture, plan }, { operator, x, y, width, height }, anchor) {
  const { name, traits, total } = picture.operators[operator];
  const time = peakTime(picture.operators[operator]);
  const findings = findingsOnOperator(picture, operator);
  const [taken, given] = [rate(total.records_in_per_s), rate(total.records_out_per_s)];
  // An operator of SQL is named after its kind, so only its SQL tells it from the next.
  const { sql, kind } = plan.operators[operator];
  const onDisk = spilled(total)?.disk_bytes;
  // A string, or Preact would add a unit.
  const heat = String(Math.min(1, time?.busy ?? 0));
  return html`
    <a class="operator ${findings.length > 0 ? `faulted ${toneOf(findings[0])}` : ""}" style=${{ left: x, top: y, width, height, "--heat": heat }}
      ...${anchor({ kind: "operator", index: operator })}>
      <span class="name" title=${name}>${name}</span>
      <b>${percent(time?.busy)}</b>
      <span class="kind" title=${sql ?? kind}>${onDisk ? `${bytes(onDisk)} on disk` : (sql ?? kind)}</span>
      <span class="rates" title="${taken} in, ${given} out">
        ${!traits.source && taken !== given && html`<span>${taken} → </span>`}${given}
      </span>
      ${time && time.busy >= METER_SHOWN && meter(ownSlices(time))}
      ${flag(findings)}
    </a>`;
}
