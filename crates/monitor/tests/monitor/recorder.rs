use std::time::Duration;

use chainring_monitor::picture::{Quantiles, UserMetric};
use chainring_monitor::sample::{KeySample, SampledTime, StateSample, UserMetricSample};
use chainring_monitor::{Picture, Recorder, Sample};

use crate::fake::{MS, START_MS, sample_at};

/// The picture after a sample at each second, each changed by `change`.
fn recorded(seconds: u64, change: impl Fn(u64, &mut Sample)) -> Picture {
    let mut recorder = Recorder::default();
    let record = |second| {
        let mut sample = sample_at(second);
        change(second, &mut sample);
        recorder.record(sample)
    };
    (0..=seconds).map(record).reduce(|_, newer| newer).unwrap()
}

#[track_caller]
fn assert_near<const N: usize>(actual: [f64; N], expected: [f64; N]) {
    assert!(
        actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6),
        "{actual:?} is not {expected:?}"
    );
}

#[test]
fn a_chain_is_broken_down_by_operator() {
    let picture = recorded(3, |_, _| {});
    let parse = &picture.operators[1].total;
    let time = parse.time.unwrap();
    assert_near([parse.records_in_per_s, time.nanos_per_record.unwrap()], [200.0, 3e6]);
    assert_near([time.busy, time.computing, time.waiting, time.share], [0.3, 0.1, 0.2, 0.75]);
    assert_eq!(parse.watermark_lag_ms, Some(5000));

    let [source, score] = [0, 1].map(|index| &picture.tasks[index].total);
    assert_near([source.busy.unwrap(), source.backpressured, source.idle], [0.4, 0.55, 0.05]);
    assert_eq!([source.records_in, source.records_out, score.records_in], [0, 600, 600]);
    assert_eq!(score.latency_ms, Some(Quantiles { count: 600, p50: 2.0, p99: 8.0 }));
    assert_eq!(picture.operators[2].total.state_bytes, Some(1000));
    assert_near([picture.machine.unwrap().used_cores], [1.5]);
    assert_eq!(picture.edges.iter().map(|edge| edge.reasons.len()).collect::<Vec<_>>(), [0, 1, 1]);
}

#[test]
fn state_is_summed_and_its_hit_rate_is_recent() {
    let picture = recorded(30, |second, sample| {
        let (reads, disk_reads) = (300 * second, 300 * second.min(10));
        let state =
            StateSample { memory_bytes: 500, disk_bytes: 0, reads, disk_reads, pinned: true };
        sample.operators[2].subtasks[1].state = Some(state);
    });
    let state = picture.operators[2].total.state.unwrap();
    assert_eq!((state.memory_bytes, state.disk_bytes, state.pinned), (3500, 40_000, true));
    assert_near([state.hit_rate.unwrap()], [0.975]);
    assert_eq!(picture.history[0].operators[2].state_hit_rate, Some(0.225));
    assert_eq!(picture.operators[1].total.state, None);
}

#[test]
fn the_trend_of_state_starts_anew_with_a_generation() {
    assert_eq!(recorded(30, |_, _| {}).operators[2].state_floors.len(), 5);
    let restarted = recorded(30, |second, sample| sample.job.generation = second / 25);
    assert_eq!(restarted.operators[2].state_floors, []);
}

#[test]
fn waiting_for_a_core_is_not_waiting_in_a_call() {
    let picture = recorded(2, |second, sample| {
        let sampled =
            SampledTime { wall_nanos: 4 * second, cpu_nanos: second, run_queue_nanos: 3 * second };
        sample.operators[2].subtasks.iter_mut().for_each(|subtask| subtask.sampled = sampled);
    });
    let time = picture.operators[2].total.time.unwrap();
    assert_near([time.computing, time.run_queue, time.waiting], [0.1, 0.3, 0.0]);
}

#[test]
fn an_operator_computes_no_longer_than_its_thread() {
    let with_queue = |queued_ms| {
        let picture = recorded(2, |second, sample| {
            for thread in &mut sample.tasks[1] {
                (thread.cpu_nanos, thread.run_queue_nanos) =
                    (50 * MS * second, queued_ms * MS * second);
            }
        });
        let time = picture.operators[2].total.time.unwrap();
        [time.computing, time.waiting, time.run_queue]
    };
    assert_near(with_queue(0), [0.05, 0.35, 0.0]);
    assert_near(with_queue(350), [0.05, 0.0, 0.35]);
}

#[test]
fn a_subtask_is_silent_since_its_last_record() {
    let picture =
        recorded(9, |second, sample| sample.operators[0].subtasks[1].records_in = second.min(2));
    let source = &picture.tasks[0];
    assert_eq!([source.subtasks[1].silent_ms, source.total.silent_ms], [Some(7000), Some(0)]);
}

#[test]
fn rates_forget_what_is_older_than_the_window() {
    let frozen_at_20 = |second: u64, sample: &mut Sample| {
        let frozen = sample_at(second.min(20));
        (sample.operators, sample.tasks) = (frozen.operators, frozen.tasks);
    };
    assert_near([recorded(25, frozen_at_20).operators[0].total.records_out_per_s], [100.0]);
    let picture = recorded(30, frozen_at_20);
    assert_eq!((picture.window_ms, picture.operators[0].total.records_out_per_s), (10_000, 0.0));
    assert_eq!(picture.operators[2].total.watermark_still_ms, Some(10_000));
    assert_eq!(picture.tasks[1].total.latency_ms, None);
}

#[test]
fn history_is_bounded_and_runs_through_a_restart() {
    let picture = recorded(403, |second, sample| {
        if second > 400 {
            let fresh = sample_at(second - 400);
            (sample.operators, sample.elapsed, sample.job.generation) =
                (fresh.operators, fresh.elapsed, 1);
        }
    });
    assert_eq!((picture.history.len(), picture.window_ms), (300, 3000));
    assert_eq!(picture.history[299].time_ms, START_MS + 403_000);
    assert!(picture.history.iter().all(|moment| moment.operators[1].records_in_per_s == 200.0));
    assert_near([picture.operators[1].total.records_in_per_s], [200.0]);
}

#[test]
fn a_silent_subtask_holds_the_watermark_until_it_is_idle() {
    let source_with = |idle| {
        let mut picture = recorded(8, |_, sample| {
            let silent = &mut sample.operators[0].subtasks[1];
            (silent.output_watermark, silent.idle) = (None, idle);
        });
        let total = picture.operators.remove(0).total;
        (total.output_watermark, total.watermark_still_ms)
    };
    assert_eq!(source_with(false), (None, Some(8000)));
    assert_eq!(source_with(true), (Some(START_MS + 3000), Some(0)));
}

#[test]
fn the_history_has_the_busiest_subtask_beside_the_mean() {
    let picture = recorded(3, |second, sample| {
        let swamped = &mut sample.tasks[1][0];
        (swamped.busy_nanos, swamped.cpu_nanos) = (second * 1_000_000_000, second * 1_000_000_000);
        (swamped.idle_nanos, swamped.backpressured_nanos) = (0, 0);
        sample.operators[2].subtasks[0].own_nanos = second * 900_000_000;
    });
    let moment = picture.history.last().unwrap().operators[2];
    let task = [moment.task_busy, moment.peak_task_busy, Some(moment.peak_task_backpressured)];
    assert_eq!(task, [Some(0.7), Some(1.0), Some(0.0)]);
    assert_eq!((moment.peak_computing, moment.peak_waiting), (Some(0.9), Some(0.0)));
    assert!(moment.computing < Some(0.7), "{moment:?}");
}

#[test]
fn hot_keys_are_merged_by_each_producers_records() {
    let picture = recorded(1, |_, sample| {
        let [first, second] = &mut sample.edges[1][..] else { panic!("there are two producers") };
        (first.keys_sampled, first.hot_keys[0].count) = (1000, 800);
        (second.records, second.keys_sampled) = (300, 200);
        second.hot_keys = vec![KeySample { key: "7".into(), count: 100, subtask: 1 }];
    });
    let keys = &picture.edges[1].hot_keys;
    assert_eq!(
        [keys[0].key.as_deref(), keys[1].key.as_deref()],
        [Some("7"), Some("\"merchant-17\"")]
    );
    assert_near([keys[0].share, keys[1].share], [0.375, 0.2]);
}

#[test]
fn only_keys_that_stand_out_beyond_chance_are_hot() {
    // The counts in each of two sketches, out of so many samples, on an edge to two subtasks.
    let hot = |counts: &[u64], samples| {
        let picture = recorded(1, |_, sample| {
            for producer in &mut sample.edges[1] {
                let key = |(key, &count)| KeySample { key: format!("{key}"), count, subtask: 0 };
                producer.hot_keys = counts.iter().enumerate().map(key).collect();
                producer.keys_sampled = samples;
            }
        });
        picture.edges[1].hot_keys.len()
    };
    assert_eq!(hot(&[110, 90, 100, 95, 105], 500), 0, "a few even keys");
    assert_eq!(hot(&[[25; 25], [15; 25]].concat(), 1000), 0, "fifty even keys");
    assert_eq!(hot(&[3, 2, 1, 1, 1], 4000), 0, "more even keys than counters");
    assert_eq!(hot(&[2, 1], 3), 0, "too few samples");
    assert_eq!(hot(&[390, 190, 2, 1], 4000), 2, "two among many");
    assert_eq!(hot(&[700, 300], 1000), 1, "more than a subtask's part");
    assert_eq!(hot(&[100], 100), 1, "the only key");
}

#[test]
fn odd_counters_still_make_a_picture_that_json_can_carry() {
    let changes: [fn(u64, &mut Sample); 5] = [
        |_, sample| sample.elapsed = Duration::ZERO,
        |_, sample| (sample.tasks, sample.operators, sample.edges) = Default::default(),
        |_, sample| *sample = Sample::default(),
        |second, sample| sample.operators[0].subtasks[0].own_nanos = (9 - second) * MS,
        |_, sample| {
            sample.operators[2].subtasks[0].user_metrics[1].1 = UserMetricSample::Gauge(f64::NAN)
        },
    ];
    for change in changes {
        let picture = recorded(2, change);
        assert_eq!(
            serde_json::from_str::<Picture>(&serde_json::to_string(&picture).unwrap()).unwrap(),
            picture
        );
    }
}

#[test]
fn user_metrics_are_summed_and_rated() {
    let metrics = recorded(4, |_, _| {}).operators.remove(2).total.user_metrics;
    assert_eq!(metrics["score"], UserMetric::Counter { value: 12, per_s: 3.0 });
    assert_eq!(metrics["depth"], UserMetric::Gauge { value: Some(1.5) });
    assert_eq!(
        metrics["amount"],
        UserMetric::Histogram(Quantiles { count: 4, p50: 10.0, p99: 10.0 })
    );
}
