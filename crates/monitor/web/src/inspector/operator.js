// One operator: its own time, its subtasks side by side, its keys and its history.

import { canSteer, findingsOnOperator, peakTime, spilled } from "../job/figures.js";
import { parallelismForm } from "../replan/forms.js";
import { facts, link, note, section, taskLink } from "../ui/blocks.js";
import { bytes, compact, millis, nanos, number, percent, rate, UNKNOWN, watermark } from "../ui/format.js";
import { html } from "../ui/html.js";
import { meterWithFigure, meterWithKey, ownSlices } from "../ui/meter.js";
import { table } from "../ui/table.js";
import { historyCharts } from "./charts.js";
import { findingCards } from "./findings.js";
import { hotKeys } from "./hot-keys.js";
import { endlessState } from "./memory.js";

const STILL_SHOWN_MS = 5000;

/** @type {(scene: Scene, index: number) => import("./inspector.js").Panel} */
export function operatorPanel(scene, index) {
  const { picture, plan } = scene;
  const [operator, planned] = [picture.operators[index], plan.operators[index]];
  const chained = plan.tasks[planned.task].operators.length > 1;
  return {
    title: operator.name,
    subtitle: html`${planned.kind} in ${taskLink(scene, planned.task)} · <code>${planned.location}</code>`,
    sections: [
      findingCards(scene, findingsOnOperator(picture, index)),
      planned.sql && section("SQL", html`<p><code>${planned.sql}</code></p>`),
      endlessState(scene, [planned]),
      section(
        operator.subtasks.length > 1 ? "Own time, in the busiest subtask" : "Own time",
        meterWithKey(ownSlices(peakTime(operator))),
      ),
      section(
        operator.subtasks.length > 1 ? "All subtasks together" : "Figures",
        totals(operator.total),
        spilled(operator.total) &&
          note(
            "Its state is over its share of the memory budget. The hit rate is the part of its reads that need no disk. The size on disk includes obsolete rows.",
          ),
        eventTime(operator.total),
      ),
      operator.subtasks.length > 1 && subtasks(operator),
      picture.edges.map((edge, input) => edge.to === index && hotKeys(scene, input)),
      section(
        "Over time",
        historyCharts(picture, index, [
          "records",
          "ownTime",
          "latency",
          "watermark",
          "keys",
          "state",
          "hitRate",
        ]),
      ),
      splits(operator.splits),
      userMetrics(operator.total),
      edges(scene, index),
      parallelismForm(
        scene,
        [planned],
        chained &&
          html`This takes it out of its chain. To keep the chain, change ${taskLink(scene, planned.task)}.`,
      ),
    ],
  };
}

/** @param {OperatorFigures} total */
const totals = (total) =>
  facts({
    In: rate(total.records_in_per_s),
    Out: rate(total.records_out_per_s),
    "Per record": nanos(total.time?.nanos_per_record),
    "Records in": number(total.records_in),
    "Records out": number(total.records_out),
    "Share of its chain": percent(total.time?.share),
    Keys: number(total.keys),
    "State in memory": bytes(total.state?.memory_bytes),
    "State on disk": bytes(spilled(total)?.disk_bytes),
    "Hit rate": percent(spilled(total)?.hit_rate),
    "In the last checkpoint": bytes(total.state_bytes || null),
    "Commit delay": millis(total.commit_delay_ms),
    "Late records": number(total.late_records || null),
    "Bad records": number(total.bad_records || null),
    "Watermark lag": total.idle ? "idle" : millis(total.watermark_lag_ms),
  });

/** @param {OperatorFigures} total */
function eventTime({ input_watermark, output_watermark, watermark_still_ms }) {
  const at = watermark(input_watermark ?? output_watermark);
  const still =
    (watermark_still_ms ?? 0) >= STILL_SHOWN_MS ? `, unmoved for ${millis(watermark_still_ms)}` : "";
  return at !== UNKNOWN && note(`Watermark: ${at}${still}`);
}

/** @param {Operator} operator */
const subtasks = (operator) =>
  section(
    "Subtasks",
    table("Subtasks", operator.subtasks, [
      { title: "#", cell: (_, index) => index },
      { title: "In", cell: (it) => rate(it.records_in_per_s) },
      { title: "Out", cell: (it) => rate(it.records_out_per_s) },
      { title: "Keys", cell: (it) => compact(it.keys) },
      { title: "On disk", cell: (it) => bytes(spilled(it)?.disk_bytes) },
      { title: "Lag", cell: (it) => (it.idle ? "idle" : millis(it.watermark_lag_ms)) },
      { title: "Own time", cell: (it) => meterWithFigure(ownSlices(it.time), it.time?.busy) },
    ]),
  );

/** @param {Split[]} all */
const splits = (all) =>
  all.length > 0 &&
  section(
    "Splits, furthest behind first",
    table("Splits", all, [
      { title: "Split", text: true, cell: (it) => it.name },
      { title: "Subtask", cell: (it) => it.subtask },
      { title: "Watermark", cell: (it) => watermark(it.watermark) },
      { title: "Lag", cell: (it) => (it.idle ? "idle" : millis(it.watermark_lag_ms)) },
    ]),
  );

/** @param {OperatorFigures} total */
function userMetrics(total) {
  const metrics = Object.entries(total.user_metrics);
  if (metrics.length === 0) return null;
  return section(
    "Its own metrics",
    table("Its own metrics", metrics, [
      { title: "Name", text: true, cell: ([name]) => name },
      { title: "Value", cell: ([, metric]) => reading(metric) },
    ]),
  );
}

/** @param {UserMetric} metric */
function reading(metric) {
  switch (metric.type) {
    case "counter":
      return `${number(metric.value)} (${rate(metric.per_s)})`;
    case "gauge":
      return number(metric.value);
    case "histogram":
      return `p50 ${compact(metric.p50)}, p99 ${compact(metric.p99)}, of ${compact(metric.count)}`;
    default:
      return UNKNOWN;
  }
}

/** @type {(scene: Scene, operator: number) => Content} */
function edges(scene, operator) {
  const rows = scene.picture.edges
    .map((edge, index) => ({ edge, index, planned: scene.plan.edges[index] }))
    .filter(({ edge }) => edge.from === operator || edge.to === operator);
  return section(
    "Edges",
    table("Edges", rows, [
      {
        title: "Edge",
        text: true,
        cell: ({ edge, index, planned }) =>
          link(
            scene,
            { kind: "edge", index },
            edge.to === operator ? `from ${planned.from}` : `to ${planned.to}`,
          ),
      },
      { title: "Kind", cell: ({ planned }) => (planned.chained ? "chained" : planned.ship_strategy) },
      { title: "Records", cell: ({ edge }) => rate(edge.records_per_s) },
    ]),
    canSteer(scene.picture) && note("Open an edge to tap it, cut it or join it."),
  );
}
