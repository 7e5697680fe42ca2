//! The parts of Flink's answers that a picture needs. Fields that older versions lack have defaults.

use std::collections::HashMap;

use serde::Deserialize;

use super::metrics::Metrics;
use crate::facts::{CheckpointCounts, CheckpointStatus, JobState};

/// All that was asked about one job.
pub(super) struct Answers {
    pub job: Job,
    /// In the order of the job's vertices.
    pub metrics: Vec<Metrics>,
    pub checkpoint_config: Option<CheckpointConfig>,
    pub checkpoints: Checkpoints,
    /// By the checkpoint's id and the vertex's.
    pub checkpoint_parts: HashMap<(u64, String), VertexCheckpoint>,
    pub exceptions: Exceptions,
}

/// `/jobs/overview`.
#[derive(Deserialize)]
pub(super) struct Overview {
    pub jobs: Vec<Listed>,
}

#[derive(Deserialize)]
pub(super) struct Listed {
    pub jid: String,
    pub name: String,
    pub state: JobState,
}

/// `/jobs/ID`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Job {
    pub jid: String,
    pub name: String,
    pub state: JobState,
    pub start_time: i64,
    pub now: i64,
    /// Upstream first.
    pub vertices: Vec<Vertex>,
    pub plan: Option<Plan>,
}

impl Job {
    pub fn is_batch(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.kind == "BATCH")
    }

    pub fn node(&self, vertex: &Vertex) -> Option<&Node> {
        self.plan.as_ref()?.nodes.iter().find(|node| node.id == vertex.id)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Vertex {
    pub id: String,
    pub name: String,
    /// -1 until a batch job has decided.
    pub parallelism: i32,
    #[serde(default)]
    pub max_parallelism: i32,
    #[serde(default)]
    pub slot_sharing_group_id: Option<String>,
    pub duration: i64,
    /// How many subtasks are in each state.
    pub tasks: HashMap<String, usize>,
}

impl Vertex {
    pub fn width(&self) -> usize {
        usize::try_from(self.parallelism).unwrap_or(0).min(chainring_plan::PARALLELISM_LIMIT)
    }

    pub fn subtasks_in(&self, state: &str) -> usize {
        self.tasks.get(state).copied().unwrap_or(0)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Plan {
    #[serde(rename = "type")]
    pub kind: String,
    pub nodes: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub id: String,
    pub description: String,
    pub inputs: Vec<Input>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Input {
    pub id: String,
    pub ship_strategy: String,
    pub exchange: String,
}

/// An entry of `/metrics`, which has a value only if it was asked for by name.
#[derive(Deserialize)]
pub(super) struct Metric {
    pub id: String,
    #[serde(default)]
    pub value: String,
}

/// `/checkpoints/config`.
#[derive(Deserialize)]
pub(super) struct CheckpointConfig {
    pub interval: u64,
    pub timeout: u64,
    pub min_pause: u64,
}

/// `/checkpoints`.
#[derive(Default, Deserialize)]
pub(super) struct Checkpoints {
    pub counts: CheckpointCounts,
    /// Newest first.
    pub history: Vec<Checkpoint>,
}

/// An entry of the history, or `/checkpoints/details/N`.
#[derive(Deserialize)]
pub(super) struct Checkpoint {
    pub id: u64,
    pub status: CheckpointStatus,
    pub is_savepoint: bool,
    pub trigger_timestamp: i64,
    pub end_to_end_duration: i64,
    pub state_size: u64,
    pub checkpointed_size: Option<u64>,
    pub external_path: Option<String>,
    pub failure_timestamp: Option<i64>,
    pub failure_message: Option<String>,
    /// By vertex; filled only in the details.
    #[serde(default)]
    pub tasks: HashMap<String, VertexCheckpoint>,
}

/// A vertex in a checkpoint's details, or with its subtasks `/checkpoints/details/N/subtasks/VERTEX`.
#[derive(Deserialize)]
pub(super) struct VertexCheckpoint {
    pub end_to_end_duration: i64,
    pub state_size: u64,
    pub checkpointed_size: Option<u64>,
    pub num_acknowledged_subtasks: usize,
    #[serde(default)]
    pub subtasks: Vec<SubtaskCheckpoint>,
}

/// One that has not answered has only an index. A time that is not known is -1.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SubtaskCheckpoint {
    pub index: usize,
    pub state_size: u64,
    pub checkpointed_size: Option<u64>,
    pub start_delay: i64,
    pub alignment: Alignment,
    pub checkpoint: Option<Phases>,
}

#[derive(Default, Deserialize)]
pub(super) struct Alignment {
    pub duration: i64,
}

#[derive(Deserialize)]
pub(super) struct Phases {
    pub sync: i64,
    pub r#async: i64,
}

/// `/exceptions`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Exceptions {
    pub exception_history: ExceptionHistory,
}

#[derive(Default, Deserialize)]
pub(super) struct ExceptionHistory {
    pub entries: Vec<Exception>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Exception {
    pub timestamp: i64,
    pub stacktrace: String,
    /// The vertex's name, then the subtask's number and attempt.
    pub task_name: Option<String>,
}
