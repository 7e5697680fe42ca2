//! The metrics in Prometheus's text format, under the series names of Flink's reporter, so that dashboards carry over.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::carry::Carry;
use super::metrics::{Kind, Metric};
use super::monitor::MonitorState;
use crate::Picture;

pub(super) async fn scrape(State(monitor): MonitorState) -> impl IntoResponse {
    let (picture, carry) = monitor.picture_with_carry();
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], render(&picture, &carry))
}

fn render(picture: &Picture, carry: &Carry) -> String {
    let mut families = Families::default();
    let of_job = labels(&[("job_id", &picture.job.id), ("job_name", &picture.job.name)]);
    families.add("flink_jobmanager_job", &of_job, carry.of_job(picture));
    for (index, task) in picture.tasks.iter().enumerate() {
        let of_task = labels(&[("task_id", &task.id), ("task_name", &task.name)]);
        let of_subtask = |index: usize| format!("{of_job},{of_task},subtask_index=\"{index}\"");
        for (subtask, metrics) in carry.of_task(picture, index).into_iter().enumerate() {
            families.add("flink_taskmanager_job_task", &of_subtask(subtask), metrics);
        }
        for (&index, operator) in task.operators.iter().zip(picture.operators_of(task)) {
            let own = labels(&[("operator_id", &operator.id), ("operator_name", &operator.name)]);
            for (subtask, metrics) in carry.of_operator(picture, index).into_iter().enumerate() {
                let all = format!("{},{own}", of_subtask(subtask));
                families.add("flink_taskmanager_job_task_operator", &all, metrics);
            }
        }
    }
    families.0.into_values().collect()
}

/// The text of each series name, since the format wants a name's lines together.
#[derive(Default)]
struct Families(BTreeMap<String, String>);

impl Families {
    fn add(&mut self, scope: &str, scope_labels: &str, metrics: Vec<Metric>) {
        for Metric { name, kind, help, group, value } in metrics {
            let (name, group_label) = match group {
                Some(group) => (
                    format!("{scope}_{}_{}", group.0, name.replace('.', "_")),
                    format!(",{}", labels(&[group])),
                ),
                None => (format!("{scope}_{name}"), String::new()),
            };
            let kind = match kind {
                Kind::Counter | Kind::RestoredCounter => "counter",
                Kind::Gauge => "gauge",
            };
            let line = format!("{name}{{{scope_labels}{group_label}}} {value}\n");
            let header = |name: &String| format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
            self.0.entry(name).or_insert_with_key(header).push_str(&line);
        }
    }
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escape =
        |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    pairs
        .iter()
        .map(|(name, value)| format!("{name}=\"{}\"", escape(value)))
        .collect::<Vec<_>>()
        .join(",")
}
