//! The commits of staged output, through crashes and restores.

use std::fs;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use chainring_chain::{END_OF_TIME, Permanent, Subtask};
use chainring_connectors::{JsonLines, Parquet, STAGED_FAIL_POINTS};
use chainring_operators::sink::{Sink, SinkWriter};

use crate::driver::{Folder, records};
use crate::rows::*;

fn sink(output: &Path) -> Parquet<Sale> {
    Parquet::new(output).folders_by_fields(["country"])
}

fn writer(output: &Path) -> <Parquet<Sale> as Sink<Sale>>::Writer {
    sink(output).writer(&subtask(0, 1)).unwrap()
}

fn write_all(writer: &mut impl SinkWriter<Sale>, sales: &[Sale]) {
    sales
        .iter()
        .for_each(|sale| writer.write(sale.clone(), Some(i64::from(sale.id) * 200)).unwrap());
}

fn committed(output: &Path) -> Vec<Sale> {
    sorted(records(Parquet::new(output)))
}

fn hidden(folder: &Folder) -> Vec<std::path::PathBuf> {
    let is_hidden =
        |path: &std::path::PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with('.');
    files(&folder.path("")).into_iter().filter(is_hidden).collect()
}

/// Writes twelve sales with a checkpoint after every two, and is killed at a fail point on the way.
/// `between` is called while the job is down. Fail points are process-wide, so this one is armed for
/// this thread alone.
pub fn crash_and_resume(output: &Path, point: &str, pass: usize, between: impl FnOnce()) {
    static ARMING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let (_alone, thread, passes) =
        (ARMING.lock(), std::thread::current().id(), AtomicUsize::new(0));
    let crash = move || {
        if std::thread::current().id() == thread && passes.fetch_add(1, Ordering::Relaxed) == pass {
            resume_unwind(Box::new(()));
        }
    };
    fail::cfg_callback(point, crash).unwrap();
    let mut state = (0, Vec::new());
    let mut attempt = || {
        let sink = Parquet::<Sale>::new(output)
            .folders_by_time("%s")
            .folders_by_fields(["country"])
            .success_marker();
        // A killed process runs no destructor.
        let mut writer = ManuallyDrop::new(sink.writer(&subtask(0, 1)).unwrap());
        commit::<Sale, _>(&mut *writer, &state.1).unwrap();
        if state.0 == 12 {
            // A job that had reached its end takes no further checkpoint.
            return SinkWriter::<Sale>::checkpoint_complete(&mut *writer).unwrap();
        }
        loop {
            let next = (state.0 + 2).min(12);
            write_all(&mut *writer, &sales(12)[state.0..next]);
            SinkWriter::<Sale>::watermark(
                &mut *writer,
                if next == 12 { END_OF_TIME } else { next as i64 * 200 - 1 },
            )
            .unwrap();
            let (ready, all) = prepare::<Sale, _>(&mut *writer, next == 12);
            state = (next, all);
            commit::<Sale, _>(&mut *writer, &ready).unwrap();
            SinkWriter::<Sale>::checkpoint_complete(&mut *writer).unwrap();
            if next == 12 {
                break;
            }
        }
    };
    let crashed = catch_unwind(AssertUnwindSafe(&mut attempt)).is_err();
    assert!(crashed || pass > 0, "{point} was never reached");
    fail::remove(point);
    between();
    attempt();
}

#[test]
fn a_crash_at_any_step_loses_and_repeats_nothing_though_a_consumer_takes_the_files() {
    // The last point is shared with the sink that writes in place, whose own test arms it.
    for (&point, pass) in
        STAGED_FAIL_POINTS[..8].iter().flat_map(|point| [0, 1, 2, 4, 7].map(|pass| (point, pass)))
    {
        let (folder, mut taken) = (Folder::new(), Vec::new());
        let parts = || {
            Vec::from_iter(
                files(&folder.path(""))
                    .into_iter()
                    .filter(|it| it.extension().is_some_and(|it| it == "parquet")),
            )
        };
        let mut take = || {
            for part in parts() {
                taken.extend(records(Parquet::<Sale>::new(&part)));
                fs::remove_file(part).unwrap();
            }
        };
        crash_and_resume(&folder.path(""), point, pass, &mut take);
        take();
        assert_eq!(sorted(taken), sales(12), "{point} {pass}");
        assert_eq!(
            files(&folder.path("")),
            ["0", "1", "2"].map(|it| folder.path(it).join("_SUCCESS")),
            "{point} {pass}"
        );
    }
}

#[test]
fn a_restore_commits_what_its_checkpoint_had_and_only_once() {
    let folder = Folder::new();
    let (out, all) = (&folder.path(""), sales(9));
    let mut first = writer(out);
    let states = Vec::from_iter(all.chunks(3).map(|some| {
        write_all(&mut first, some);
        checkpoint::<Sale, _>(&mut first, false)
    }));
    drop(first);
    for _restart in 0..2 {
        commit::<Sale, _>(&mut writer(out), &states[1]).unwrap();
        assert_eq!(committed(out), all[..6]);
    }
    // Another format takes over, and sweeps.
    let mut plain = JsonLines::<Sale>::new(out).writer(&subtask(0, 1)).unwrap();
    commit::<Sale, _>(&mut plain, &states[1]).unwrap();
    checkpoint::<Sale, _>(&mut plain, true);
    assert_eq!((committed(out), hidden(&folder)), (all[..6].to_vec(), vec![]));

    let error = commit::<Sale, _>(&mut writer(out), &states[2]).unwrap_err();
    assert!(
        error.is::<Permanent>() && error.to_string().contains("records would be lost"),
        "{error}"
    );
    fs::write(error.to_string().rsplit(' ').next().unwrap(), "").unwrap();
    commit::<Sale, _>(&mut writer(out), &states[2]).unwrap();
}

#[test]
fn a_savepoint_whose_parts_were_finished_later_adds_nothing() {
    let folder = Folder::new();
    let (out, all) = (&folder.path(""), sales(6));
    let mut first = writer(out);
    write_all(&mut first, &all[..3]);
    let savepoint = checkpoint::<Sale, _>(&mut first, false);
    write_all(&mut first, &all[3..]);
    checkpoint::<Sale, _>(&mut first, true);
    commit::<Sale, _>(&mut writer(out), &savepoint).unwrap();
    assert_eq!(committed(out), all);
}

#[test]
fn starts_from_earlier_and_later_snapshots_give_no_row_of_a_part_twice() {
    let folder = Folder::new();
    let (out, all) = (&folder.path("out"), sales(12));
    let mut first = writer(out);
    let states = Vec::from_iter(all.chunks(3).map(|some| {
        write_all(&mut first, some);
        checkpoint::<Sale, _>(&mut first, false)
    }));
    for (state, rows) in [(1, 6), (0, 6), (2, 9)] {
        let mut elsewhere = writer(&folder.path("other"));
        commit::<Sale, _>(&mut elsewhere, &states[state]).unwrap();
        checkpoint::<Sale, _>(&mut elsewhere, false);
        assert_eq!(committed(out), all[..rows]);
    }
    checkpoint::<Sale, _>(&mut first, true);
    assert_eq!(committed(out), all);
}

#[test]
fn a_restore_follows_an_output_that_has_moved_and_finds_damage() {
    let folder = Folder::new();
    let mut first = writer(&folder.path("old"));
    write_all(&mut first, &sales(3));
    let state = checkpoint::<Sale, _>(&mut first, false);
    fs::rename(folder.path("old"), folder.path("new")).unwrap();

    let chunk = &hidden(&folder)[0];
    let mut bytes = fs::read(chunk).unwrap();
    let flip = |bytes: &mut Vec<u8>| {
        bytes[100] ^= 1;
        fs::write(chunk, bytes).unwrap();
    };
    flip(&mut bytes);
    let error = commit::<Sale, _>(&mut writer(&folder.path("new")), &state).unwrap_err();
    assert!(error.to_string().contains("is gone or damaged"), "{error}");
    flip(&mut bytes);
    commit::<Sale, _>(&mut writer(&folder.path("new")), &state).unwrap();
    assert_eq!(committed(&folder.path("new")), sales(3));
}

#[test]
fn what_is_staged_goes_when_its_parts_are_committed() {
    let folder = Folder::new();
    let mut writer = sink(&folder.path("")).roll_size(3000).writer(&subtask(0, 1)).unwrap();
    for some in sales(300).chunks(3) {
        write_all(&mut writer, some);
        checkpoint::<Sale, _>(&mut writer, false);
        assert!(hidden(&folder).len() < 10);
    }
    assert!(committed(&folder.path("")).len() > 270);
}

#[test]
fn without_checkpoints_a_failure_commits_what_was_prepared_and_leaves_nothing_hidden() {
    let folder = Folder::new();
    let mut writer = sink(&folder.path("")).writer(&Subtask::new(0, 1)).unwrap();
    write_all(&mut writer, &sales(4));
    prepare::<Sale, _>(&mut writer, false);
    write_all(&mut writer, &[sale(9, "DE")]);
    drop(writer);
    assert_eq!((committed(&folder.path("")), hidden(&folder)), (sales(4), vec![]));
}
