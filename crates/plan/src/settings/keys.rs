//! Every key that has a meaning here. A new key is one entry in the table below, and one row in
//! `docs/settings.md`.

use std::path::PathBuf;
use std::time::Duration;

use super::size::memory_budget;
use super::values::{
    Parsed, RestartStrategy, boolean, count, directories, duration, duration_or_off, either,
    factor, list, name, optional, optional_text, parallelism, positive, positive_duration,
    restart_strategy, unless_minus_one, whole,
};

/// A setting whose value is a `T`.
#[derive(Debug)]
pub struct Key<T> {
    /// Its current name.
    pub name: &'static str,
    /// Older names that still work.
    pub aliases: &'static [&'static str],
    /// Its default as a user would write it; empty for "unset".
    pub default: &'static str,
    /// What it does, in one line.
    pub description: &'static str,
    pub(super) parse: fn(&str) -> Parsed<T>,
}

/// A [`Key`] of any type.
pub(super) trait AnyKey {
    fn name(&self) -> &'static str;
    fn aliases(&self) -> &'static [&'static str];
    fn default(&self) -> &'static str;
    fn description(&self) -> &'static str;
    fn check(&self, value: &str) -> Parsed<()>;
}

impl<T> AnyKey for Key<T> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn aliases(&self) -> &'static [&'static str] {
        self.aliases
    }

    fn default(&self) -> &'static str {
        self.default
    }

    fn description(&self) -> &'static str {
        self.description
    }

    fn check(&self, value: &str) -> Parsed<()> {
        (self.parse)(value).map(drop)
    }
}

/// The key with this name, current or deprecated.
pub(super) fn find(name: &str) -> Option<&'static dyn AnyKey> {
    ALL.iter().copied().find(|key| key.name() == name || key.aliases().contains(&name))
}

macro_rules! keys {
    ($(
        #[doc = $description:literal]
        $constant:ident: $type:ty = $name:literal $(| $alias:literal)*, $default:literal, $parse:expr;
    )*) => {
        $(
            #[doc = $description]
            pub const $constant: Key<$type> = Key {
                name: $name,
                aliases: &[$($alias),*],
                default: $default,
                description: $description.trim_ascii_start(),
                parse: $parse,
            };
        )*

        pub(super) const ALL: &[&dyn AnyKey] = &[$(&$constant),*];
    };
}

// CONSTANT: type = "name" | "deprecated name", "default", parser;
keys! {
    /// The job's name, in place of the one in the code.
    PIPELINE_NAME: Option<String> = "pipeline.name", "", optional_text;
    /// The parallelism of operators for which the code sets none.
    PARALLELISM: usize = "parallelism.default", "1", parallelism;
    /// The max parallelism, and so the number of key groups, of operators that set none. Unset, there are 128 key groups.
    MAX_PARALLELISM: Option<usize> = "pipeline.max-parallelism", "",
        |text| unless_minus_one(text, parallelism);
    /// Whether operators are chained at all.
    CHAINING: bool = "pipeline.operator-chaining.enabled" | "pipeline.operator-chaining", "true",
        boolean;
    /// Whether operators that differ in max parallelism may be chained.
    CHAIN_DIFFERENT_MAX_PARALLELISM: bool =
        "pipeline.operator-chaining.chain-operators-with-different-max-parallelism", "true", boolean;
    /// Accepted, and changes nothing: records are always moved.
    OBJECT_REUSE: bool = "pipeline.object-reuse", "false", boolean;
    /// The slots available. A job that needs more is refused. Unset, there are as many as needed.
    TASK_SLOTS: Option<usize> = "taskmanager.numberOfTaskSlots", "",
        |text| optional(text, positive);

    /// The longest that a record waits for its batch to fill. 0 sends at once; -1 sets no limit.
    BUFFER_TIMEOUT: Option<Duration> =
        "execution.buffer-timeout.interval" | "execution.buffer-timeout", "100 ms",
        |text| unless_minus_one(text, duration);
    /// `false` is the same as a buffer timeout of -1.
    BUFFER_TIMEOUT_ENABLED: bool = "execution.buffer-timeout.enabled", "true", boolean;
    /// The most records in one batch, from 1 to 65536.
    BATCH_SIZE: usize = "chainring.batch-size", "2048", |text| whole(text, 1..=65_536);
    /// The most batches in flight on one channel between two subtasks.
    EXCHANGE_BATCHES: usize = "chainring.exchange.batches", "16", positive;
    /// The memory for keyed state, for records on their way, and for the buffers of sources and sinks, such as `256m`. Unset, it is half of what the machine or its cgroup allows.
    MEMORY_BUDGET: Option<usize> = "chainring.memory.budget", "",
        |text| optional(text, memory_budget);
    /// Where state that does not fit in memory goes: directories, separated by `,` or as in `PATH`. Unset, it is the system's directory for temporary files.
    TMP_DIRS: Vec<PathBuf> = "io.tmp.dirs", "", directories;
    /// Whether state with a `#[serde(skip)]` field may go to disk, which resets that field.
    SPILL_SKIPPED_FIELDS: bool = "chainring.state.spill-skipped-fields", "false", boolean;
    /// How long a cancelled job waits for its subtasks to stop. 0 waits for ever.
    CANCELLATION_TIMEOUT: Option<Duration> = "task.cancellation.timeout", "10 s", duration_or_off;
    /// Whether a run begins with its plan, on standard error.
    SHOW_PLAN: bool = "chainring.show-plan", "false", boolean;
    /// Whether a run ends with a table of its operators. Unset, it does with `Env::from_args`.
    SUMMARY: Option<bool> = "chainring.summary", "", |text| optional(text, boolean);
    /// Whether a run shows live progress. Unset, it does with `Env::from_args`.
    PROGRESS: Option<bool> = "chainring.progress", "", |text| optional(text, boolean);
    /// How the log on standard error is written: `text`, or `json` for one object a line.
    LOG_FORMAT: &str = "chainring.log.format", "text", |text| either(text, ["text", "json"]);
    /// How long a call may hang before `/healthz` calls the job dead. 0 is for ever.
    HEALTH_TIMEOUT: Option<Duration> = "chainring.health.timeout", "1 min", duration_or_off;
    /// A PEM file with the server's certificate and its chain. With the key, it turns HTTPS on.
    UI_TLS_CERTIFICATE: Option<String> = "chainring.ui.tls.certificate", "", optional_text;
    /// A PEM file with that certificate's private key.
    UI_TLS_KEY: Option<String> = "chainring.ui.tls.key", "", optional_text;
    /// Whether the web page and `chainring tap` may sample records.
    UI_TAP: bool = "chainring.ui.tap", "false", boolean;
    /// Whether hot keys are shown with their values. Unset, they are on a loopback address only.
    UI_KEY_VALUES: Option<bool> = "chainring.ui.key-values", "", |text| optional(text, boolean);
    /// Whether records cross Flink's network without their fields' names, where their type allows it.
    FLINK_COMPACT_CODEC: bool = "chainring.flink.compact-codec", "true", boolean;
    /// The build of the job that Flink runs. Unset, it is the running program.
    FLINK_BINARY: Option<String> = "chainring.flink.binary", "", optional_text;
    /// Whether a version of Flink that chainring is not tested with is used all the same.
    FLINK_UNTESTED_VERSION: bool = "chainring.flink.allow-untested-version", "false", boolean;

    /// What SQL does with an integer or a decimal that does not fit its type: `error` fails the job, and `flink` wraps integers and makes decimals null.
    SQL_OVERFLOW: &str = "chainring.sql.overflow", "error", |text| either(text, ["error", "flink"]);
    /// The time zone in which SQL shows instants and cuts their windows. `default` is the machine's.
    SQL_TIME_ZONE: String = "table.local-time-zone", "default", name;
    /// How long SQL keeps the state of a key that gets no rows. Unset, it is kept for ever.
    SQL_STATE_TTL: Option<Duration> = "table.exec.state.ttl", "", duration_or_off;
    /// How long a table's split may be silent before the watermark goes on without it.
    SQL_IDLE_TIMEOUT: Option<Duration> = "table.exec.source.idle-timeout", "", duration_or_off;
    /// Whether a table's changelog may repeat its events. They are then normalised by primary key.
    SQL_CDC_DUPLICATES: bool = "table.exec.source.cdc-events-duplicate", "false", boolean;
    /// What `NULL` for a `NOT NULL` column does: `error` fails the job, and `drop` drops the row.
    SQL_NOT_NULL: &str = "table.exec.sink.not-null-enforcer", "error",
        |text| either(text, ["error", "drop"]);

    /// The time from the start of one checkpoint to the start of the next. Unset, a job with a checkpoint directory takes one every second, or less often if they are slow.
    CHECKPOINT_INTERVAL: Option<Duration> = "execution.checkpointing.interval", "", duration_or_off;
    /// How long a checkpoint may take before it fails.
    CHECKPOINT_TIMEOUT: Duration = "execution.checkpointing.timeout", "10 min", positive_duration;
    /// The least time from the end of one checkpoint to the start of the next.
    CHECKPOINT_MIN_PAUSE: Duration = "execution.checkpointing.min-pause", "0 s", duration;
    /// How long a barrier waits for operators that are behind, before their records go into the snapshot. -1 waits for ever.
    OVERTAKE_AFTER: Option<Duration> = "chainring.checkpointing.overtake-after", "400 ms",
        |text| unless_minus_one(text, duration);
    /// How many complete checkpoints are kept.
    CHECKPOINTS_RETAINED: usize =
        "execution.checkpointing.num-retained" | "state.checkpoints.num-retained", "1", positive;
    /// Where checkpoints are written.
    CHECKPOINT_DIR: Option<String> =
        "execution.checkpointing.dir" | "state.checkpoints.dir" | "state.backend.fs.checkpointdir",
        "", optional_text;
    /// Where savepoints are written.
    SAVEPOINT_DIR: Option<String> =
        "execution.checkpointing.savepoint-dir" | "state.savepoints.dir", "", optional_text;
    /// How many checkpoints in a row may fail before the job does.
    TOLERABLE_FAILED_CHECKPOINTS: usize =
        "execution.checkpointing.tolerable-failed-checkpoints", "0", count;
    /// The savepoint to start from.
    RECOVERY_PATH: Option<String> =
        "execution.state-recovery.path" | "execution.savepoint.path", "", optional_text;
    /// Whether state that matches no operator is dropped. Otherwise it is refused.
    IGNORE_UNCLAIMED_STATE: bool = "execution.state-recovery.ignore-unclaimed-state"
        | "execution.savepoint.ignore-unclaimed-state", "false", boolean;
    /// Fields of state, separated by commas, whose stored values may be dropped by a type that no longer has them.
    DROP_FIELDS: Vec<String> = "chainring.state.drop-fields", "", list;
    /// Whether the job starts from its checkpoint or savepoint with no watermarks, and all other state.
    RESET_WATERMARKS: bool = "chainring.state-recovery.reset-watermarks", "false", boolean;

    /// `none`, `fixed-delay`, `failure-rate` or `exponential-delay`. Unset, it is the last with checkpoints and the first without.
    RESTART_STRATEGY: Option<RestartStrategy> = "restart-strategy.type" | "restart-strategy", "",
        |text| optional(text, restart_strategy);
    /// How many times the job restarts before it fails.
    FIXED_DELAY_ATTEMPTS: usize = "restart-strategy.fixed-delay.attempts", "1", count;
    /// The wait before each restart.
    FIXED_DELAY: Duration = "restart-strategy.fixed-delay.delay", "1 s", duration;
    /// How many failures within the interval the job restarts after. One more fails it.
    MAX_FAILURES_PER_INTERVAL: usize =
        "restart-strategy.failure-rate.max-failures-per-interval", "1", positive;
    /// The time over which failures are counted.
    FAILURE_RATE_INTERVAL: Duration =
        "restart-strategy.failure-rate.failure-rate-interval", "1 min", positive_duration;
    /// The wait before each restart.
    FAILURE_RATE_DELAY: Duration = "restart-strategy.failure-rate.delay", "1 s", duration;
    /// The wait before the first restart.
    INITIAL_BACKOFF: Duration =
        "restart-strategy.exponential-delay.initial-backoff", "1 s", duration;
    /// The longest wait before a restart.
    MAX_BACKOFF: Duration = "restart-strategy.exponential-delay.max-backoff", "1 min", duration;
    /// What each further failure multiplies the wait by.
    BACKOFF_MULTIPLIER: f64 = "restart-strategy.exponential-delay.backoff-multiplier", "1.5",
        |text| factor(text, 1.0..=1000.0);
    /// The largest share of a wait that is added or taken away at random.
    JITTER_FACTOR: f64 = "restart-strategy.exponential-delay.jitter-factor", "0.1",
        |text| factor(text, 0.0..=1.0);
    /// How long the job must run for the wait and the count of attempts to start afresh.
    RESET_BACKOFF_THRESHOLD: Duration =
        "restart-strategy.exponential-delay.reset-backoff-threshold", "1 h", duration;
    /// How many times in a row the job restarts before it fails.
    ATTEMPTS_BEFORE_RESET_BACKOFF: usize =
        "restart-strategy.exponential-delay.attempts-before-reset-backoff", "2147483647", count;
}
