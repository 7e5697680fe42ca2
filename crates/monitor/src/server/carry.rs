//! Carries counters over restarts and re-plans, each of which begins the job's own at 0.
//!
//! A subtask that a re-plan has removed keeps its counters, which stand still. So neither a sum
//! nor a rate over subtasks jumps.

use std::collections::BTreeMap;

use super::metrics::{self, Kind, Metric, SOURCE_RECORDS, Value};
use crate::Picture;

/// What the generations that have ended had counted.
#[derive(Clone, Default)]
pub(super) struct Carry {
    source_records: u64,
    /// By id, and then by subtask.
    tasks: BTreeMap<String, Vec<Counters>>,
    operators: BTreeMap<String, Vec<Counters>>,
    /// Each operator's parallelism in the last of them.
    parallelism: BTreeMap<String, usize>,
}

#[derive(Clone, Default)]
struct Counters(Vec<Counter>);

#[derive(Clone)]
struct Counter {
    name: &'static str,
    kind: Kind,
    help: &'static str,
    group: Option<(&'static str, String)>,
    value: i64,
}

impl Carry {
    /// Takes in the last picture of a generation.
    pub fn add(&mut self, last: &Picture) {
        let keep = |all: Vec<Vec<Metric>>| all.into_iter().map(Counters::of).collect();
        self.source_records += metrics::source_records(last);
        for (index, task) in last.tasks.iter().enumerate() {
            let counters = keep(self.of_task(last, index));
            self.tasks.insert(task.id.clone(), counters);
        }
        for (index, operator) in last.operators.iter().enumerate() {
            let counters = keep(self.of_operator(last, index));
            self.operators.insert(operator.id.clone(), counters);
            self.parallelism.insert(operator.id.clone(), operator.subtasks.len());
        }
    }

    pub fn of_job<'a>(&self, picture: &'a Picture) -> Vec<Metric<'a>> {
        let mut all = metrics::of_job(picture);
        for metric in all.iter_mut().filter(|it| it.name == SOURCE_RECORDS) {
            metric.value = (self.source_records + metrics::source_records(picture)).into();
        }
        all
    }

    /// The metrics of each subtask that the task has or has had.
    pub fn of_task<'a>(&'a self, picture: &'a Picture, index: usize) -> Vec<Vec<Metric<'a>>> {
        let task = &picture.tasks[index];
        let now = (0..task.subtasks.len()).map(|it| metrics::of_task(picture, task, it));
        on_top(now.collect(), self.tasks.get(&task.id), false)
    }

    /// The same for an operator.
    pub fn of_operator<'a>(&'a self, picture: &'a Picture, index: usize) -> Vec<Vec<Metric<'a>>> {
        let (id, subtasks) =
            (&picture.operators[index].id, picture.operators[index].subtasks.len());
        let now = (0..subtasks).map(|it| metrics::of_operator(picture, index, it));
        on_top(now.collect(), self.operators.get(id), self.parallelism.get(id) != Some(&subtasks))
    }
}

fn on_top<'a>(
    mut now: Vec<Vec<Metric<'a>>>,
    before: Option<&'a Vec<Counters>>,
    is_rescaled: bool,
) -> Vec<Vec<Metric<'a>>> {
    let before = before.map_or(&[][..], Vec::as_slice);
    now.resize_with(now.len().max(before.len()), Vec::new);
    for (metrics, Counters(counters)) in now.iter_mut().zip(before) {
        // A rescale deals a restored count out anew.
        let holds = |it: &&Counter| it.kind == Kind::Counter || !is_rescaled;
        for earlier in counters.iter().filter(holds) {
            earlier.add_to(metrics);
        }
    }
    now
}

impl Counters {
    fn of(metrics: Vec<Metric>) -> Self {
        let counters =
            metrics.into_iter().filter_map(|Metric { name, kind, help, group, value }| {
                let (Kind::Counter | Kind::RestoredCounter, Value::Whole(value)) = (kind, value)
                else {
                    return None;
                };
                let group = group.map(|(label, text)| (label, text.to_owned()));
                Some(Counter { name, kind, help, group, value })
            });
        Self(counters.collect())
    }
}

impl Counter {
    fn add_to<'a>(&'a self, metrics: &mut Vec<Metric<'a>>) {
        let Self { name, kind, help, value: earlier, .. } = *self;
        let group = self.group.as_ref().map(|(label, text)| (*label, text.as_str()));
        let found = metrics.iter_mut().find(|it| (it.name, it.group) == (name, group));
        match found.map(|it| &mut it.value) {
            // It comes back as of the last checkpoint, and has the earlier count in it.
            Some(Value::Whole(value)) if kind == Kind::RestoredCounter => {
                *value = earlier.max(*value)
            }
            Some(Value::Whole(value)) => *value = value.saturating_add(earlier),
            Some(Value::Real(_)) => {}
            None => metrics.push(Metric { name, kind, help, group, value: earlier.into() }),
        }
    }
}
