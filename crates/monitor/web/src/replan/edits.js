// The settings that cut an edge, join one, or change a parallelism. docs/settings.md has the keys.

/** @type {(operator: string, property: string, value: string | number) => Setting} */
const setting = (operator, property, value) => [`chainring.operator.${operator}.${property}`, String(value)];

/** @type {(edge: PlannedEdge) => Setting[]} */
export const cut = (edge) => [setting(edge.to, "chaining", "start-new-chain")];

/** @type {(operators: string[], parallelism: number) => Setting[]} */
export const rescale = (operators, parallelism) =>
  operators.map((name) => setting(name, "parallelism", parallelism));

/** @type {(plan: Plan, task: number) => boolean} */
export const canRescale = (plan, task) => !plan.operators.some((it) => it.task === task && it.non_parallel);

/**
 * The ways to chain an edge: none if no setting removes one of its reasons, and two if either end could take
 * the other's parallelism. That goes for the end's whole task, which would else be cut somewhere new.
 * @type {(plan: Plan, edge: PlannedEdge, ends: Edge) => { label: string, settings: Setting[] }[]}
 */
export function joins(plan, edge, ends) {
  const [from, to] = [plan.operators[ends.from], plan.operators[ends.to]];
  const remedies = edge.reasons.map((reason) => remedy(reason, edge, from, to));
  if (remedies.includes(null)) return [];
  const settings = remedies.flatMap((it) => it ?? []);
  if (from.parallelism === to.parallelism) return [{ label: "Join the chains", settings }];

  return [
    [from, to],
    [to, from],
  ]
    .filter(([, changed]) => canRescale(plan, changed.task))
    .map(([{ parallelism }, changed]) => ({
      label: `Join at parallelism ${parallelism}`,
      settings: [...settings, ...rescale(plan.tasks[changed.task].operators, parallelism)],
    }));
}

/** @type {(reason: Reason, edge: PlannedEdge, from: PlannedOperator, to: PlannedOperator) => Setting[] | null} */
function remedy({ code }, edge, from, to) {
  const isOffForTheJob = edge.reasons.some((reason) => reason.code === "chaining_disabled");
  switch (code) {
    case "chaining_disabled":
    case "start_new_chain":
    case "consumer_chaining_disabled":
      return [setting(to.name, "chaining", isOffForTheJob ? "join" : "default")];
    case "producer_chaining_disabled":
      return [setting(from.name, "chaining", "default")];
    case "slot_sharing_group":
      return [setting(to.name, "slot-sharing-group", from.slot_sharing_group)];
    case "max_parallelism":
      return [["pipeline.operator-chaining.chain-operators-with-different-max-parallelism", "true"]];
    case "parallelism":
      return [];
    default:
      return null;
  }
}

/**
 * A setting as a flag that can be pasted into a shell.
 * @param {Setting} setting
 */
export function asFlag([key, value]) {
  const definition = `${key}=${value}`;
  return `-D ${/^[\w.=-]+$/.test(definition) ? definition : `'${definition.replaceAll("'", "'\\''")}'`}`;
}
