//! From successive samples to pictures, without I/O or a clock.

mod edges;
mod floors;
mod histogram;
mod operators;
mod outline;
mod span;
mod tasks;

use std::collections::VecDeque;
use std::time::Duration;

use self::floors::Floors;
use self::span::Span;
use crate::picture::{Machine, Moment, Operator, OperatorMoment, TaskFigures};
use crate::{Picture, Sample};

/// Long enough to include a checkpoint or a window's firing, short enough to show a change soon.
const RATE_WINDOW: Duration = Duration::from_secs(10);
/// Samples closer to the last moment than this add no moment of their own.
const MOMENT_SPACING: Duration = Duration::from_millis(900);
const HISTORY_LENGTH: usize = 300;

/// Keeps the few samples and moments that the next picture needs.
#[derive(Debug, Default)]
pub struct Recorder {
    /// The samples of the rate window, oldest first.
    window: VecDeque<Sample>,
    /// The sample that ended the last moment.
    last_moment: Option<Sample>,
    floors: Floors,
    previous: Picture,
}

impl Recorder {
    /// Takes in the newest sample and draws the job as it is now. The picture has no findings yet.
    pub fn record(&mut self, sample: Sample) -> Picture {
        while self
            .window
            .get(1)
            .is_some_and(|next| Span::new(Some(next), &sample).reaches_back(RATE_WINDOW))
        {
            self.window.pop_front();
        }
        // Two samples of one instant have no rates between them.
        let start = self.window.front().filter(|start| start.time_ms != sample.time_ms);
        let mut picture = draw(&Span::new(start, &sample));
        operators::time_watermarks(&mut picture, &self.previous);
        tasks::time_silences(&mut picture, &self.previous);
        self.floors.record(&mut picture);

        if picture.operators.iter().map(|it| &it.id).eq(self
            .previous
            .operators
            .iter()
            .map(|it| &it.id))
        {
            picture.history = std::mem::take(&mut self.previous.history);
        }
        let step = Span::new(self.last_moment.as_ref(), &sample);
        if step.length() >= MOMENT_SPACING && !sample.job.state.has_ended() {
            picture.history.push(moment(&draw(&step)));
            picture.history.drain(..picture.history.len().saturating_sub(HISTORY_LENGTH));
            self.last_moment = Some(sample.clone());
        }

        self.window.push_back(sample);
        self.previous = picture.clone();
        picture
    }
}

/// The job at the end of a span, with the rates over it.
fn draw(span: &Span) -> Picture {
    let sample = span.after;
    let mut picture = Picture {
        job: sample.job.clone(),
        time_ms: sample.time_ms,
        uptime_ms: sample.elapsed.as_millis() as u64,
        window_ms: span.length().as_millis() as u64,
        machine: Some(Machine {
            cores: sample.cores,
            used_cores: span.used_cores(),
            memory_budget: sample.memory_budget,
            used_memory: sample.used_memory,
            memory_users: sample.memory_users,
            resident_memory: sample.resident_memory,
            open_files: sample.open_files,
            max_open_files: sample.max_open_files,
        }),
        settings: sample.settings.clone(),
        checkpoints: sample.checkpoints.clone(),
        exceptions: sample.exceptions.clone(),
        ..sample.plan.as_ref().map(outline::of).unwrap_or_default()
    };
    operators::measure(&mut picture, span);
    edges::measure(&mut picture, span);
    tasks::measure(&mut picture, span);
    operators::bound_by_threads(&mut picture);
    picture
}

fn moment(picture: &Picture) -> Moment {
    let of_operator = |operator: &Operator| {
        let (own, task) = (&operator.total, &picture.tasks[operator.task].total);
        let times = operator.subtasks.iter().filter_map(|it| it.time);
        let peak_time = times.max_by(|a, b| a.busy.total_cmp(&b.busy));
        let busy = |subtask: &TaskFigures| subtask.busy.unwrap_or(0.0);
        let subtasks = picture.tasks[operator.task].subtasks.iter();
        let busiest = subtasks.max_by(|a, b| busy(a).total_cmp(&busy(b))).unwrap_or(task);
        OperatorMoment {
            records_in_per_s: own.records_in_per_s as f32,
            records_out_per_s: own.records_out_per_s as f32,
            computing: own.time.map(|time| time.computing as f32),
            waiting: own.time.map(|time| time.waiting as f32),
            task_busy: task.busy.map(|busy| busy as f32),
            task_backpressured: task.backpressured as f32,
            peak_computing: peak_time.map(|time| time.computing as f32),
            peak_waiting: peak_time.map(|time| time.waiting as f32),
            peak_task_busy: busiest.busy.map(|busy| busy as f32),
            peak_task_backpressured: busiest.backpressured as f32,
            latency_p99_ms: task.latency_ms.map(|latency| latency.p99 as f32),
            watermark: operators::watermark(operator.traits, own),
            keys: own.keys,
            state_memory_bytes: own.state.map(|state| state.memory_bytes),
            state_disk_bytes: own.state.map(|state| state.disk_bytes),
            state_hit_rate: own.state.and_then(|state| state.hit_rate).map(|rate| rate as f32),
            pending_records: own.pending_records,
        }
    };
    Moment {
        time_ms: picture.time_ms,
        generation: picture.job.generation,
        used_cores: picture.machine.map(|machine| machine.used_cores as f32),
        operators: picture.operators.iter().map(of_operator).collect(),
    }
}
