//! Reads every meter of a job into the monitor's plain data.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chainring_chain::memory::{Holder, ProcessUsage};
use chainring_chain::meter::{Buckets, EdgeMeter, OperatorMeter};
use chainring_plan::{PlannedOperator, Role};
use chainring_status::facts::{LateDrop, MemoryUsers};
use chainring_status::sample::{
    Histogram, KeySample, OperatorSample, OperatorSubtaskSample, ProducerSample, Sample,
    SampledTime, SplitSample, StateSample, SubtaskSample, UserMetricSample,
};

use super::Status;
use super::checkpoints::update_duration;
use crate::deployment::{Deployment, SubtaskId};
use crate::subtask::process_cpu_time;
use crate::wall_millis;

impl Status {
    pub fn sample(&self) -> Sample {
        let mut facts = self.facts.lock();
        let (plan, deployment) = (facts.plan.clone(), facts.deployment.clone());
        let explanation = facts.explanation.get_or_insert_with(|| Arc::new(plan.explain())).clone();
        let mut sample = Sample {
            job: facts.info.clone(),
            plan: Some(explanation),
            checkpoints: facts.checkpoints.clone(),
            exceptions: facts.exceptions.clone(),
            ..Sample::default()
        };
        drop(facts);
        sample.checkpoints.recent.iter_mut().for_each(update_duration);
        sample.settings = plan.settings.effective();
        sample.time_ms = wall_millis();
        sample.cores = std::thread::available_parallelism().map_or(1, usize::from);
        sample.process_cpu_nanos = process_cpu_time().as_nanos() as u64;
        let process = ProcessUsage::now();
        sample.resident_memory = process.resident_memory;
        (sample.open_files, sample.max_open_files) = (process.open_files, process.max_open_files);

        let Some(deployment) = deployment else { return sample };
        sample.job.stall = self.stall(&deployment, sample.job.state);
        sample.memory_users = MemoryUsers {
            state: deployment.budget.used_by_state(),
            channels: deployment.budget.used_by(Holder::Channels),
            sources: deployment.budget.used_by(Holder::Sources),
            sinks: deployment.budget.used_by(Holder::Sinks),
        };
        sample.elapsed = deployment.started.elapsed();
        sample.memory_budget = deployment.budget.limit();
        sample.used_memory = deployment.budget.used();
        sample.tasks = vec![Vec::new(); plan.tasks.len()];
        deployment.subtasks().for_each(|id| sample.tasks[id.task].push(subtask(&deployment, id)));
        let now_ms = sample.time_ms as u64;
        let operators = plan.operators().map(|it| OperatorSample {
            traits: (&it.declared).into(),
            subtasks: deployment.operators[it.index]
                .iter()
                .map(|m| operator(it, m, now_ms))
                .collect(),
        });
        sample.operators = operators.collect();
        let producers =
            |meters: &Vec<Arc<EdgeMeter>>| meters.iter().map(|it| producer(it)).collect();
        sample.edges = deployment.edges.iter().map(producers).collect();
        sample
    }
}

fn subtask(deployment: &Deployment, id: SubtaskId) -> SubtaskSample {
    let (plan, meter) = (&deployment.plan, deployment.thread(id));
    let outputs = plan.tasks[id.task].operators.iter().flat_map(|it| &plan.operator(*it).outputs);
    let blocked = outputs.map(|edge| deployment.edges[*edge][id.index].blocked.total.get()).sum();
    let (idle, times) = (meter.idle_time().as_nanos() as u64, meter.times());
    let elapsed = deployment.started.elapsed().as_nanos() as u64;
    SubtaskSample {
        idle_nanos: idle,
        backpressured_nanos: blocked,
        busy_nanos: meter.steady_busy_nanos(elapsed.saturating_sub(idle + blocked)),
        cpu_nanos: times.running.as_nanos() as u64,
        run_queue_nanos: times.queued.as_nanos() as u64,
        queue_fill: deployment.inbox(id).fill(),
        latency_nanos: histogram(&meter.latency_nanos),
        finished: meter.is_finished(),
    }
}

fn operator(
    operator: &PlannedOperator,
    meter: &OperatorMeter,
    now_ms: u64,
) -> OperatorSubtaskSample {
    let own = &meter.own_metrics;
    let counters = own.counters.all().into_iter();
    let counters = counters.map(|(name, it)| (name, UserMetricSample::Counter(it.get())));
    let gauges = own.gauges.all().into_iter();
    let gauges = gauges.map(|(name, it)| (name, UserMetricSample::Gauge(it.get())));
    let histograms =
        own.histograms().map(|(name, it)| (name, UserMetricSample::Histogram(histogram(&it))));
    let splits = meter.splits.lock().clone().into_iter();
    OperatorSubtaskSample {
        records_in: meter.records_in.get(),
        records_out: meter.records_out.get(),
        own_nanos: meter.own.total.get(),
        sampled: SampledTime {
            wall_nanos: meter.own.sampled.get(),
            cpu_nanos: meter.own.sampled_running.get(),
            run_queue_nanos: meter.own.sampled_queued.get(),
        },
        input_watermark: meter.watermark_in.get(),
        output_watermark: meter.watermark_out.get(),
        idle: meter.idle.load(Relaxed),
        in_call: meter.in_call.load(Relaxed),
        late_records: meter.late_records.get(),
        dropped_records: meter.dropped_records.get(),
        last_drop: meter.last_drop.lock().clone().map(|it| LateDrop {
            time_ms: it.time,
            behind_ms: it.behind,
            watermark_from: it.watermark_from,
        }),
        future_records: meter.future_records.get(),
        bad_records: meter.bad_records.get(),
        commit_delay_ms: (operator.declared.role() == Role::Sink).then(|| {
            match meter.uncommitted_since.get() {
                0 => 0,
                since => now_ms.saturating_sub(since),
            }
        }),
        keys: operator.keyed.then(|| meter.keys.get()),
        state: operator.keyed.then(|| StateSample {
            memory_bytes: meter.state_memory_bytes.get(),
            disk_bytes: meter.state_disk_bytes.get(),
            reads: meter.state_reads.get(),
            disk_reads: meter.state_disk_reads.get(),
            pinned: meter.state_is_pinned.load(Relaxed),
        }),
        split_count: meter.split_count.get(),
        splits: splits
            .map(|(name, watermark, idle)| SplitSample { name, watermark, idle })
            .collect(),
        user_metrics: counters.chain(gauges).chain(histograms).collect(),
    }
}

fn producer(meter: &EdgeMeter) -> ProducerSample {
    let sketch = meter.hot_keys.lock().clone();
    let hot_keys = sketch.counts.into_iter();
    ProducerSample {
        records: meter.records.get(),
        partition_nanos: meter.sending.total.get(),
        blocked_nanos: meter.blocked.total.get(),
        keys_sampled: sketch.samples,
        hot_keys: hot_keys
            .map(|(it, count)| KeySample { key: it.key, count, subtask: it.subtask })
            .collect(),
    }
}

fn histogram(buckets: &Buckets) -> Histogram {
    let counts = buckets.counts().into_iter();
    Histogram { buckets: counts.map(|(bound, count)| (bound as f64, count)).collect() }
}
