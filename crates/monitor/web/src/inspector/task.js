// One task: how its threads spend their time, and which of its operators take it.

import { busiestSubtask, findingsOnTask } from "../job/figures.js";
import { parallelismForm } from "../replan/forms.js";
import { facts, note, operatorLink, section } from "../ui/blocks.js";
import { counted, millis, nanos, percent, rate } from "../ui/format.js";
import { meterWithFigure, meterWithKey, taskSlices } from "../ui/meter.js";
import { table } from "../ui/table.js";
import { historyCharts } from "./charts.js";
import { findingCards } from "./findings.js";

/** @type {(scene: Scene, index: number) => import("./inspector.js").Panel} */
export function taskPanel(scene, index) {
  const planned = scene.plan.tasks[index];
  const members = scene.plan.operators.filter((operator) => operator.task === index);
  return {
    title: `Task ${index + 1}`,
    subtitle: `${counted(members.length, "operator")} on ${counted(planned.parallelism, "thread")}, in slot sharing group ${planned.slot_sharing_group}`,
    sections: [
      findingCards(scene, findingsOnTask(scene.picture, planned)),
      parallelismForm(
        scene,
        members,
        members.length > 1 && "This changes all its operators, so they stay chained.",
      ),
      scene.previewing
        ? note("A task of a previewed plan has no figures.")
        : figures(scene, scene.picture.tasks[index]),
    ],
  };
}

/** @type {(scene: Scene, task: Task) => Content} */
function figures(scene, task) {
  const { subtasks } = task;
  const busiest = busiestSubtask(task);
  const operators = task.operators.map((index) => scene.picture.operators[index]);
  const [head] = operators;
  const sends = scene.picture.edges.some((it) => !it.chained && task.operators.includes(it.from));
  return [
    section(
      subtasks.length > 1 ? "Time, in the busiest subtask" : "Time",
      meterWithKey(taskSlices(busiest)),
      facts({
        "On a core": percent(busiest.cpu),
        "Waiting for a core": percent(busiest.run_queue),
        "Input queue": !head.traits.source && percent(busiest.queue_fill),
        "Latency, p50": millis(busiest.latency_ms?.p50),
        "Latency, p99": millis(busiest.latency_ms?.p99),
      }),
    ),
    section(
      "Operators",
      table("Operators of the task", operators, [
        { title: "Operator", text: true, cell: (it) => operatorLink(scene, it.name) },
        { title: "Per record", cell: (it) => nanos(it.total.time?.nanos_per_record) },
        { title: "Share of the chain", cell: (it) => share(it.total.time?.share) },
      ]),
    ),
    section(
      "Subtasks",
      table("Subtasks", subtasks, [
        { title: "#", cell: (_, index) => index },
        // A task's own counts are those of its exchanges, and no exchange feeds a source.
        {
          title: head.traits.source ? "Read" : "In",
          cell: (_, index) => rate(head.subtasks[index]?.records_in_per_s),
        },
        { title: "Out", cell: (it) => rate(sends ? it.records_out_per_s : null) },
        { title: "Blocked", cell: (it) => percent(it.backpressured) },
        {
          title: "Busy",
          cell: (it) => (it.finished ? "finished" : meterWithFigure(taskSlices(it), it.busy)),
        },
      ]),
    ),
    section("Over time", historyCharts(scene.picture, task.operators[0], ["taskTime", "latency"])),
  ];
}

/** @param {number | undefined} fraction */
const share = (fraction) =>
  meterWithFigure([{ style: "busy", label: "of the chain", fraction: fraction ?? 0 }], fraction);
