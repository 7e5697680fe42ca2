//! Watermarks across tasks, restarts and submissions.

use std::fs;
use std::ops::Range;

use crate::support::*;

const COUNT_TIMES: &str = "flink-trials count-times in out -p 2";

/// Adds a folder at once, with a file for each of these seconds that has each of its milliseconds.
fn add_seconds(dir: &WorkDir, name: &str, seconds: Range<u64>) {
    let hidden = dir.path("in").join(format!(".{name}"));
    fs::create_dir_all(&hidden).unwrap();
    for second in seconds {
        let times = (second * 1000..(second + 1) * 1000).map(|time| format!("{time}\n"));
        fs::write(hidden.join(format!("{second:04}")), times.collect::<String>()).unwrap();
    }
    fs::rename(hidden, dir.path("in").join(name)).unwrap();
}

/// Waits until so many windows have fired, each with all of its records.
#[track_caller]
fn await_whole_windows(dir: &WorkDir, job: &Job, count: usize) {
    job.until("windows", || {
        let counts = dir.lines("out");
        assert!(counts.iter().all(|it| it == "1000"), "{counts:?}");
        (counts.len() >= count).then_some(())
    });
}

fn late_records(job: &Job) -> u64 {
    let totals = job.get("/accumulators")["user-task-accumulators"].take();
    let late = totals.as_array().into_iter().flatten().find(|it| it["name"] == "count.lateRecords");
    late.map_or(0, |it| it["value"].as_str().unwrap().parse().unwrap())
}

#[test]
#[ignore = "needs a Flink cluster"]
fn records_in_order_are_never_late_through_idle_spells_a_restart_and_a_restore() {
    let (dir, mut next) = (WorkDir::new(), 0);
    // Between two rounds all is read, so one subtask of the source is idle.
    let mut feed = |job: &Job, rounds: &[u64]| {
        for files in rounds {
            add_seconds(&dir, &format!("{next:04}"), next..next + files);
            next += files;
            await_whole_windows(&dir, job, next as usize - 1);
        }
    };
    fs::create_dir(dir.path("in")).unwrap();
    let job = dir.submit(COUNT_TIMES);
    feed(&job, &[2, 1, 1, 3, 1]);
    signal("KILL", &all_workers()[0]);
    feed(&job, &[1, 2, 1]);
    assert_eq!(job.failures().len(), 1);
    job.stop(&dir);

    let job = dir.submit(COUNT_TIMES);
    feed(&job, &[2, 1, 1]);
    assert_eq!((late_records(&job), job.failures().len()), (0, 0));
}

#[test]
#[ignore = "needs a Flink cluster"]
fn watermarks_are_reset_once_and_not_at_a_later_restart() {
    let dir = WorkDir::new();
    add_seconds(&dir, "a", 100..102);
    let job = dir.submit(COUNT_TIMES);
    await_whole_windows(&dir, &job, 1);
    drop(job);

    let before = dir.lines("out").len();
    let job =
        dir.submit(&format!("{COUNT_TIMES} -Dchainring.state-recovery.reset-watermarks=true"));
    add_seconds(&dir, "b", 50..52);
    await_whole_windows(&dir, &job, before + 1);
    job.checkpoint();

    signal("KILL", &all_workers()[0]);
    job.survive(1, "killed");
    job.checkpoint();
    add_seconds(&dir, "c", 10..11);
    job.until("late records", || (late_records(&job) == 1000).then_some(()));
}
