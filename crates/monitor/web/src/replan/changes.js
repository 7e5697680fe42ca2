// How a previewed plan differs from the one that runs.

import { counted, sentence } from "../ui/format.js";

/** @param {PlannedTask} task */
const signature = (task) => JSON.stringify([task.operators, task.parallelism, task.slot_sharing_group]);

/** @type {(scene: Scene, task: number) => boolean} */
export const isNewTask = ({ picture, plan, previewing }, task) =>
  previewing && !picture.plan?.tasks.some((running) => signature(running) === signature(plan.tasks[task]));

/** @type {(scene: Scene, edge: number) => boolean} */
export function isRewired({ picture, plan }, edge) {
  const [before, after] = [picture.plan?.edges[edge], plan.edges[edge]];
  return before?.chained !== after.chained || before.ship_strategy !== after.ship_strategy;
}

/** @type {(running: Plan, preview: Plan) => string} */
export function summary(running, preview) {
  /** @type {(noun: string, count: (plan: Plan) => number) => string} */
  const compare = (noun, count) =>
    counted(count(preview), noun) + (count(preview) === count(running) ? "" : ` (now ${count(running)})`);
  return [
    compare("task", (plan) => plan.tasks.length),
    compare("thread", (plan) => plan.tasks.reduce((threads, task) => threads + task.parallelism, 0)),
    compare("slot", (plan) => plan.required_slots),
  ].join(", ");
}

/**
 * What someone should know before consenting to a plan: the tuner's concerns, and the planner's new warnings.
 * @type {(running: Plan, preview: Preview) => string[]}
 */
export function cautions(running, preview) {
  const warned = preview.warnings
    .map((warning) => warning.message)
    .filter((message) => !running.warnings.some((known) => known.message === message));
  return [...preview.concerns.map((it) => `${sentence(it.text)}.`), ...warned];
}

/**
 * The settings of every re-plan so far, not only of the last.
 * @type {(picture: Picture) => Setting[]}
 */
export const replanned = ({ settings }) =>
  settings.filter((it) => it.origin === "replan").map((it) => [it.key, it.value]);

/**
 * Whether the job runs with these settings. A plan that is still starting may yet be rolled back.
 * @type {(picture: Picture, settings: Setting[]) => boolean}
 */
export function runsWith(picture, settings) {
  const held = new Map(replanned(picture));
  const isSettled = picture.job.state === "RUNNING" && picture.job.activity !== "replanning";
  return isSettled && settings.every(([key, value]) => held.get(key) === value);
}
