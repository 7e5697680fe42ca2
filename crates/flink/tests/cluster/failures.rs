//! Cancels, kills and panics.

use crate::support::*;

/// Ours are the files and threads with the product's name.
fn assert_nothing_is_left() {
    let is_ours = |name: &String| name.starts_with("chainring");
    eventually("the last worker to go", || all_workers().is_empty().then_some(()));
    eventually("the last file to go", || {
        (!names_in(variable("FLINK_TMP")).iter().any(is_ours)).then_some(())
    });
    for pid in task_managers() {
        let name = |thread: &String| status_of(&format!("{pid}/task/{thread}"), "Name");
        let threads = || names_in(format!("/proc/{pid}/task"));
        eventually("the last thread to go", || {
            (!threads().iter().filter_map(name).any(|it| is_ours(&it))).then_some(())
        });
    }
}

#[test]
#[ignore = "needs a Flink cluster and ../shared"]
fn cancels_and_resubmits_of_two_builds_leave_nothing_behind() {
    let dir = WorkDir::new();
    let builds = ["flink-trials endless", &format!("{} --rate 1", dir.rollup())].map(|line| {
        dir.run(&format!("{line} --flink-jar job.jar"));
        let uploaded =
            rest("/jars/upload", &["-F", &format!("jarfile=@{}", dir.path("job.jar").display())]);
        format!("/jars/{}", uploaded["filename"].as_str().unwrap().rsplit('/').next().unwrap())
    });
    let submit = |jar: &String| {
        let started = rest(&format!("{jar}/run"), &["-d", "{}"]);
        Job(started["jobid"].as_str().unwrap_or_else(|| panic!("{started}")).to_owned())
    };
    let sockets = || -> usize {
        let unix = std::fs::read_to_string("/proc/net/unix").unwrap();
        unix.lines().filter(|line| line.contains(&variable("FLINK_TMP"))).count()
    };
    for round in 0..10 {
        let jobs = builds.each_ref().map(submit);
        // Every other round is cancelled while it starts.
        for job in jobs.iter().filter(|_| round % 2 == 0) {
            job.until("running tasks", || {
                (job.get("")["status-counts"]["RUNNING"] == 2).then_some(())
            });
            assert_eq!(job.failures(), [""; 0]);
            assert!(sockets() > 0 && !all_workers().is_empty());
        }
    }
    builds.iter().for_each(|jar| drop(rest(jar, &["-X", "DELETE"])));
    assert_nothing_is_left();
    assert_eq!(sockets(), 0);
}

#[test]
#[ignore = "needs a Flink cluster"]
fn staged_files_and_their_markers_go_through_a_kill() {
    let (dir, minute) = (WorkDir::new(), |minute| format!("out/1970-01-01-000{minute}"));
    let job = dir.submit("flink-trials folders out -p 3");
    job.until("a marker", || dir.path(&minute(0)).join("_SUCCESS").exists().then_some(()));
    signal("KILL", &all_workers()[0]);
    job.reach("FINISHED");
    assert!(!job.failures().is_empty());
    for at in 0..10 {
        assert!(dir.path(&minute(at)).join("_SUCCESS").exists(), "{at}");
        for odd in 0..2 {
            let numbers = (60 * at..60 * (at + 1)).filter(|n| n % 2 == odd);
            let mut expected = Vec::from_iter(numbers.map(|n| format!(r#"{{"n":{n}}}"#)));
            expected.sort();
            assert_eq!(dir.lines(&format!("{}/odd={odd}", minute(at))), expected);
        }
    }
    assert_eq!(names_in(dir.path("out")).iter().find(|name| name.starts_with('.')), None);
}

fn await_task_managers(count: u64) {
    eventually("TaskManagers", || (rest("/overview", &[])["taskmanagers"] == count).then_some(()));
}

#[test]
#[ignore = "needs a Flink cluster and ../shared"]
fn killed_workers_and_a_killed_task_manager_change_no_output() {
    let (dir, doomed) = (WorkDir::new(), Daemon::start("taskmanager"));
    let rollup = dir.rollup();
    dir.run(&format!("{rollup} --output expected"));
    await_task_managers(3);
    // It needs all three.
    let job = dir.submit(&format!("{rollup} --output out --rate 20 -p 5"));
    job.until("results", || names_in(dir.path("out")).pop());
    job.checkpoint();

    let doomed_workers = || workers_of(&doomed.0.id().to_string());
    signal("KILL", &doomed_workers()[0]);
    job.until("a failure", || job.failures().pop());
    job.checkpoint();

    let orphans = doomed_workers();
    drop(doomed);
    assert!(!orphans.is_empty());
    eventually("orphans to go", || orphans.iter().all(|pid| is_gone(pid)).then_some(()));
    let spare = Daemon::start("taskmanager");
    job.checkpoint();
    let failures = job.failures();
    assert!(failures.len() >= 2, "{failures:?}");

    // The file is one split.
    job.await_finished_subtasks(4);
    // The rate has kept the job from ending before the kills, and the rest need not take as long.
    let savepoint = job.stop(&dir);
    drop(spare);
    await_task_managers(2);
    dir.run_on_flink(&format!("{rollup} --output out -p 4 --from-savepoint {savepoint}"));
    dir.assert_same_output();
    assert_nothing_is_left();
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_frozen_worker_does_not_hold_up_a_cancel() {
    let dir = WorkDir::new();
    let job = dir.submit("flink-trials endless");
    job.checkpoint();
    all_workers().iter().for_each(|worker| signal("STOP", worker));
    drop(job);
    assert_nothing_is_left();
}

#[test]
#[ignore = "needs a Flink cluster"]
fn printing_is_harmless_and_a_panic_is_in_the_exception_history() {
    let (dir, panic) = (WorkDir::new(), "panicked: seven is too many");
    let mut command = dir.on_flink("flink-trials panic -Drestart-strategy=fixed-delay");
    assert_fails(
        &mut command,
        &["Flink restarts the job", "failed on Flink: operator `judge`", panic],
    );

    let jobs = rest("/jobs/overview", &[])["jobs"].take();
    let newest = jobs.as_array().unwrap().iter().max_by_key(|job| job["start-time"].as_i64());
    let failures = Job(newest.unwrap()["jid"].as_str().unwrap().to_owned()).failures();
    assert!(failures.len() == 2 && failures.iter().all(|it| it.contains(panic)), "{failures:?}");
    let output = |number| format!("{}/taskmanager-{number}.out", variable("FLINK_LOG_DIR"));
    let printed = [1, 2].map(|number| std::fs::read_to_string(output(number)).unwrap()).concat();
    assert!(printed.contains("main prints before") && printed.contains("record 6 is printed"));
}
