use chainring_monitor::FindingKind::*;
use chainring_monitor::facts::*;
use chainring_monitor::picture::{HotKey, OperatorMoment, Split};

use crate::fake::MS;
use crate::patient::{NOW_MS, Patient};

const COMPUTES: [f64; 3] = [0.98, 0.0, 0.0];
const WAITS: [f64; 3] = [0.02, 0.96, 0.0];

/// Every operator at two million records a second, so that none is costly.
fn fast() -> Patient {
    ["payments", "parse", "enrich", "revenue", "sink"]
        .iter()
        .fold(Patient::healthy(), |patient, name| patient.rates(name, &[2e6, 2e6]))
}

#[test]
fn a_job_that_is_idle_paced_or_simply_flat_out_is_healthy() {
    Patient::healthy().is_healthy();
    Patient::healthy().spends("enrich", [0.1, 0.6, 0.0]).is_healthy();
    Patient::healthy().spends("payments", WAITS).is_healthy();
    Patient::healthy().spends("payments", COMPUTES).is_healthy();
    fast().spends("parse", COMPUTES).is_healthy();
    fast().spends("revenue", [0.4, 0.0, 0.58]).blocked("payments", 0.7).is_healthy();
}

#[test]
fn a_job_that_is_starting_or_over_is_not_judged() {
    let sick = || Patient::healthy().spends("enrich", WAITS);
    sick().with(|it| it.0.uptime_ms = 500).is_healthy();
    sick().with(|it| it.0.job.state = JobState::Finished).is_healthy();
    Patient(chainring_monitor::Picture::default()).is_healthy();
}

#[test]
fn a_slow_operator_is_named_inside_its_chain_with_its_cause() {
    let with = |time| Patient::healthy().spends("enrich", time);
    with(WAITS).has(
        Bottleneck,
        "enrich",
        &["980 µs a record", "blocking call for 98%", ".async_map("],
    );
    with(COMPUTES).has(
        Bottleneck,
        "enrich",
        &["computes for 100%", "-D chainring.operator.enrich.parallelism="],
    );
    with([0.6, 0.0, 0.0]).spends("parse", [0.38, 0.0, 0.0]).has(
        Bottleneck,
        "enrich",
        &["(`parse` 39%)", "1.6 times", "-D chainring.operator.enrich.chaining=disabled"],
    );
    with([0.4, 0.0, 0.58]).has(
        Bottleneck,
        "enrich",
        &["short of cores", "other processes", "once it has them"],
    );
    let full = with(COMPUTES).with(|it| it.0.machine.as_mut().unwrap().used_cores = 7.8);
    full.has(Bottleneck, "enrich", &["using 7.8 of 8.", "more cores"]);
    with([0.01, 0.5, 0.47]).has(Bottleneck, "enrich", &["blocking call"]);
}

#[test]
fn the_fix_suits_the_operator() {
    let waiting = |name| Patient::healthy().spends(name, WAITS);
    waiting("sink").has(Bottleneck, "sink", &["larger batches"]);
    let full = waiting("enrich").with(|it| it.operator("enrich").traits.asynchronous = true);
    full.has(Bottleneck, "enrich", &["raise the capacity"]);
    let one_split = Patient::healthy().rates("payments", &[1e3, 0.0]).rates("parse", &[1e3, 0.0]);
    one_split.spends("parse", COMPUTES).has(Bottleneck, "parse", &["Only 1 of 2", ".rebalance()"]);
}

#[test]
fn a_call_that_hangs_is_named_unless_a_source_waits_for_data() {
    let inside = |names: &[&str]| {
        Patient::healthy().with(|it| {
            names.iter().for_each(|name| it.operator(name).subtasks[1].in_call = true);
            let thread = &mut it.task("payments").subtasks[1];
            (thread.busy, thread.silent_ms) = (Some(1.0), Some(20_000));
        })
    };
    inside(&["payments", "parse"]).has(
        Bottleneck,
        "parse",
        &["20.0 s", "does not return", "timeout"],
    );
    inside(&["payments"]).is_healthy();
}

#[test]
fn backpressure_is_followed_to_its_cause() {
    let apart = || Patient::planned(&["sink.slot-sharing-group=other"]).blocked("payments", 0.9);
    let slow_sink =
        apart().blocked("revenue", 0.6).spends("revenue", [0.4, 0.0, 0.0]).spends("sink", WAITS);
    slow_sink.has(
        Bottleneck,
        "sink",
        &["`Source: payments -> parse -> enrich` (90%), `revenue` (60%)"],
    );
    // In bursts, the cause is never saturated.
    apart().blocked("revenue", 0.15).spends("revenue", [0.0, 0.8, 0.0]).has(
        Bottleneck,
        "revenue",
        &["80%"],
    );
}

#[test]
fn cheap_operators_are_at_fault_once_live_data_outruns_them() {
    let at_speed = |speed: i64| {
        let watermark = move |second| Some(NOW_MS - 100_000 + second * speed);
        let moment = |second, _: &str| OperatorMoment {
            watermark: watermark(second),
            ..OperatorMoment::default()
        };
        fast().spends("parse", COMPUTES).history(moment)
    };
    at_speed(700).has(Bottleneck, "parse", &["losing ground"]);
    at_speed(1500).is_healthy();
    at_speed(700)
        .with(|it| it.operator("payments").total.watermark_lag_ms = Some(1 << 37))
        .is_healthy();
}

fn with_hot_key(patient: Patient, key: Option<&str>) -> Patient {
    patient.with(|it| {
        let edge = it.0.edges.iter_mut().find(|edge| !edge.chained).unwrap();
        edge.hot_keys = vec![HotKey { key: key.map(Into::into), share: 0.8, subtask: 0 }];
    })
}

#[test]
fn skew_names_the_key_and_is_no_second_bottleneck() {
    let uneven = |rates, time| Patient::healthy().rates("revenue", rates).spends("revenue", time);
    let skewed = || uneven(&[900.0, 100.0], COMPUTES).blocked("payments", 0.9);
    with_hot_key(skewed(), Some("\"m-17\"")).has(
        Skew,
        "revenue",
        &["90% of the records", "\"m-17\" has about 80%", "salt"],
    );
    with_hot_key(skewed(), None).has(Skew, "revenue", &["hides which"]);
    skewed().has(Skew, "revenue", &["No one key is hot"]);
    skewed().with(|it| it.operator("revenue").traits.commutative_window = true).has(
        Skew,
        "revenue",
        &[".two_stage()"],
    );

    let after_the_key =
        Patient::healthy().rates("revenue", &[900.0, 100.0]).rates("sink", &[900.0, 100.0]);
    after_the_key.spends("sink", WAITS).has(Skew, "sink", &["`sink` needs no keys"]);

    uneven(&[900.0, 100.0], [0.3, 0.0, 0.0]).is_healthy();
    uneven(&[9e6, 1e6], [0.4, 0.0, 0.58]).is_healthy();
    uneven(&[9e6, 1e6], COMPUTES).has(Skew, "revenue", &[]);
    uneven(&[580.0, 420.0], COMPUTES).has(Bottleneck, "revenue", &["Subtask 0 of 2"]);
    let alone = Patient::planned(&["parallelism.default=1"]).spends("revenue", COMPUTES);
    with_hot_key(alone, Some("7")).has(Bottleneck, "revenue", &["The key 7", "will not help"]);
}

#[test]
fn a_cut_is_reported_unless_it_is_needed() {
    let wide = || Patient::planned(&["parse.parallelism=3"]);
    assert_eq!(
        wide().verdict(),
        [(ParallelismBreak, "parse".into()), (ParallelismBreak, "parse".into())]
    );
    wide().spends("parse", [0.6, 0.0, 0.0]).is_healthy();

    let split = || Patient::planned(&["enrich.chaining=start-new-chain"]);
    split().has(
        ChainingDisabled,
        "enrich",
        &["enrich starts a new chain", "enrich.chaining=default"],
    );
    split().spends("parse", [0.5, 0.0, 0.0]).spends("enrich", [0.5, 0.0, 0.0]).is_healthy();
    assert_eq!(split().spends("enrich", WAITS).verdict()[1], (ChainingDisabled, "enrich".into()));

    let unchained = Patient::planned(&["pipeline.operator-chaining.enabled=false"]);
    assert_eq!(unchained.verdict(), vec![(ChainingDisabled, String::new()); 3]);
    Patient::planned(&["revenue.parallelism=4", "sink.parallelism=4"]).is_healthy();
}

/// The second source subtask has this watermark, and so has the window.
fn held_at(mark: Option<i64>, still_ms: u64) -> Patient {
    Patient::healthy().with(|it| {
        it.operator("payments").subtasks[1].output_watermark = mark;
        let window = &mut it.operator("revenue").total;
        (window.input_watermark, window.watermark_still_ms) = (mark, Some(still_ms));
    })
}

#[test]
fn records_that_were_dropped_as_late_are_a_finding_for_a_while() {
    let dropped = |minutes_ago: i64| {
        Patient::healthy().with(|it| {
            let (total, time_ms) =
                (&mut it.operator("revenue").total, NOW_MS - minutes_ago * 60_000);
            let watermark_from = Some("`payments` (subtask 1)".to_owned());
            (total.late_records, total.dropped_records) = (1200, 1200);
            total.last_drop = Some(LateDrop { time_ms, behind_ms: 90_000, watermark_from });
        })
    };
    let words = ["1.20k records", "1.50 min behind", "`payments` (subtask 1)", ".late_records("];
    dropped(1).has(LateRecords, "revenue", &words);
    dropped(16).is_healthy();
    Patient::healthy().with(|it| it.operator("revenue").total.late_records = 9).is_healthy();
}

#[test]
fn a_stalled_watermark_is_traced_to_what_holds_it() {
    let silent = |mark| {
        held_at(mark, 8000).with(|it| it.task("payments").subtasks[1].silent_ms = Some(8000))
    };
    let earlier = Some(NOW_MS - 9000);
    silent(None).has(
        StalledWatermark,
        "revenue",
        &["no watermark yet", "Subtask 1 of `payments`", ".idle_after("],
    );
    silent(earlier).has(StalledWatermark, "revenue", &["same watermark for 8.00 s"]);
    silent(earlier).with(|it| it.task("payments").subtasks[0].silent_ms = Some(8000)).is_healthy();
    silent(earlier).with(|it| it.operator("revenue").traits.event_time = false).is_healthy();
    silent(earlier)
        .with(|it| it.operator("revenue").total.input_watermark = Some(NOW_MS - 1000))
        .is_healthy();

    let timers = OperatorTraits { timers: true, ..OperatorTraits::default() };
    let function = || silent(None).with(|it| it.operator("revenue").traits = timers);
    function().has(StalledWatermark, "revenue", &[]);
    function().with(|it| it.operator("payments").traits.event_time = false).is_healthy();

    held_at(earlier, 8000).is_healthy();
    held_at(earlier, 40_000).has(StalledWatermark, "revenue", &["none with a later time"]);
    let split = |name: &str, watermark| Split {
        name: name.into(),
        subtask: 1,
        watermark,
        ..Split::default()
    };
    let splits = vec![split("empty.csv", None), split("full.csv", earlier)];
    held_at(None, 0).with(|it| it.operator("payments").splits = splits).has(
        StalledWatermark,
        "revenue",
        &["`empty.csv`"],
    );
    let none =
        held_at(None, 0).with(|it| it.operator("payments").subtasks[0].output_watermark = None);
    none.has(StalledWatermark, "revenue", &["no watermarks", ".event_time("]);
}

/// Checkpoints of these lengths, newest first, after `change` has been made to each part of `revenue`'s task.
fn checkpointed(
    mut patient: Patient,
    lengths: &[(CheckpointStatus, u64)],
    change: fn(&mut SubtaskCheckpoint, u64),
) -> Patient {
    let picture = &mut patient.0;
    for (&(status, duration_ms), id) in lengths.iter().zip((0..9).rev()) {
        let mut subtasks = Vec::new();
        for (task, subtask) in picture.tasks.iter().flat_map(|task| [(task, 0), (task, 1)]) {
            let part = |it: &chainring_monitor::picture::Operator| OperatorCheckpoint {
                id: Some(it.id.clone()),
                ..OperatorCheckpoint::default()
            };
            let operators = picture.operators_of(task).map(part).collect();
            subtasks.push(SubtaskCheckpoint {
                task: task.name.clone(),
                subtask,
                operators,
                ..SubtaskCheckpoint::default()
            });
        }
        subtasks[2..].iter_mut().for_each(|subtask| change(subtask, duration_ms * MS));
        subtasks.truncate(if status == CheckpointStatus::InProgress { 2 } else { 4 });
        let cause =
            (status == CheckpointStatus::Failed).then(|| "No space left\nat somewhere".into());
        picture.checkpoints.recent.push(Checkpoint {
            id,
            status,
            duration_ms,
            subtasks,
            cause,
            ..Checkpoint::default()
        });
    }
    patient
}

#[test]
fn a_slow_checkpoint_names_the_operator() {
    use CheckpointStatus::{Completed, Failed, InProgress};
    let flush = |it: &mut SubtaskCheckpoint, nanos| it.operators[1].sync_nanos = nanos;
    let upload = |it: &mut SubtaskCheckpoint, nanos| {
        let part = &mut it.operators[0];
        (part.async_nanos, part.written_bytes, part.bytes) = (nanos, 1 << 30, 1 << 30)
    };
    let increment = |it: &mut SubtaskCheckpoint, nanos| {
        let part = &mut it.operators[0];
        (part.async_nanos, part.written_bytes, part.bytes) = (nanos, 1000, 1 << 30)
    };
    let healthy = |lengths: &[_], change| checkpointed(Patient::healthy(), lengths, change);

    healthy(&[(Completed, 3000); 2], flush).has(
        SlowCheckpoint,
        "sink",
        &["stopped records for 3.00 s", "flush"],
    );
    healthy(&[(Completed, 3000), (Completed, 20)], flush).is_healthy();
    healthy(&[(Completed, 3000); 2], upload).is_healthy();
    healthy(&[(Completed, 7000); 2], upload).has(
        SlowCheckpoint,
        "revenue",
        &["1.07 GB", "change less"],
    );
    healthy(&[(Completed, 3000); 2], increment).has(
        SlowCheckpoint,
        "revenue",
        &["1.00 kB (1.07 GB in all)", "too little"],
    );
    healthy(&[(Failed, 5)], flush).is_healthy();
    healthy(&[(Failed, 5); 2], flush).has(
        SlowCheckpoint,
        "",
        &["(No space left)", "checkpointing.dir"],
    );
    healthy(&[(InProgress, 30_000), (Completed, 20)], flush).has(
        SlowCheckpoint,
        "",
        &["`revenue -> sink: Writer` is the first"],
    );

    let busy_flushing = Patient::healthy().spends("sink", WAITS);
    checkpointed(busy_flushing, &[(Completed, 9500); 2], flush).has(SlowCheckpoint, "sink", &[]);
}

#[test]
fn barriers_behind_a_bottleneck_count_only_once_they_miss_their_schedule() {
    let delayed = |ms| {
        let sick = Patient::healthy().spends("sink", WAITS).blocked("payments", 0.9);
        checkpointed(sick, &[(CheckpointStatus::Completed, ms); 2], |it, nanos| {
            it.start_delay_nanos = nanos
        })
    };
    delayed(7000).has(Bottleneck, "sink", &[]);
    assert_eq!(
        delayed(15_000).verdict(),
        [(Bottleneck, "sink".into()), (SlowCheckpoint, "sink".into())]
    );
}

/// A job with this rate, task load and time in `enrich` at each second.
fn over_time(at: impl Fn(i64) -> (f32, f32, f32)) -> Patient {
    Patient::healthy().history(|second, name| {
        let (rate, busy, own) = at(second);
        OperatorMoment {
            records_in_per_s: rate,
            records_out_per_s: rate,
            task_busy: Some(busy),
            waiting: Some(if name == "enrich" { own } else { 0.0 }),
            ..OperatorMoment::default()
        }
    })
}

#[test]
fn a_drop_is_a_lasting_step_down_with_its_cause() {
    let step = |before, after| over_time(move |second| if second < 43 { before } else { after });
    let steady = (2000.0, 0.1, 0.1);
    step(steady, (500.0, 0.1, 0.02)).has(
        ThroughputDrop,
        "payments",
        &["2.00k", "75% fewer", "less is arriving"],
    );
    step(steady, (500.0, 1.0, 1.0)).has(
        ThroughputDrop,
        "enrich",
        &["4.00 ms a record, up from 100 µs"],
    );

    let often_blocked = Patient::healthy().history(|second, _| OperatorMoment {
        records_out_per_s: if second < 43 { 2000.0 } else { 500.0 },
        task_backpressured: if second < 43 { 0.0 } else { 0.7 },
        ..OperatorMoment::default()
    });
    often_blocked.is_healthy();

    let caught_up = step((9000.0, 1.0, 0.45), steady);
    let small_change = step(steady, (1800.0, 0.1, 0.1));
    let few_records = step((3.0, 0.0, 0.0), (1.0, 0.0, 0.0));
    let bursts = over_time(|second| (if second % 20 == 0 { 9000.0 } else { 0.0 }, 0.1, 0.1));
    let dip = over_time(|second| (if (30..45).contains(&second) { 0.0 } else { 2000.0 }, 0.1, 0.1));
    let ended =
        step(steady, (0.0, 0.0, 0.0)).with(|it| it.task("payments").subtasks[0].finished = true);
    [caught_up, small_change, few_records, bursts, dip, ended].iter().for_each(Patient::is_healthy);
}

#[test]
fn a_backlog_is_reported_when_it_keeps_growing() {
    let with = |backlog: fn(i64) -> i64| {
        let at = move |second| Some(backlog(second) as u64);
        Patient::healthy()
            .history(|second, name| OperatorMoment {
                pending_records: at(second).filter(|_| name == "payments"),
                ..OperatorMoment::default()
            })
            .with(|it| it.operator("payments").total.pending_records = at(60))
    };
    let growing = || with(|second| second * 500);
    growing().has(GrowingBacklog, "payments", &["30.0k records wait", "500 a second"]);
    growing().spends("enrich", WAITS).has(Bottleneck, "enrich", &["500 more each second"]);

    with(|second| 900_000 - second * 500).is_healthy();
    with(|second| second % 10 * 5000).is_healthy();
    with(|second| if second < 45 { 0 } else { 90_000 - second }).is_healthy();
    with(|second| second).is_healthy();
}

#[test]
fn repeated_failures_come_before_all_else() {
    let failed = |ages_min: &[i64]| {
        let exception = |age: &i64| Exception {
            time_ms: NOW_MS - age * 60_000,
            message: "no such merchant\nbacktrace".into(),
            operator: Some("parse".into()),
            ..Exception::default()
        };
        Patient::healthy().with(|it| it.0.exceptions = ages_min.iter().map(exception).collect())
    };
    failed(&[1, 2, 3]).has(
        RestartLoop,
        "parse",
        &["3 failures", "1.00 min ago: no such merchant."],
    );
    failed(&[1, 20, 30]).is_healthy();
    failed(&[0]).with(|it| it.0.job.state = JobState::Restarting).has(
        RestartLoop,
        "parse",
        &["waiting to restart"],
    );
    assert_eq!(failed(&[1, 2, 3]).spends("enrich", WAITS).verdict()[1].0, Bottleneck);
}
