// What the page reads of `GET /chainring/v1/picture`. docs/rest.md says what each field means.

type Maybe<T> = T | null | undefined;

interface Picture {
  job: JobInfo;
  time_ms: number;
  uptime_ms: number;
  window_ms: number;
  machine: Machine | null;
  plan: Plan | null;
  settings: { key: string; value: string; origin: string; description: string | null }[];
  tasks: Task[];
  operators: Operator[];
  edges: Edge[];
  checkpoints: Checkpoints;
  exceptions: Exception[];
  history: Moment[];
  findings: Finding[];
  access: { control: boolean; tap: boolean; key_values: boolean; savepoint_dir: string | null };
}

interface JobInfo {
  id: string;
  name: string;
  state: string;
  start_time_ms: number;
  end_time_ms: number | null;
  restarts: number;
  replans: number;
  generation: number;
  activity: string | null;
  stall: string | null;
  end: JobEnd | null;
}

interface JobEnd {
  outcome: string;
  error: string | null;
  savepoint: string | null;
}

interface Machine {
  cores: number;
  used_cores: number;
  memory_budget: number;
  used_memory: number;
  memory_users: Record<string, number>;
  resident_memory: number | null;
  open_files: number | null;
  max_open_files: number | null;
}

interface Task {
  name: string;
  operators: number[];
  total: TaskFigures;
  subtasks: TaskFigures[];
}

interface TaskFigures {
  records_in_per_s: number;
  records_out_per_s: number;
  busy: number | null;
  idle: number;
  backpressured: number;
  cpu: number | null;
  run_queue: number | null;
  queue_fill: number | null;
  latency_ms: { p50: number; p99: number } | null;
  finished: boolean;
}

interface Operator {
  id: string;
  name: string;
  task: number;
  traits: { source: boolean; sink: boolean; owns_resources: boolean };
  total: OperatorFigures;
  subtasks: OperatorFigures[];
  splits: Split[];
}

interface OperatorFigures {
  records_in: number;
  records_out: number;
  records_in_per_s: number;
  records_out_per_s: number;
  time: OwnTime | null;
  input_watermark: number | null;
  output_watermark: number | null;
  watermark_lag_ms: number | null;
  watermark_still_ms: number | null;
  idle: boolean;
  late_records: number;
  bad_records: number;
  keys: number | null;
  state: KeyedState | null;
  state_bytes: number | null;
  commit_delay_ms: number | null;
  user_metrics: Record<string, UserMetric>;
}

interface KeyedState {
  memory_bytes: number;
  disk_bytes: number;
  hit_rate: number | null;
}

interface OwnTime {
  busy: number;
  computing: number;
  waiting: number;
  run_queue: number;
  share: number;
  nanos_per_record: number | null;
}

interface Split {
  name: string;
  subtask: number;
  watermark: number | null;
  watermark_lag_ms: number | null;
  idle: boolean;
}

type UserMetric =
  | { type: "counter"; value: number; per_s: number }
  | { type: "gauge"; value: number | null }
  | { type: "histogram"; count: number; p50: number; p99: number };

interface Edge {
  from: number;
  to: number;
  chained: boolean;
  records: number | null;
  records_per_s: number | null;
  backpressured: number | null;
  exchange_cost: number | null;
  hot_keys: { key: string | null; share: number; subtask: number }[];
}

interface Checkpoints {
  settings: { interval_ms: number; timeout_ms: number; min_pause_ms: number } | null;
  counts: { in_progress: number; completed: number; failed: number; restored: number };
  restored: { id: number; kind: string; time_ms: number; path: string } | null;
  last_savepoint: { time_ms: number; path: string } | null;
  last_completed_time_ms: number | null;
  durable: boolean;
  recent: Checkpoint[];
}

interface Checkpoint {
  id: number;
  kind: string;
  status: string;
  cause: string | null;
  trigger_time_ms: number;
  duration_ms: number;
  bytes: number;
  written_bytes: number;
  path: string | null;
  subtasks: {
    task: string;
    subtask: number;
    start_delay_nanos: number;
    alignment_nanos: number;
    operators: {
      name: string | null;
      sync_nanos: number;
      async_nanos: number;
      bytes: number;
      written_bytes: number;
    }[];
  }[];
}

interface Exception {
  time_ms: number;
  message: string;
  task: string | null;
  subtask: number | null;
  operator: string | null;
}

interface Moment {
  time_ms: number;
  generation: number;
  used_cores: number | null;
  operators: OperatorMoment[];
}

interface OperatorMoment {
  records_in_per_s: number;
  records_out_per_s: number;
  peak_computing: number | null;
  peak_waiting: number | null;
  peak_task_busy: number | null;
  peak_task_backpressured: number;
  latency_p99_ms: number | null;
  watermark: number | null;
  keys: number | null;
  state_memory_bytes: number | null;
  state_disk_bytes: number | null;
  state_hit_rate: number | null;
}

interface Finding {
  kind: string;
  task: string;
  operator: string | null;
  evidence: string;
  fix: string;
}
