// The history of one operator, and of the task that it ran in at each moment. Times are those of the
// subtask that was the busiest then.

import { chart } from "../ui/chart.js";
import { bytes, compact, isDate, millis, percent, rate } from "../ui/format.js";

/**
 * @typedef {(figures: OperatorMoment, time: number) => number | null} Reading
 * @typedef {{ title: string, format: typeof rate, top?: number, lines: [label: string, style: string, Reading][] }} Kind
 */

/** @satisfies {Record<string, Kind>} */
const KINDS = {
  records: {
    title: "Records",
    format: rate,
    lines: [
      ["in", "flow", (it) => it.records_in_per_s],
      ["out", "ink", (it) => it.records_out_per_s],
    ],
  },
  ownTime: {
    title: "Busiest subtask",
    format: percent,
    top: 1,
    lines: [
      ["computing", "computing", (it) => it.peak_computing],
      ["waiting", "waiting", (it) => it.peak_waiting],
    ],
  },
  taskTime: {
    title: "Busiest subtask",
    format: percent,
    top: 1,
    lines: [
      ["busy", "busy", (it) => it.peak_task_busy],
      ["backpressured", "blocked", (it) => it.peak_task_backpressured],
    ],
  },
  latency: {
    title: "Latency from the source",
    format: millis,
    lines: [["p99", "flow", (it) => it.latency_p99_ms]],
  },
  watermark: {
    title: "Watermark",
    format: millis,
    lines: [
      [
        "lag",
        "flow",
        ({ watermark }, time) => (watermark != null && isDate(watermark) ? time - watermark : null),
      ],
    ],
  },
  keys: { title: "Keys", format: compact, lines: [["with state", "flow", (it) => it.keys]] },
  state: {
    title: "State",
    format: bytes,
    lines: [
      ["in memory", "flow", (it) => it.state_memory_bytes],
      ["on disk", "ink", (it) => it.state_disk_bytes],
    ],
  },
  hitRate: {
    title: "Hit rate",
    format: percent,
    top: 1,
    lines: [["from memory", "flow", (it) => (it.state_disk_bytes ? it.state_hit_rate : null)]],
  },
};

/** @type {(picture: Picture, operator: number, kinds: (keyof typeof KINDS)[]) => Content} */
export const historyCharts = ({ history }, operator, kinds) =>
  kinds.map((name) => {
    /** @type {Kind} */
    const kind = KINDS[name];
    const lines = kind.lines.map(([label, style, read]) => ({
      label,
      style,
      value: (/** @type {Moment} */ moment) => read(moment.operators[operator], moment.time_ms),
    }));
    return chart({ ...kind, history, lines });
  });
