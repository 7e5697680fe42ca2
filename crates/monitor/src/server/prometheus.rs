//! The metrics in Prometheus's text format, under the series names of Flink's reporter, so that dashboards carry over.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::metrics::{self, Kind, Metric};
use super::monitor::MonitorState;
use crate::Picture;

pub(super) async fn scrape(State(monitor): MonitorState) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], render(&monitor.picture()))
}

fn render(picture: &Picture) -> String {
    let mut families = Families::default();
    let of_job = labels(&[("job_id", &picture.job.id), ("job_name", &picture.job.name)]);
    families.add("flink_jobmanager_job", &of_job, metrics::of_job(picture));
    for task in &picture.tasks {
        for subtask in 0..task.subtasks.len() {
            let own = [
                ("task_id", &*task.id),
                ("task_name", &task.name),
                ("subtask_index", &subtask.to_string()),
            ];
            let of_task = format!("{of_job},{}", labels(&own));
            families.add(
                "flink_taskmanager_job_task",
                &of_task,
                metrics::of_task(picture, task, subtask),
            );
            for (&index, operator) in task.operators.iter().zip(picture.operators_of(task)) {
                let own =
                    labels(&[("operator_id", &operator.id), ("operator_name", &operator.name)]);
                let metrics = metrics::of_operator(picture, index, subtask);
                families.add(
                    "flink_taskmanager_job_task_operator",
                    &format!("{of_task},{own}"),
                    metrics,
                );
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
                Kind::Counter => "counter",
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
