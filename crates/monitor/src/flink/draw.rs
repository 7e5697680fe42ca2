//! From one job's answers to its picture.

use super::answers::{self, Answers, Vertex};
use super::chain::{self, ChainedOperator};
use super::measure::{GAUGE_MS, Subtask, operator, share_time, task_figures, task_total};
use super::metrics::Metrics;
use super::{checkpoints, exchanges};
use crate::Picture;
use crate::facts::{Exception, JobInfo, OperatorTraits};
use crate::picture::{Edge, Engine, Operator, OperatorFigures, Task, TaskFigures};

pub(super) fn picture(answers: &Answers) -> Picture {
    let Answers { job, metrics, .. } = answers;
    let mut picture = without_tasks(answers);
    let mut descriptions = Vec::new();
    for (vertex, metrics) in job.vertices.iter().zip(metrics) {
        let node = job.node(vertex);
        let is_operator = |name: &str| metrics.of(0).operator(name).count("numRecordsIn").is_some();
        let links = chain::parse(&vertex.name, node.map_or("", |it| &it.description), is_operator);
        let is_source = node.is_none_or(|it| it.inputs.is_empty());
        add_task(&mut picture, vertex, metrics, &links, is_source);
        descriptions.extend(links.into_iter().map(|link| link.description));
    }
    let exchanges = exchanges::all(&picture, answers);
    picture.edges.extend(exchanges);
    mark_event_time(&mut picture, &descriptions);

    let ages = job
        .vertices
        .iter()
        .zip(metrics)
        .filter_map(|(vertex, metrics)| metrics.of(0).age_ms(vertex));
    picture.uptime_ms = ages.max().unwrap_or(0);
    picture.window_ms = GAUGE_MS;
    picture.checkpoints = checkpoints::all(answers);
    picture
}

fn without_tasks(answers: &Answers) -> Picture {
    let job = &answers.job;
    let entries = &answers.exceptions.exception_history.entries;
    let mut exceptions: Vec<_> =
        entries.iter().map(|entry| exception(entry, &job.vertices)).collect();
    exceptions.sort_by_key(|it| std::cmp::Reverse(it.time_ms));
    Picture {
        engine: Engine::Flink,
        job: JobInfo {
            id: job.jid.clone(),
            name: job.name.clone(),
            state: job.state,
            start_time_ms: job.start_time,
            restarts: exceptions.len() as u64,
            ..JobInfo::default()
        },
        batch: job.is_batch(),
        time_ms: job.now,
        exceptions,
        ..Picture::default()
    }
}

fn exception(entry: &answers::Exception, vertices: &[Vertex]) -> Exception {
    // Such as `parse (2/4) - execution #1`.
    let task = entry.task_name.as_ref().and_then(|name| Some(name.rsplit_once(" (")?.0));
    // The outer ones are mostly Flink's wrappers.
    let root = entry.stacktrace.rsplit("\nCaused by: ").next().unwrap_or_default();
    Exception {
        time_ms: entry.timestamp,
        message: root.into(),
        task: vertices.iter().find(|it| Some(it.name.as_str()) == task).map(|it| it.name.clone()),
        ..Exception::default()
    }
}

fn outline(vertex: &Vertex) -> Task {
    Task {
        id: vertex.id.clone(),
        name: vertex.name.clone(),
        parallelism: vertex.width(),
        max_parallelism: match usize::try_from(vertex.max_parallelism) {
            Ok(max @ 1..) => max,
            _ => chainring_plan::PARALLELISM_LIMIT,
        },
        slot_sharing_group: vertex.slot_sharing_group_id.clone().unwrap_or_default(),
        ..Task::default()
    }
}

fn add_task(
    picture: &mut Picture,
    vertex: &Vertex,
    metrics: &Metrics,
    links: &[ChainedOperator],
    is_source: bool,
) {
    let (index, first) = (picture.tasks.len(), picture.operators.len());
    let subtasks: Vec<_> = (0..vertex.width())
        .map(|subtask| metrics.of(subtask))
        .map(|scope| Subtask { age_ms: scope.age_ms(vertex).unwrap_or(0), scope })
        .collect();
    for (place, link) in links.iter().enumerate() {
        let id = format!("{}.{place}", vertex.id);
        let traits = traits(link, is_source && place == 0);
        picture.operators.push(Operator {
            id,
            task: index,
            ..operator(link, traits, &subtasks, picture.time_ms)
        });
        picture.edges.extend(link.parent.map(|parent| Edge {
            from: first + parent,
            to: first + place,
            from_task: index,
            to_task: index,
            chained: true,
            partitioning: "FORWARD".into(),
            ..Edge::default()
        }));
    }

    share_time(&mut picture.operators[first..]);

    let (head, ended) = (&picture.operators[first], vertex.subtasks_in("FINISHED"));
    let figures = |(subtask, own): (&Subtask, &OperatorFigures)| TaskFigures {
        silent_ms: match subtask.scope.operator(&head.name).count("sourceIdleTime") {
            _ if own.records_in == 0 => Some(subtask.age_ms),
            measured => measured,
        },
        // Flink keeps the last metrics of a subtask that has ended, and does not say which those are.
        finished: ended > 0
            && (ended == vertex.width()
                || subtask.age_ms == 0
                || own.output_watermark == Some(i64::MAX)),
        ..task_figures(subtask)
    };
    let subtasks: Vec<_> = subtasks.iter().zip(&head.subtasks).map(figures).collect();
    picture.tasks.push(Task {
        operators: (first..picture.operators.len()).collect(),
        total: task_total(&subtasks),
        subtasks,
        ..outline(vertex)
    });
}

/// The traits that can be guessed from Flink's own names for operators.
fn traits(link: &ChainedOperator, source: bool) -> OperatorTraits {
    let name = &link.name;
    OperatorTraits {
        source,
        sink: name.starts_with("Sink: ")
            || name.ends_with(": Writer")
            || name.ends_with(": Committer"),
        asynchronous: name == "async wait operator",
        ..OperatorTraits::default()
    }
}

/// Marks the operators that make watermarks, and the keyed ones that do or may wait for them.
fn mark_event_time(picture: &mut Picture, descriptions: &[String]) {
    for (index, (operator, description)) in
        picture.operators.iter_mut().zip(descriptions).enumerate()
    {
        let is_keyed =
            picture.edges.iter().any(|edge| edge.to == index && edge.partitioning == "HASH");
        let says_so =
            ["EventTime", "rowtime", "Interval Join"].iter().any(|it| description.contains(it));
        operator.traits.event_time = operator.makes_watermarks() || is_keyed && says_so;
        // Flink describes its own operators. A user's function has only its name, and shows nothing of its timers.
        operator.traits.timers =
            is_keyed && *description == operator.name && !description.contains("ProcessingTime");
    }
}
