// What several views read out of a picture.

/**
 * Whether to offer any control at all.
 * @param {Picture} picture
 */
export const canSteer = ({ access, job }) => access.control && !job.end && job.activity !== "standing_by";

/** @type {<T>(items: T[], value: (item: T, index: number) => number) => number} */
export const sum = (items, value) => items.reduce((total, item, index) => total + value(item, index), 0);

/** @type {<T>(items: T[], value: (item: T) => number) => T | undefined} */
const greatest = (items, value) =>
  items.reduce((best, it) => (value(it) > value(best) ? it : best), items[0]);

/**
 * An operator's time in its busiest subtask. An average would hide the one subtask that a hot key swamps.
 * @param {Operator} operator
 */
export const peakTime = (operator) => greatest(operator.subtasks, (it) => it.time?.busy ?? 0)?.time ?? null;

/** @param {Operator} operator */
export const peakBusy = (operator) => peakTime(operator)?.busy ?? 0;

/** @param {Task} task */
export const busiestSubtask = (task) => greatest(task.subtasks, (it) => it.busy ?? 0) ?? task.total;

/**
 * The records a second that all sources read.
 * @param {Picture} picture
 * @param {{ records_out_per_s: number }[]} figures Those of each operator, now or in a past moment.
 */
export const sourceRate = ({ operators }, figures) =>
  sum(figures, (it, index) => (operators[index].traits.source ? it.records_out_per_s : 0));

/**
 * The longest that any sink's output has waited to be committed.
 * @param {Picture} picture
 */
export const commitDelay = ({ operators }) =>
  greatest(operators, (it) => it.total.commit_delay_ms ?? -1)?.total.commit_delay_ms;

/** @type {(picture: Picture, operator: number) => Finding[]} */
export const findingsOnOperator = ({ findings, operators }, operator) =>
  findings.filter((finding) => finding.operator === operators[operator].name);

/** @type {(picture: Picture, task: PlannedTask) => Finding[]} */
export const findingsOnTask = ({ findings }, task) =>
  findings.filter((finding) => finding.task === task.name);

/**
 * A cut that nobody needs wastes some time. Every other finding means that the job is in trouble.
 * @param {Finding} finding
 */
export const toneOf = ({ kind }) =>
  ["parallelism_break", "chaining_disabled"].includes(kind) ? "warn" : "bad";

/**
 * Its keyed state if some of it is on disk. Until then, every read is a hit.
 * @param {OperatorFigures} figures
 */
export const spilled = ({ state }) => (state?.disk_bytes ? state : null);

/** @type {(plan: Plan, name: Maybe<string>) => Part | null} */
export function operatorNamed(plan, name) {
  const index = plan.operators.findIndex((operator) => operator.name === name);
  return index < 0 ? null : { kind: "operator", index };
}

/** @type {(one: Maybe<Part>, other: Maybe<Part>) => boolean} */
export const isSame = (one, other) => one != null && one.kind === other?.kind && one.index === other.index;
