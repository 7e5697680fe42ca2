//! A job that is only arithmetic, for the tuner to work on. The real planner plans it.

use std::sync::Arc;
use std::time::Duration;

use chainring_monitor::facts::{JobInfo, JobState};
use chainring_monitor::sample::*;
use chainring_monitor::tuner::{self, Measurement, Reading, TunableJob};
use chainring_monitor::{Picture, Recorder};
use chainring_plan::{
    Category, Edge, Explanation, Operator, Partitioning, Settings, Stated, StreamGraph,
};
use chainring_plan::{Site, explain::ExplainedOperator};

/// Called before each measurement with its number, from 0. An error interrupts it.
type Script = Box<dyn FnMut(&mut Simulation, usize) -> Result<(), String>>;

/// A line of operators. Costs are in nanoseconds for each record of the source.
pub struct Simulation {
    pub graph: StreamGraph,
    pub settings: Settings,
    computing: Vec<f64>,
    pub waiting: Vec<f64>,
    /// For each end of an exchange.
    pub exchange: f64,
    pub cores: usize,
    pub splits: usize,
    /// The most records that the source has in a second.
    pub supply: f64,
    /// Readings are this part too high and too low in turn.
    pub noise: f64,
    pub restarts: u64,
    /// Plans with more threads fail to start.
    pub most_threads: usize,
    pub replans: usize,
    measurements: usize,
    script: Option<Script>,
}

impl Simulation {
    /// The first is the source and the last the sink.
    pub fn new(operators: &[(&str, f64)]) -> Self {
        let declare = |(index, (name, _)): (usize, &(&str, f64))| {
            let category = match index {
                0 => Category::Source,
                _ if index == operators.len() - 1 => Category::Sink,
                _ => Category::Transform,
            };
            Operator {
                name: Some((*name).into()),
                ..Operator::new("map", category, Site::caller())
            }
        };
        let edge = |to| Edge {
            is_changelog: false,
            from: to - 1,
            side_output: None,
            to,
            input: 0,
            partitioning: None,
        };
        Self {
            graph: StreamGraph {
                operators: operators.iter().enumerate().map(declare).collect(),
                edges: (1..operators.len()).map(edge).collect(),
                ..StreamGraph::default()
            },
            settings: Settings::default(),
            computing: operators.iter().map(|it| it.1).collect(),
            waiting: vec![0.0; operators.len()],
            exchange: 5.0,
            cores: 4,
            splits: 1,
            supply: f64::INFINITY,
            noise: 0.01,
            restarts: 0,
            most_threads: usize::MAX,
            replans: 0,
            measurements: 0,
            script: None,
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn set(mut self, definition: &str) -> Self {
        self.settings.define(definition, chainring_plan::Origin::Flag("-D")).unwrap();
        self
    }

    /// Partitions the input of the operator at this place.
    pub fn partition(mut self, operator: usize, partitioning: Partitioning) -> Self {
        self.graph.edges[operator - 1].partitioning = Some(Stated::here(partitioning));
        if partitioning == Partitioning::Hash {
            self.graph.operators[operator].state = Some("fold");
        }
        self
    }

    pub fn script(
        mut self,
        script: impl FnMut(&mut Self, usize) -> Result<(), String> + 'static,
    ) -> Self {
        self.script = Some(Box::new(script));
        self
    }

    pub fn plan(&self) -> Explanation {
        chainring_plan::plan(&self.graph, &self.settings).unwrap().explain()
    }

    pub fn throughput(&self) -> f64 {
        let plan = self.plan();
        let (fed_subtasks, mut machine) = (self.fed_subtasks(&plan), 0.0);
        let tasks = (0..plan.tasks.len()).map(|task| {
            let (computing, waiting) = self.task_cost(&plan, task);
            machine += computing;
            fed_subtasks[task] as f64 * 1e9 / (computing + waiting)
        });
        tasks.fold(self.supply, f64::min).min(self.cores as f64 * 1e9 / machine)
    }

    /// How many subtasks of each task get records.
    fn fed_subtasks(&self, plan: &Explanation) -> Vec<usize> {
        let mut fed_subtasks = vec![plan.tasks[0].parallelism.min(self.splits)];
        for edge in &plan.task_edges {
            let is_forward = edge.ship_strategy == Partitioning::Forward;
            fed_subtasks.push(if is_forward {
                fed_subtasks[edge.from]
            } else {
                plan.tasks[edge.to].parallelism
            });
        }
        fed_subtasks
    }

    fn task_cost(&self, plan: &Explanation, task: usize) -> (f64, f64) {
        let members = || (0..plan.operators.len()).filter(|&it| plan.operators[it].task == task);
        let ends = plan.task_edges.iter().filter(|it| it.from == task || it.to == task).count();
        let computing: f64 = members().map(|it| self.computing[it]).sum();
        (computing + ends as f64 * self.exchange, members().map(|it| self.waiting[it]).sum())
    }

    /// Of one second.
    pub fn picture(&self) -> Picture {
        let (plan, rate) = (self.plan(), self.throughput());
        let fed_subtasks = self.fed_subtasks(&plan);
        // The records of each subtask of a task.
        let loads = |task: usize| -> Vec<f64> {
            let load = |subtask| {
                if subtask < fed_subtasks[task] { rate / fed_subtasks[task] as f64 } else { 0.0 }
            };
            (0..plan.tasks[task].parallelism).map(load).collect()
        };
        let task = |task: usize| {
            let (computing, waiting) = self.task_cost(&plan, task);
            let subtask = |records: f64| {
                let busy_nanos = (records * (computing + waiting)) as u64;
                let rest = 1_000_000_000u64.saturating_sub(busy_nanos);
                let idle_nanos = if records == 0.0 || rate == self.supply { rest } else { 0 };
                SubtaskSample {
                    busy_nanos,
                    idle_nanos,
                    backpressured_nanos: rest - idle_nanos,
                    cpu_nanos: (records * computing) as u64,
                    ..SubtaskSample::default()
                }
            };
            loads(task).into_iter().map(subtask).collect::<Vec<_>>()
        };
        let operator = |(index, planned): (usize, &ExplainedOperator)| {
            let subtask = |(subtask, records): (usize, f64)| {
                let cpu_nanos = (records * self.computing[index]) as u64;
                let wall_nanos = cpu_nanos + (records * self.waiting[index]) as u64;
                OperatorSubtaskSample {
                    records_in: records as u64,
                    own_nanos: wall_nanos,
                    sampled: SampledTime { wall_nanos, cpu_nanos, run_queue_nanos: 0 },
                    split_count: (subtask..self.splits).step_by(planned.parallelism).count() as u64,
                    ..OperatorSubtaskSample::default()
                }
            };
            let subtasks = loads(planned.task).into_iter().enumerate().map(subtask).collect();
            OperatorSample { traits: (&self.graph.operators[index]).into(), subtasks }
        };
        let edge = |from: usize| {
            let cost = if plan.edges[from].chained { 0.0 } else { self.exchange };
            let producer = |records: f64| ProducerSample {
                records: records as u64,
                partition_nanos: (records * cost) as u64,
                ..ProducerSample::default()
            };
            loads(plan.operators[from].task).into_iter().map(producer).collect()
        };
        let tasks: Vec<_> = (0..plan.tasks.len()).map(task).collect();
        let cpu: u64 = tasks.iter().flatten().map(|it| it.cpu_nanos).sum();
        let mut picture = Recorder::default().record(Sample {
            job: JobInfo {
                state: JobState::Running,
                restarts: self.restarts,
                ..JobInfo::default()
            },
            settings: self.settings.effective(),
            elapsed: Duration::from_secs(1),
            cores: self.cores,
            tasks,
            operators: plan.operators.iter().enumerate().map(operator).collect(),
            edges: (0..plan.edges.len()).map(edge).collect(),
            plan: Some(Arc::new(plan.clone())),
            ..Sample::default()
        });
        picture.machine.as_mut().unwrap().used_cores = cpu as f64 / 1e9;
        picture
    }
}

impl TunableJob for Simulation {
    fn replan(&mut self, changes: &tuner::Settings, dry_run: bool) -> Result<Explanation, String> {
        let mut settings = self.settings.clone();
        changes.iter().for_each(|(key, value)| settings.replan(key, value).unwrap());
        let plan = chainring_plan::plan(&self.graph, &settings).map_err(|it| it.to_string())?;
        if !dry_run {
            if plan.subtasks().count() > self.most_threads {
                return Err("too many threads".into());
            }
            self.settings = settings;
            self.replans += 1;
        }
        Ok(plan.explain())
    }

    fn measure(&mut self) -> Result<Measurement, String> {
        if let Some(mut script) = self.script.take() {
            script(self, self.measurements)?;
            self.script = Some(script);
        }
        self.measurements += 1;
        let picture = self.picture();
        let Reading { records_per_s, cores } = Reading::of(&picture);
        let reading = |sign: f64| {
            let factor = 1.0 + sign * self.noise;
            Reading { records_per_s: records_per_s * factor, cores: cores * factor }
        };
        Ok(Measurement { picture, readings: [1.0, -1.0, 1.0, -1.0].map(reading).into() })
    }
}
