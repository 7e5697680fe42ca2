//! A job whose counters are a function of its age: `payments -> parse`, HASH, `score`, REBALANCE, `sink`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use chainring_monitor::Job;
use chainring_monitor::facts::*;
use chainring_monitor::sample::*;
use chainring_plan::{
    Category, Edge, Explanation, Operator, Origin, Partitioning, Settings, Site, Stated,
    StreamGraph,
};
use serde_json::{Value, json};

pub const JOB_ID: &str = "0123456789abcdef0123456789abcdef";
pub const START_MS: i64 = 1_700_000_000_000;
pub const NAMES: [&str; 4] = ["payments", "parse", "score", "sink"];
pub const MS: u64 = 1_000_000;

pub fn plan(names: [&str; 4], settings: &Settings) -> Explanation {
    let operator = |(name, category): (&str, Category)| Operator {
        name: Some(name.into()),
        ..Operator::new("map", category, Site::caller())
    };
    let edge = |(from, partitioning): (usize, Option<Partitioning>)| Edge {
        is_changelog: false,
        from,
        side_output: None,
        to: from + 1,
        input: 0,
        partitioning: partitioning.map(Stated::here),
    };
    let graph = StreamGraph {
        operators: names
            .into_iter()
            .zip([Category::Source, Category::Transform, Category::Transform, Category::Sink])
            .map(operator)
            .collect(),
        edges: [None, Some(Partitioning::Hash), Some(Partitioning::Rebalance)]
            .into_iter()
            .enumerate()
            .map(edge)
            .collect(),
        parallelism: Some(Stated::here(2)),
        ..StreamGraph::default()
    };
    chainring_plan::plan(&graph, settings).unwrap().explain()
}

pub fn sample_at(seconds: u64) -> Sample {
    named_sample_at(NAMES, seconds)
}

/// Each subtask handles 100 records a second. `parse` takes 300 ms of each, and waits for two thirds of that.
pub fn named_sample_at(names: [&str; 4], seconds: u64) -> Sample {
    let plan = plan(names, &Settings::default());
    let time_ms = START_MS + seconds as i64 * 1000;
    let subtask = SubtaskSample {
        busy_nanos: 400 * MS * seconds,
        backpressured_nanos: 550 * MS * seconds,
        idle_nanos: 50 * MS * seconds,
        latency_nanos: Histogram { buckets: vec![(2e6, 90 * seconds), (8e6, 10 * seconds)] },
        ..SubtaskSample::default()
    };
    let operator = |(own_ms, cpu_ms): (u64, u64)| {
        let subtask = OperatorSubtaskSample {
            records_in: 100 * seconds,
            records_out: 100 * seconds,
            own_nanos: own_ms * MS * seconds,
            sampled: SampledTime {
                wall_nanos: own_ms * seconds,
                cpu_nanos: cpu_ms * seconds,
                run_queue_nanos: 0,
            },
            input_watermark: Some(time_ms - 5000),
            output_watermark: Some(time_ms - 5000),
            ..OperatorSubtaskSample::default()
        };
        OperatorSample {
            traits: OperatorTraits { event_time: true, ..OperatorTraits::default() },
            subtasks: vec![subtask; 2],
        }
    };
    let mut operators = [(100, 100), (300, 100), (400, 400), (400, 0)].map(operator);
    operators[0].subtasks[0].splits =
        vec![SplitSample { name: names[0].into(), watermark: Some(time_ms), idle: false }];
    operators[2].subtasks[0].keys = Some(7);
    operators[2].subtasks[0].state = Some(StateSample {
        memory_bytes: 3000,
        disk_bytes: 40_000,
        reads: 100 * seconds,
        disk_reads: 10 * seconds,
        pinned: false,
    });
    operators[2].subtasks[0].user_metrics = vec![
        (names[2].into(), UserMetricSample::Counter(3 * seconds)),
        ("depth".into(), UserMetricSample::Gauge(1.5)),
        (
            "amount".into(),
            UserMetricSample::Histogram(Histogram { buckets: vec![(10.0, seconds)] }),
        ),
    ];
    let mut edges =
        vec![vec![ProducerSample { records: 100 * seconds, ..ProducerSample::default() }; 2]; 3];
    for producer in &mut edges[1] {
        producer.keys_sampled = 10;
        producer.hot_keys = vec![KeySample { key: "\"merchant-17\"".into(), count: 8, subtask: 0 }];
    }
    Sample {
        job: JobInfo {
            id: JOB_ID.into(),
            name: names[0].into(),
            state: JobState::Running,
            start_time_ms: START_MS,
            ..JobInfo::default()
        },
        settings: Settings::default().effective(),
        time_ms,
        elapsed: Duration::from_secs(seconds),
        cores: 4,
        process_cpu_nanos: 1500 * MS * seconds,
        memory_budget: 64 << 20,
        used_memory: 1 << 20,
        tasks: vec![vec![subtask; 2]; 3],
        operators: operators.into(),
        edges,
        checkpoints: checkpoints(&plan),
        plan: Some(Arc::new(plan)),
        ..Sample::default()
    }
}

fn checkpoints(plan: &Explanation) -> Checkpoints {
    let part = OperatorCheckpoint {
        id: Some(plan.operators[2].id.clone()),
        bytes: 500,
        written_bytes: 50,
        ..OperatorCheckpoint::default()
    };
    let subtask = |subtask| SubtaskCheckpoint {
        task: plan.tasks[1].name.clone(),
        subtask,
        operators: vec![part.clone()],
        ..SubtaskCheckpoint::default()
    };
    Checkpoints {
        settings: Some(CheckpointSettings {
            interval_ms: 10_000,
            timeout_ms: 600_000,
            min_pause_ms: 0,
        }),
        counts: CheckpointCounts { completed: 4, ..CheckpointCounts::default() },
        recent: vec![Checkpoint {
            id: 4,
            status: CheckpointStatus::Completed,
            trigger_time_ms: START_MS,
            duration_ms: 20,
            bytes: 1000,
            written_bytes: 100,
            path: Some("/state/chk-4".into()),
            subtasks: vec![subtask(0), subtask(1)],
            ..Checkpoint::default()
        }],
        restored: Some(Restored::default()),
        ..Checkpoints::default()
    }
}

/// Notes the calls it gets. While it is held, those that may block do.
pub struct FakeJob {
    sample: Mutex<Sample>,
    calls: Mutex<Vec<String>>,
    held: Mutex<bool>,
    released: Condvar,
}

impl FakeJob {
    pub fn new(sample: Sample) -> Arc<Self> {
        Arc::new(Self {
            sample: sample.into(),
            calls: Mutex::default(),
            held: Mutex::default(),
            released: Condvar::new(),
        })
    }

    pub fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }

    pub fn hold(&self, held: bool) {
        *self.held.lock().unwrap() = held;
        self.released.notify_all();
    }

    fn answer(&self, call: String) {
        self.calls.lock().unwrap().push(call);
        drop(self.released.wait_while(self.held.lock().unwrap(), |held| *held));
    }
}

impl Job for FakeJob {
    fn sample(&self) -> Sample {
        self.sample.lock().unwrap().clone()
    }

    fn savepoint(&self, dir: &Path) -> Result<PathBuf, String> {
        self.answer("savepoint".into());
        if dir.ends_with("full") {
            Err("the disk is full".into())
        } else {
            Ok(dir.join("savepoint-1"))
        }
    }

    fn stop(&self, dir: Option<&Path>, drain: bool) -> Result<Option<PathBuf>, String> {
        self.answer(format!("stop drain={drain}"));
        self.sample.lock().unwrap().job.state = JobState::Finished;
        Ok(dir.map(|dir| dir.join("savepoint-1")))
    }

    fn checkpoint(&self) -> Result<u64, String> {
        self.answer("checkpoint".into());
        Ok(5)
    }

    fn cancel(&self) {
        self.calls.lock().unwrap().push("cancel".into());
        self.sample.lock().unwrap().job.state = JobState::Canceled;
    }

    fn tap(&self, edge: usize, max_records: usize, _: Duration) -> Result<Vec<Value>, String> {
        self.answer("tap".into());
        Ok(vec![json!({ "edge": edge }); max_records])
    }

    fn replan(&self, pairs: Vec<(String, String)>, dry_run: bool) -> Result<Explanation, String> {
        self.answer(format!("replan dry_run={dry_run}"));
        let mut settings = Settings::default();
        for (key, value) in pairs {
            settings.set(&key, &value, Origin::Replan).map_err(|error| error.to_string())?;
        }
        Ok(plan(NAMES, &settings))
    }
}
