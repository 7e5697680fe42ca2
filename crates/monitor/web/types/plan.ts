// What the page reads of a plan, as `--explain=json` prints it. Every plan of one job lists its
// operators and edges in the picture's order, so their indexes hold through a re-plan. Those of tasks do not.

interface Plan {
  operators: PlannedOperator[];
  edges: PlannedEdge[];
  tasks: PlannedTask[];
  slot_groups: { name: string; first_slot: number; slots: number }[];
  required_slots: number;
  warnings: { code: string; operator?: string; message: string; fix: string }[];
}

/** A plan as a re-plan answers with it. */
interface Preview extends Plan {
  concerns: { risk: string; text: string }[];
}

interface PlannedOperator {
  name: string;
  kind: string;
  location: string;
  sql?: string;
  keeps_state_for_ever?: boolean;
  parallelism: number;
  non_parallel: boolean;
  slot_sharing_group: string;
  task: number;
}

interface PlannedEdge {
  from: string;
  to: string;
  side_output?: string;
  ship_strategy: string;
  chained: boolean;
  reasons: Reason[];
}

interface Reason {
  code: string;
  message: string;
  causes: { what: string; setting?: string; origin: string }[];
  fix: string | null;
}

interface PlannedTask {
  name: string;
  parallelism: number;
  operators: string[];
  slot_sharing_group: string;
  first_slot: number;
}

/** A key and its value, as `-D` takes them. */
type Setting = [string, string];
