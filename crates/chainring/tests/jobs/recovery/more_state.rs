//! The kinds of state that `every_state.rs` lacks, and snapshots of them in format 1.
//!
//! `format-1/more-state/` is of this job, so its state and its input must stay as they are.

use std::fmt::Debug;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chainring::aggregate::{Count, Max, Sum};
use chainring::prelude::*;
use chainring::sink::{Prepared, Sink, SinkWriter};
use chainring::window::Windowed;
use chainring::{Data, Results};
use parking_lot::Mutex;
use tempfile::tempdir;

use super::{copy_files, env_in};
use crate::support::{eventually, sorted};
use crate::topic::Topic;

/// The snapshots are taken after the times below this.
const HALF: i64 = 6000;
const END: i64 = 10_000;
const ITEMS: u64 = 10_000;

/// What lies around the job.
struct World {
    ordered: Topic,
    partitioned: Topic,
    /// While it is set, some async calls hang and `env.items` crawls.
    held: Arc<AtomicBool>,
    ledger: Ledger,
}

impl World {
    fn at_half() -> Self {
        let (ordered, partitioned) = (Topic::new(1), Topic::new(2));
        let world = Self { ordered, partitioned, held: Arc::default(), ledger: Ledger::default() };
        world.append(0..HALF);
        world
    }

    fn append(&self, times: Range<i64>) {
        for time in times.step_by(100) {
            self.ordered.append(0, [time]);
            self.partitioned.append((time / 100 % 2) as usize, [time]);
        }
    }

    fn end_input(&self) {
        // Its windows have fired by now.
        self.ordered.append(0, [1050]);
        self.append(HALF..END);
        self.ordered.close_all();
        self.partitioned.close_all();
    }

    fn output(&self) -> Vec<String> {
        sorted(self.ledger.committed.lock().iter().map(|line| without_numbering(line)))
    }
}

/// The release numbered count windows that do not overlap from a key's first record ever.
fn without_numbering(line: &str) -> String {
    let starts_anew = line.starts_with("tumbling count") || line.contains("with gaps");
    match line.find("start:").zip(line.find("firing:")) {
        Some((from, to)) if starts_anew => [&line[..from], &line[to..]].concat(),
        _ => line.to_owned(),
    }
}

/// A two-phase sink whose commits hold the lines, so that a snapshot has all output before it.
#[derive(Clone, Default)]
struct Ledger {
    written: Vec<String>,
    committed: Arc<Mutex<Vec<String>>>,
}

impl Sink<String> for Ledger {
    type Writer = Self;

    fn writer(&self, _: &Subtask) -> Fallible<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<String> for Ledger {
    type Commit = Vec<String>;

    fn write(&mut self, line: String, _: Option<i64>) -> Fallible {
        self.written.push(line);
        Ok(())
    }

    fn prepare(&mut self, prepared: &mut Prepared<Vec<String>>) -> Fallible {
        prepared.ready(std::mem::take(&mut self.written));
        Ok(())
    }

    fn commit(&mut self, lines: Vec<String>) -> Fallible {
        self.committed.lock().extend(lines);
        Ok(())
    }
}

fn show<T: Data + Debug>(name: &'static str, results: DataStream<T>) -> DataStream<String> {
    results.uid(name).map(move |result| format!("{name} {result:?}"))
}

fn by_key(times: &DataStream<i64>) -> KeyedStream<i64, i64> {
    times.clone().key_by(|time| time / 100 % 3)
}

fn list(
    key: &i64,
    window: Window,
    times: &[i64],
    context: &mut Context<'_, (i64, Window, Vec<i64>)>,
) -> Fallible {
    context.emit((*key, window, times.to_vec()));
    Ok(())
}

fn count_windows(times: &DataStream<i64>) -> Vec<DataStream<String>> {
    let tumbling = || by_key(times).count_window(7);
    let sliding = || by_key(times).sliding_count_window(8, 3);
    let with_gaps = || by_key(times).sliding_count_window(4, 11);
    let (mix, push) = (|a, b| a / 2 + b, |all: &mut Vec<i64>, time| all.push(time));
    let lasting = by_key(times).state_ttl(days(365 * 200)).sliding_count_window(5, 2);
    vec![
        show("tumbling count process", tumbling().process(list)),
        show("tumbling count reduce", tumbling().reduce(mix)),
        show("tumbling count fold", tumbling().fold(Vec::new(), push)),
        show("tumbling count sum", tumbling().sum(|time| *time)),
        show("sliding count process", sliding().process(list)),
        show("sliding count reduce", sliding().reduce(mix)),
        show("sliding count fold", sliding().fold(Vec::new(), push)),
        show("sliding count sum", sliding().sum(|time| *time)),
        show("count process with gaps", with_gaps().process(list)),
        show("count sum with gaps", with_gaps().sum(|time| *time)),
        show("count with a time to live", lasting.max(|time| *time)),
    ]
}

fn time_windows(times: &DataStream<i64>, with_late: &DataStream<i64>) -> Vec<DataStream<String>> {
    let (tumbling, sliding) = (Tumbling::new(millis(1700)), Sliding::new(seconds(3), seconds(1)));
    let (short_sessions, sessions) = (Session::new(millis(200)), Session::new(millis(400)));
    let (long, mix) = (days(365 * 200), |a, b| a / 2 + b);
    let all = (Count, Sum(|time: &i64| *time), Max(|time: &i64| *time));
    let on_the_clock = |name: &'static str, counts: DataStream<Windowed<i64, u64>>| {
        counts.uid(name).map(move |count| format!("{name} {} {}", count.key, count.value))
    };
    let (on_time, late) = (|| by_key(times), || by_key(with_late));
    let groups = on_time().window_join(on_time(), tumbling).co_group(|key, _, a, b, context| {
        context.emit((*key, a.to_vec(), b.to_vec()));
        Ok(())
    });
    let ages = Sliding::new(long * 2, long).processing_time();
    vec![
        show("two stages", on_time().window(tumbling).two_stage().aggregate(all)),
        show("two stages of panes", on_time().window(sliding).two_stage().aggregate(all)),
        show("tumbling reduce", on_time().window(tumbling).reduce(mix)),
        show("sliding fold", on_time().window(sliding).fold(0, |sum, time| *sum += time)),
        show("session process", on_time().window(sessions).process(list)),
        show("session reduce", on_time().window(sessions).reduce(mix)),
        show("window over all", times.clone().window_all(tumbling).count()),
        show("co group", groups),
        show("near", on_time().interval_join(on_time(), -600..=300).pairs(|a, b| (*a, *b))),
        show("early", on_time().window(tumbling).early_results(long).count()),
        show("early panes", on_time().window(sliding).early_results(long).count()),
        show("late", late().window(tumbling).allowed_lateness(minutes(1)).process(list)),
        show("late panes", late().window(sliding).allowed_lateness(minutes(1)).count()),
        show("late sessions", late().window(short_sessions).allowed_lateness(minutes(1)).count()),
        on_the_clock("clock", on_time().window(Tumbling::new(long).processing_time()).count()),
        on_the_clock("clock panes", on_time().window(ages).count()),
        on_the_clock("clock gap", on_time().window(Session::new(long).processing_time()).count()),
    ]
}

/// Declares the job. It also collects the times that it reads.
fn declare(env: &Env, world: &World) -> Results<i64> {
    env.set("pipeline.max-parallelism", 4);
    let ordered = world.ordered.clone();
    let with_late = env.source(ordered.event_time(|it| *it, Watermarks::ascending().per_record()));
    let with_late = with_late.name("ordered");
    let times = with_late.clone().filter(|time| time % 100 == 0);
    let mut lines = count_windows(&times);
    lines.extend(time_windows(&times, &with_late));

    // These have ids by position.
    lines.push(by_key(&times).reduce(|a, b| a / 2 + b).map(|it| format!("reduce {it}")));
    lines.push(by_key(&times).sum(|time| *time).map(|it| format!("sum {it:?}")));
    lines.push(by_key(&times).sum(|time| *time as f64).map(|it| format!("float sum {it:?}")));
    lines.push(by_key(&times).min(|time| *time).map(|it| format!("min {it:?}")));
    lines.push(by_key(&times).fold(0, |odd, it| *odd ^= it).map(|it| format!("fold {it:?}")));

    let updates = env.items([100, 200]).name("finished");
    let ruled = times.clone().with_broadcast(updates, |sum: &mut i64, add| *sum += add);
    let ruled = ruled.process(|time, sum, context| {
        if time >= HALF {
            context.emit((time, *sum));
        }
        Ok(())
    });
    lines.push(show("broadcast", ruled));

    let held = world.held.clone();
    let replies = times.clone().async_map(Calls::ordered(100), move |time| {
        let held = held.clone();
        async move {
            while time == HALF - 1000 && held.load(Ordering::SeqCst) {
                tokio::time::sleep(millis(2)).await;
            }
            Fallible::Ok(time)
        }
    });
    lines.push(show("ordered calls", replies));

    let untimed = env.source(world.partitioned.clone()).name("partitioned").map(|time| time);
    let timed = untimed.assign_event_time(|time| *time, Watermarks::bounded(seconds(4)));
    let timed = by_key(&timed.uid("timestamps")).window(Tumbling::new(seconds(1)));
    lines.push(show("timed in mid-stream", timed.count()));

    let held = world.held.clone();
    let items = env.items(0..ITEMS).name("items").inspect(move |_| {
        if held.load(Ordering::SeqCst) {
            std::thread::sleep(millis(1));
        }
    });
    lines.push(show("sum of items", items.count_window_all(ITEMS).sum(|item| *item)));

    let lines = lines.into_iter().reduce(DataStream::union).unwrap();
    lines.sink(world.ledger.clone()).uid("ledger");
    times.collect()
}

/// Runs the job without a break, and gives its output. Halfway it leaves a `savepoint` and a
/// `checkpoint` in `folder`.
fn run_past_snapshots(folder: &Path) -> Vec<String> {
    let (world, checkpoints) = (World::at_half(), tempdir().unwrap());
    world.held.store(true, Ordering::SeqCst);
    let env = env_in(&checkpoints, &["parallelism.default=2"]);
    let _times = declare(&env, &world);
    let job = env.start("more state").unwrap();
    let half = HALF as u64 / 100;
    for (source, records) in [("ordered", half), ("partitioned", half), ("finished", 2)] {
        let read = || job.report().operator(source).unwrap().records_out;
        eventually("the first half is read", || read() == records);
    }
    std::fs::rename(job.savepoint(folder).unwrap(), folder.join("savepoint")).unwrap();
    job.checkpoint().unwrap();
    let checkpoint = chainring_checkpoint::open(&checkpoints).unwrap();
    copy_files(checkpoint.folder().unwrap(), &folder.join("checkpoint"));
    world.held.store(false, Ordering::SeqCst);
    world.end_input();
    job.wait().unwrap();
    world.output()
}

#[test]
fn snapshots_of_format_1_and_of_today_restore_under_any_plan() {
    let today = tempdir().unwrap();
    let expected = run_past_snapshots(today.path());
    let released =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/jobs/recovery/format-1/more-state");
    let plans = [
        &["parallelism.default=2"][..],
        &["parallelism.default=1"],
        &["parallelism.default=3", "pipeline.operator-chaining.enabled=false"],
    ];
    for (folder, plan) in
        [&released, today.path()].into_iter().flat_map(|it| plans.map(|plan| (it, plan)))
    {
        for is_savepoint in [false, true] {
            let (world, checkpoints) = (World::at_half(), tempdir().unwrap());
            let env = env_in(&checkpoints, plan);
            if is_savepoint {
                env.set("execution.state-recovery.path", folder.join("savepoint").display());
            } else {
                copy_files(&folder.join("checkpoint"), &checkpoints.path().join("chk-2"));
            }
            let times = declare(&env, &world);
            world.end_input();
            env.execute("more state").unwrap();
            assert_eq!(world.output(), expected, "{folder:?} {plan:?} {is_savepoint}");
            assert_eq!(sorted(times), Vec::from_iter((HALF..END).step_by(100)));
        }
    }
}
