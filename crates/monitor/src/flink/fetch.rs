//! What to ask a cluster, and how long to wait for it.

use std::collections::HashMap;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::answers::{Answers, Checkpoint, Checkpoints, Job, Listed, Metric, Overview, Vertex};
use super::metrics::{self, Metrics};
use super::{Cluster, Rest, draw};
use crate::doctor::{self, WARM_UP_MS};
use crate::facts::JobState;
use crate::{FindingKind, Picture};

/// The time that Flink needs to gather metrics once asked.
const GATHERING: Duration = Duration::from_millis(1200);
/// It gathers at most every 10 s, so these attempts see at least one fresh round.
const ATTEMPTS: usize = 12;
/// The newest checkpoints, whose parts are read.
const DETAILED_CHECKPOINTS: usize = 3;

/// Reads the jobs at an address. `None` means that it is not a Flink cluster.
pub fn read(rest: &dyn Rest) -> Result<Option<Cluster>, String> {
    let overview = rest.get("/jobs/overview")?.filter(|answer| answer["jobs"].is_array());
    let Some(overview) = overview else { return Ok(None) };
    let mut pending = parse::<Overview>("/jobs/overview", overview)?.jobs;
    // The id goes into paths.
    pending.retain(|job| !job.state.has_ended() && is_id(&job.jid));
    // Flink gathers metrics only when asked, and until then answers with none or with stale ones.
    if let Some(job) = pending.first() {
        rest.get(&format!("/jobs/{}", job.jid))?;
    }

    let mut cluster = Cluster::default();
    let mut unread =
        |job: &Listed, why: &str| cluster.unread.push(format!("{} ({}) {why}", job.name, job.jid));
    for _ in 0..ATTEMPTS {
        if pending.is_empty() {
            break;
        }
        rest.pause(GATHERING);
        pending.retain(|job| {
            match answers(rest, &job.jid) {
                Ok(answers) if answers.job.state.has_ended() => unread(job, "has just ended"),
                Ok(answers) => match diagnosed(&answers) {
                    Some(picture) => cluster.jobs.push(picture),
                    None => return true,
                },
                Err(error) => unread(job, &format!("could not be read: {error}")),
            }
            false
        });
    }
    for job in &pending {
        unread(job, "has tasks that are not running, or that report no metrics");
    }
    Ok(Some(cluster))
}

/// The job's picture, unless it shows too little yet for a verdict.
fn diagnosed(answers: &Answers) -> Option<Picture> {
    let Answers { job, metrics, .. } = answers;
    let is_measured = |(vertex, metrics): (&Vertex, &Metrics)| {
        let running = vertex.subtasks_in("RUNNING");
        let ages = (0..vertex.width()).filter_map(|subtask| metrics.of(subtask).age_ms(vertex));
        running + vertex.subtasks_in("FINISHED") == vertex.width()
            && ages.filter(|&age| age >= WARM_UP_MS).count() >= running
    };
    let mut picture = draw::picture(answers);
    picture.findings = doctor::diagnose(&picture);
    // The stages of a batch job never all run at once.
    let is_whole = if picture.batch {
        picture.uptime_ms >= WARM_UP_MS
    } else {
        job.vertices.iter().zip(metrics).all(is_measured)
    };
    if !is_whole || job.state != JobState::Running {
        // A job that keeps failing may never run for long enough, and needs no metrics to show it.
        picture.findings.retain(|finding| finding.kind == FindingKind::RestartLoop);
        return Some(picture).filter(|it| !it.findings.is_empty());
    }
    Some(picture)
}

fn answers(rest: &dyn Rest, id: &str) -> Result<Answers, String> {
    let path = format!("/jobs/{id}");
    let job: Job = get(rest, &path)?.ok_or("Flink no longer knows it")?;
    if !job.vertices.iter().all(|vertex| is_id(&vertex.id)) {
        return Err(format!("{path} names a vertex with an id that is not Flink's"));
    }
    let metrics = job.vertices.iter().map(|vertex| vertex_metrics(rest, &path, vertex));
    let metrics = metrics.collect::<Result<_, _>>()?;
    // This and its config are 404 for a job that takes no checkpoints.
    let checkpoints: Checkpoints = get(rest, &format!("{path}/checkpoints"))?.unwrap_or_default();
    let mut checkpoint_parts = HashMap::new();
    for checkpoint in checkpoints.history.iter().take(DETAILED_CHECKPOINTS) {
        let path = format!("{path}/checkpoints/details/{}", checkpoint.id);
        let Some(details) = get::<Checkpoint>(rest, &path)? else { continue };
        for (vertex, sum) in details.tasks.into_iter().filter(|(vertex, _)| is_id(vertex)) {
            let part = get(rest, &format!("{path}/subtasks/{vertex}"))?.unwrap_or(sum);
            checkpoint_parts.insert((checkpoint.id, vertex), part);
        }
    }
    Ok(Answers {
        job,
        metrics,
        checkpoint_config: get(rest, &format!("{path}/checkpoints/config"))?,
        checkpoints,
        checkpoint_parts,
        exceptions: get(rest, &format!("{path}/exceptions"))?.unwrap_or_default(),
    })
}

fn vertex_metrics(rest: &dyn Rest, job: &str, vertex: &Vertex) -> Result<Metrics, String> {
    let path = format!("{job}/vertices/{}/metrics", vertex.id);
    let listed: Vec<Metric> = get(rest, &path)?.unwrap_or_default();
    let mut values = Vec::new();
    for query in metrics::queries(listed.iter().map(|metric| metric.id.as_str())) {
        values
            .extend(get::<Vec<Metric>>(rest, &format!("{path}?get={query}"))?.unwrap_or_default());
    }
    Ok(values.into_iter().collect())
}

fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn get<T: DeserializeOwned>(rest: &dyn Rest, path: &str) -> Result<Option<T>, String> {
    rest.get(path)?.map(|answer| parse(path, answer)).transpose()
}

fn parse<T: DeserializeOwned>(path: &str, answer: serde_json::Value) -> Result<T, String> {
    let route = path.split('?').next().unwrap_or(path);
    serde_json::from_value(answer)
        .map_err(|error| format!("the answer to {route} is not as Flink's: {error}"))
}
