// The whole job: the doctor's findings, where the time goes, and the last minutes.

import { peakBusy, peakTime, sourceRate } from "../job/figures.js";
import { note, operatorLink, section } from "../ui/blocks.js";
import { chart } from "../ui/chart.js";
import { compact, counted, nanos, rate, words } from "../ui/format.js";
import { html } from "../ui/html.js";
import { icon } from "../ui/icons.js";
import { meterWithFigure, ownSlices } from "../ui/meter.js";
import { table } from "../ui/table.js";
import { advice, findingCards } from "./findings.js";
import { memory } from "./memory.js";

const BUSIEST_SHOWN = 6;

/** @type {(scene: Scene) => import("./inspector.js").Panel} */
export function overviewPanel(scene) {
  const { picture, plan } = scene;
  const { history, findings } = picture;
  const busiest = picture.operators.toSorted((a, b) => peakBusy(b) - peakBusy(a)).slice(0, BUSIEST_SHOWN);
  return {
    title: "Overview",
    subtitle: `${counted(plan.operators.length, "operator")} in ${counted(plan.tasks.length, "task")}. Select any part for its details.`,
    sections: [
      findingCards(scene, findings),
      findings.length === 0 &&
        scene.live &&
        picture.job.state === "RUNNING" &&
        !picture.job.stall &&
        html`<p class="finding healthy">${icon("check")}The doctor has no findings.</p>`,
      plan.warnings.map((it) => advice("warn", words(it.code), it.message, it.fix)),
      section(
        "Busiest operators",
        table("Busiest operators", busiest, [
          { title: "Operator", text: true, cell: (it) => operatorLink(scene, it.name) },
          { title: "Per record", cell: (it) => nanos(it.total.time?.nanos_per_record) },
          { title: "Own time", cell: (it) => meterWithFigure(ownSlices(peakTime(it)), peakBusy(it)) },
        ]),
      ),
      !picture.job.end && memory(scene),
      section(
        "Over time",
        history.length === 0 && note(picture.job.end ? "There is no history." : "There is no history yet."),
        chart({
          title: "Records",
          history,
          format: rate,
          lines: [{ label: "sources", style: "flow", value: (it) => sourceRate(picture, it.operators) }],
        }),
        chart({
          title: "Cores",
          history,
          format: compact,
          top: picture.machine?.cores,
          lines: [{ label: "in use", style: "computing", value: (it) => it.used_cores }],
        }),
      ),
    ],
  };
}
