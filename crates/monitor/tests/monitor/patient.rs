//! The picture of a healthy job, and ways to make it sick.
//!
//! `payments -> parse -> enrich`, HASH, `revenue -> sink`, at parallelism 2 on 8 cores. Each subtask handles
//! 1000 records a second and is all but idle.

use std::sync::Arc;
use std::time::Duration;

use chainring_monitor::facts::*;
use chainring_monitor::picture::{Moment, Operator, OperatorMoment, OwnTime, Task};
use chainring_monitor::sample::*;
use chainring_monitor::{Finding, FindingKind, Picture, Recorder, doctor};
use chainring_plan::{
    Category, Edge, Origin, Partitioning, Role, Settings, Site, Stated, StreamGraph,
};

use crate::fake::{MS, START_MS};

pub const NOW_MS: i64 = START_MS + 60_000;
const NAMES: [&str; 5] = ["payments", "parse", "enrich", "revenue", "sink"];

pub struct Patient(pub Picture);

fn graph() -> StreamGraph {
    let operator = |name: &str| {
        let category = match name {
            "payments" => Category::Source,
            "sink" => Category::Sink,
            _ => Category::Transform,
        };
        chainring_plan::Operator {
            name: Some(name.into()),
            ..chainring_plan::Operator::new("map", category, Site::caller())
        }
    };
    let edge = |to: usize| Edge {
        is_changelog: false,
        from: to - 1,
        side_output: None,
        to,
        input: 0,
        partitioning: (NAMES[to] == "revenue").then(|| Stated::here(Partitioning::Hash)),
    };
    StreamGraph {
        operators: NAMES.map(operator).into(),
        edges: (1..NAMES.len()).map(edge).collect(),
        ..StreamGraph::default()
    }
}

impl Patient {
    pub fn healthy() -> Self {
        Self::planned(&[])
    }

    /// With settings such as `enrich.parallelism=3`, or the job's own.
    pub fn planned(pairs: &[&str]) -> Self {
        let mut settings = Settings::default();
        for pair in ["parallelism.default=2"].iter().chain(pairs) {
            let (key, value) = pair.split_once('=').unwrap();
            let is_operator = NAMES.iter().any(|name| key.starts_with(name));
            let key = if is_operator { format!("chainring.operator.{key}") } else { key.into() };
            settings.set(&key, value, Origin::Replan).unwrap();
        }
        let plan = chainring_plan::plan(&graph(), &settings).unwrap().explain();
        let thread = SubtaskSample {
            busy_nanos: 600 * MS,
            idle_nanos: 59_400 * MS,
            ..SubtaskSample::default()
        };
        let operator = |planned: &chainring_plan::explain::ExplainedOperator| {
            let subtask = OperatorSubtaskSample {
                records_in: 60_000,
                records_out: 60_000,
                own_nanos: 60 * MS,
                input_watermark: Some(NOW_MS - 1000).filter(|_| planned.role != Role::Source),
                output_watermark: Some(NOW_MS - 1000),
                ..OperatorSubtaskSample::default()
            };
            let event_time = ["payments", "revenue"].contains(&planned.name.as_str());
            OperatorSample {
                traits: OperatorTraits { event_time, ..OperatorTraits::default() },
                subtasks: vec![subtask; planned.parallelism],
            }
        };
        let settings =
            CheckpointSettings { interval_ms: 10_000, timeout_ms: 600_000, min_pause_ms: 0 };
        Self(Recorder::default().record(Sample {
            job: JobInfo { state: JobState::Running, ..JobInfo::default() },
            time_ms: NOW_MS,
            elapsed: Duration::from_secs(60),
            cores: 8,
            tasks: plan.tasks.iter().map(|task| vec![thread.clone(); task.parallelism]).collect(),
            operators: plan.operators.iter().map(operator).collect(),
            checkpoints: Checkpoints { settings: Some(settings), ..Checkpoints::default() },
            plan: Some(Arc::new(plan)),
            ..Sample::default()
        }))
    }

    pub fn index(&self, name: &str) -> usize {
        self.0.operators.iter().position(|it| it.name == name).unwrap()
    }

    pub fn operator(&mut self, name: &str) -> &mut Operator {
        let index = self.index(name);
        &mut self.0.operators[index]
    }

    /// The task of the operator with this name.
    pub fn task(&mut self, name: &str) -> &mut Task {
        let index = self.operator(name).task;
        &mut self.0.tasks[index]
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Deals an operator's records to its subtasks.
    pub fn rates(mut self, name: &str, rates: &[f64]) -> Self {
        for (figures, &rate) in self.operator(name).subtasks.iter_mut().zip(rates) {
            (figures.records_in_per_s, figures.records_out_per_s) = (rate, rate);
        }
        self
    }

    /// Has an operator compute, wait and queue for these parts of its most loaded subtask's time.
    pub fn spends(mut self, name: &str, [computing, waiting, run_queue]: [f64; 3]) -> Self {
        let operator = self.operator(name);
        let top = operator.subtasks.iter().map(|it| it.records_in_per_s).fold(0.0, f64::max);
        for figures in &mut operator.subtasks {
            let [computing, waiting, run_queue] =
                [computing, waiting, run_queue].map(|part| part * figures.records_in_per_s / top);
            let busy = computing + waiting + run_queue;
            let nanos_per_record = Some(busy * 1e9 / figures.records_in_per_s);
            figures.time = Some(OwnTime {
                busy,
                computing,
                waiting,
                run_queue,
                nanos_per_record,
                share: 0.0,
                total_ms: 0,
            });
        }
        operator.total.time = operator.subtasks[0].time;

        let (task, operators) = (self.task(name).clone(), &mut self.0.operators);
        let mut busy = vec![0.0; task.parallelism];
        for (subtask, busy) in busy.iter_mut().enumerate() {
            *busy = task
                .operators
                .iter()
                .map(|&it| operators[it].subtasks[subtask].time.unwrap().busy)
                .sum();
            for &index in &task.operators {
                let time = operators[index].subtasks[subtask].time.as_mut().unwrap();
                time.share = time.busy / *busy;
            }
        }
        let task = self.task(name);
        task.subtasks.iter_mut().zip(&busy).for_each(|(figures, &busy)| figures.busy = Some(busy));
        task.total.busy = Some(busy.iter().sum::<f64>() / busy.len() as f64);
        self
    }

    /// Blocks the task of an operator on its output.
    pub fn blocked(mut self, name: &str, part: f64) -> Self {
        let task = self.task(name);
        task.subtasks.iter_mut().chain([&mut task.total]).for_each(|it| it.backpressured = part);
        self
    }

    /// Gives the job a minute of history, from each second and operator.
    pub fn history(mut self, moment: impl Fn(i64, &str) -> OperatorMoment) -> Self {
        let at = |second| Moment {
            time_ms: START_MS + second * 1000,
            operators: NAMES.map(|name| moment(second, name)).into(),
            ..Moment::default()
        };
        self.0.history = (1..=60).map(at).collect();
        self
    }

    #[track_caller]
    pub fn is_healthy(&self) {
        assert_eq!(doctor::diagnose(&self.0), []);
    }

    /// Each finding's kind and operator.
    pub fn verdict(&self) -> Vec<(FindingKind, String)> {
        let findings = doctor::diagnose(&self.0).into_iter();
        findings.map(|it| (it.kind, it.operator.unwrap_or_default())).collect()
    }

    /// Checks that there is one finding, and that it says these things.
    #[track_caller]
    pub fn has(&self, kind: FindingKind, operator: &str, words: &[&str]) {
        assert_eq!(self.verdict(), [(kind, operator.into())]);
        says(&doctor::diagnose(&self.0)[0], words);
    }
}

#[track_caller]
pub fn says(finding: &Finding, words: &[&str]) {
    let text = format!("{} {}", finding.evidence, finding.fix);
    for word in words {
        assert!(text.contains(word), "no {word:?} in: {text}");
    }
}
