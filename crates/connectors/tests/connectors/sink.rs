use std::fs;
use std::path::Path;
use std::time::Duration;

use chainring_chain::{Permanent, Subtask};
use chainring_connectors::TextLines;
use chainring_operators::sink::{Prepared, Sink, SinkWriter};

use crate::driver::{Folder, stored};

type Writer = <TextLines as Sink<u32>>::Writer;
type Commit = <Writer as SinkWriter<u32>>::Commit;

fn subtask(job: &str, checkpointing: bool) -> Subtask {
    let mut subtask = Subtask::new(0, 1);
    (subtask.job, subtask.checkpointing) = (job.to_owned(), checkpointing);
    subtask
}

fn sink(folder: &Folder) -> TextLines {
    TextLines::new(folder.path("")).roll_after(Duration::MAX)
}

/// A writer of numbers, with the record type fixed once.
struct Numbers(Box<dyn SinkWriter<u32, Commit = Commit>>);

impl Numbers {
    fn new(sink: &TextLines, subtask: Subtask) -> Self {
        Self(Box::new(Sink::<u32>::writer(sink, &subtask).unwrap()))
    }

    fn write(&mut self, numbers: impl IntoIterator<Item = u32>) {
        numbers.into_iter().for_each(|n| self.0.write(n, Some(n.into())).unwrap());
    }

    /// The ready and the unfinished output.
    fn prepare(&mut self, last: bool) -> (Vec<Commit>, Vec<Commit>) {
        let mut prepared = Prepared::new(last);
        self.0.prepare(&mut prepared).unwrap();
        stored(&prepared.into_parts())
    }

    fn commit(&mut self, commits: &[Commit]) {
        commits.iter().for_each(|commit| self.0.commit(commit.clone()).unwrap());
    }

    #[track_caller]
    fn refusal(&mut self, commit: &Commit) -> String {
        let error = self.0.commit(commit.clone()).unwrap_err();
        assert!(error.is::<Permanent>(), "{error}");
        error.to_string()
    }

    fn finish(mut self) {
        let (ready, unfinished) = self.prepare(true);
        assert!(unfinished.is_empty());
        self.commit(&ready);
        self.0.checkpoint_complete().unwrap();
    }
}

/// The contents of the visible files in order, and the number of hidden ones.
fn contents(directory: &Path) -> (Vec<String>, usize) {
    let entries = walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().flatten();
    let (hidden, visible): (Vec<_>, Vec<_>) = entries
        .filter(|entry| entry.file_type().is_file())
        .partition(|entry| entry.file_name().to_string_lossy().starts_with('.'));
    (
        visible.iter().map(|file| std::fs::read_to_string(file.path()).unwrap()).collect(),
        hidden.len(),
    )
}

#[track_caller]
fn assert_holds(folder: &Folder, visible: &[&str], hidden: usize) {
    let mut found = contents(&folder.path(""));
    found.0.sort();
    assert_eq!(found, (visible.iter().map(|&text| text.to_owned()).collect(), hidden));
}

#[test]
fn a_file_stays_open_across_checkpoints_and_a_restore_cuts_it() {
    let folder = Folder::new();
    let mut writer = Numbers::new(&sink(&folder), subtask("job", true));
    let mut checkpoints = Vec::new();
    for number in 1..=3 {
        writer.write([number]);
        let (ready, unfinished) = writer.prepare(false);
        assert!(ready.is_empty());
        checkpoints.push(unfinished);
    }
    drop(writer);
    assert_holds(&folder, &[], 1);

    for _restart in 0..2 {
        Numbers::new(&sink(&folder), subtask("job", true)).commit(&checkpoints[1]);
        assert_holds(&folder, &["1\n2\n"], 1);
    }
    Numbers::new(&sink(&folder), subtask("job", true)).finish();
    assert_holds(&folder, &["1\n2\n"], 0);
}

#[test]
fn a_file_that_lost_its_data_is_not_committed() {
    let folder = Folder::new();
    let mut writer = Numbers::new(&sink(&folder), subtask("job", true));
    writer.write([1]);
    let (mut ready, _) = writer.prepare(true);
    let hidden = std::fs::read_dir(folder.path("")).unwrap().next().unwrap().unwrap();
    std::fs::write(hidden.path(), "").unwrap();
    let error = writer.0.commit(ready.remove(0)).unwrap_err().to_string();
    assert!(error.contains("has 0 bytes, but 2 were written"), "{error}");
}

#[test]
fn a_missing_part_fails_its_writer() {
    let folder = Folder::new();
    let mut writer = Numbers::new(&sink(&folder), subtask("job", true));
    writer.write([1]);
    let (ready, _) = writer.prepare(true);
    std::fs::remove_dir_all(folder.path("")).unwrap();
    let error = writer.0.commit(ready[0].clone()).unwrap_err().to_string();
    assert!(error.contains("something has removed it"), "{error}");
}

/// Writes an ended part and an unfinished one, and gives a checkpoint's commits.
fn two_parts(directory: &Path) -> (Numbers, Vec<Commit>) {
    let mut writer = Numbers::new(&TextLines::new(directory).roll_size(4), subtask("job", true));
    writer.write(1..=3);
    let (ready, unfinished) = writer.prepare(false);
    (writer, [ready, unfinished].concat())
}

fn remove_files(folder: &Folder, prefix: &str) {
    for entry in std::fs::read_dir(folder.path("")).unwrap().flatten() {
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            std::fs::remove_file(entry.path()).unwrap();
        }
    }
}

#[test]
fn a_restore_is_refused_if_a_part_has_gone_before_its_commit_until_the_loss_is_accepted() {
    let folder = Folder::new();
    let (_, checkpoint) = two_parts(&folder.path(""));
    remove_files(&folder, ".");

    let mut restored = Numbers::new(&sink(&folder), subtask("job", true));
    let refusals = Vec::from_iter(checkpoint.iter().map(|commit| restored.refusal(commit)));
    assert!(refusals.iter().all(|it| it.contains("records would be lost")), "{refusals:?}");

    std::fs::write(refusals[0].split_once("create the empty file ").unwrap().1, "").unwrap();
    restored.commit(&checkpoint);
    restored.finish();
    assert_holds(&folder, &[], 0);
}

#[test]
fn committed_parts_may_be_taken_away_between_any_two_starts() {
    let folder = Folder::new();
    let (mut writer, checkpoint) = two_parts(&folder.path(""));
    writer.commit(&checkpoint[..1]);
    writer.0.checkpoint_complete().unwrap();
    for _restart in 0..2 {
        remove_files(&folder, "part-");
        writer = Numbers::new(&sink(&folder), subtask("job", true));
        writer.commit(&checkpoint);
    }

    writer.write([4]);
    let (last, _) = writer.prepare(true);
    writer.commit(&last);
    writer.0.checkpoint_complete().unwrap();
    assert_holds(&folder, &["4\n"], 0);
    remove_files(&folder, "part-");
    Numbers::new(&sink(&folder), subtask("job", true)).commit(&last);
}

#[test]
fn a_restore_follows_an_output_directory_that_has_moved() {
    let folder = Folder::new();
    let (_, checkpoint) = two_parts(&folder.path("out"));
    std::fs::rename(folder.path("out"), folder.path("results")).unwrap();
    let restore = |name| Numbers::new(&TextLines::new(folder.path(name)), subtask("job", true));
    assert!(restore("out").refusal(&checkpoint[0]).contains("is gone"));

    let mut restored = restore("results");
    restored.commit(&checkpoint);
    restored.finish();
    assert_eq!(contents(&folder.path("results")), (vec!["1\n2\n".into(), "3\n".into()], 0));
}

#[test]
fn a_checkpoint_is_refused_once_a_start_from_an_earlier_one_has_cut_its_part() {
    let folder = Folder::new();
    let mut writer = Numbers::new(&sink(&folder), subtask("job", true));
    let [earlier, later] = [1, 2].map(|number| {
        writer.write([number]);
        writer.prepare(false).1
    });
    Numbers::new(&sink(&folder), subtask("job", true)).commit(&earlier);

    let mut restored = Numbers::new(&sink(&folder), subtask("job", true));
    assert!(restored.refusal(&later[0]).contains("has 2 bytes, but 4 were written"));
    remove_files(&folder, "part-");
    assert!(restored.refusal(&later[0]).contains("is gone"));
}

#[test]
fn a_sweep_takes_only_this_jobs_left_overs() {
    let folder = Folder::new();
    let current = subtask("job", true);
    for owner in [subtask("job", true), subtask("job2", true), current.clone()] {
        let mut writer = Numbers::new(&sink(&folder), owner);
        writer.write([1]);
        writer.prepare(false);
    }
    assert_holds(&folder, &[], 3);
    Numbers::new(&sink(&folder), current).finish();
    assert_holds(&folder, &[], 2);
}

#[test]
fn a_late_sweep_spares_the_attempt_that_has_taken_over() {
    let folder = Folder::new();
    let mut fenced = Numbers::new(&sink(&folder), subtask("job", true));
    fenced.prepare(false);
    let mut newer = Numbers::new(&sink(&folder), subtask("job", true));
    newer.write([1]);
    newer.prepare(false);
    fenced.0.checkpoint_complete().unwrap();
    newer.finish();
    assert_holds(&folder, &["1\n"], 0);
}

#[test]
fn a_fenced_writer_cannot_add_to_a_part_whose_restore_has_begun() {
    let folder = Folder::new();
    let mut fenced = Numbers::new(&sink(&folder), subtask("job", true));
    fenced.write([1]);
    let (_, unfinished) = fenced.prepare(false);
    // A folder under the part's name stops the restore between its cut and its rename.
    let visible = serde_json::to_value(&unfinished[0]).unwrap()["visible"].take();
    let obstacle = folder.path(visible.as_str().unwrap());
    fs::create_dir(&obstacle).unwrap();
    let mut newer = Numbers::new(&sink(&folder), subtask("job", true));
    newer.0.commit(unfinished[0].clone()).unwrap_err();

    fenced.write([2]);
    fenced.0.prepare(&mut Prepared::new(false)).unwrap_err();
    fs::remove_dir(obstacle).unwrap();
    newer.commit(&unfinished);
    assert_eq!(contents(&folder.path("")).0, ["1\n"]);
}

#[test]
fn without_checkpoints_a_failure_leaves_nothing_hidden() {
    let folder = Folder::new();
    let mut writer = Numbers::new(&sink(&folder).roll_size(6), subtask("job", false));
    writer.write([1]);
    writer.prepare(false);
    writer.write(2..=9);
    drop(writer);
    assert_holds(&folder, &["1\n"], 0);
}

#[test]
fn parts_roll_by_size_and_age_and_are_never_empty() {
    let folder = Folder::new();
    let sink = sink(&folder).roll_size(4).roll_after(Duration::ZERO);
    let mut writer = Numbers::new(&sink, subtask("job", true));
    writer.write(1..=5);
    let (ready, _) = writer.prepare(false);
    assert_holds(&folder, &[], 3);
    writer.commit(&ready);
    writer.finish();
    assert_eq!(contents(&folder.path("")).0, ["1\n2\n", "3\n4\n", "5\n"]);
}

#[test]
fn writers_alike_in_every_way_do_not_collide() {
    let (folder, subtask) = (Folder::new(), subtask("job", true));
    for number in [1, 2] {
        let mut writer = Numbers::new(&sink(&folder), subtask.clone());
        writer.write([number]);
        writer.finish();
    }
    assert_holds(&folder, &["1\n", "2\n"], 0);
}

#[test]
fn folders_follow_event_time() {
    let folder = Folder::new();
    let mut writer = Numbers::new(&sink(&folder).folders_by_time("%Y/m=%M"), subtask("job", true));
    writer.write([1, 60_000, 59_999]);
    writer.finish();
    assert_eq!(contents(&folder.path("1970/m=00")).0, ["1\n59999\n"]);
    assert_eq!(contents(&folder.path("1970/m=01")).0, ["60000\n"]);
}

#[test]
fn records_without_a_time_on_the_calendar_go_to_the_folder_of_now() {
    let (folder, before) = (Folder::new(), jiff::Timestamp::now().as_second());
    let mut writer = Numbers::new(&sink(&folder).folders_by_time("%s"), subtask("job", true));
    writer.0.write(1, None).unwrap();
    writer.0.write(2, Some(i64::MAX)).unwrap();
    writer.finish();
    let seconds = before..=jiff::Timestamp::now().as_second();
    let parts = seconds.flat_map(|second| contents(&folder.path(&second.to_string())).0);
    assert_eq!(String::from_iter(parts), "1\n2\n");
}

#[test]
fn a_sink_that_cannot_work_says_why() {
    let folder = Folder::new();
    for (sink, expected) in [
        (sink(&folder).folders_by_time("../%Y"), "relative folders"),
        (sink(&folder).folders_by_time("%J"), "gives no name"),
        (sink(&folder).rate(1.0), "`rate` is an option for reading"),
        (TextLines::stdout().roll_size(1), "not for `stdout()`"),
        (TextLines::new(folder.file("file", "")), "it is a file"),
        // Not even root can make a file there.
        #[cfg(target_os = "linux")]
        (TextLines::new("/proc"), "cannot write to the output directory /proc"),
    ] {
        let error = Sink::<u32>::writer(&sink, &subtask("job", true)).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

/// The system reports lost data once, and a second sync succeeds.
#[test]
#[cfg(target_os = "linux")]
fn a_part_whose_sync_has_failed_is_never_prepared() {
    let folder = Folder::new();
    let mut writer = Numbers::new(&sink(&folder), subtask("job", true));
    writer.write([1]);
    writer.prepare(false);
    let part = std::fs::read_dir(folder.path("")).unwrap().next().unwrap().unwrap().path();

    // It takes every write, and refuses a sync.
    std::fs::remove_file(&part).unwrap();
    std::os::unix::fs::symlink("/dev/null", &part).unwrap();
    writer.write([2]);
    assert!(writer.0.prepare(&mut Prepared::new(false)).is_err());

    std::fs::remove_file(&part).unwrap();
    std::fs::write(&part, "1\n\0\0").unwrap();
    assert!(writer.0.prepare(&mut Prepared::new(false)).is_err());
    assert!(writer.0.flush().is_err());
}

/// Fail points are process-wide, so they are armed for this thread alone by a callback.
#[test]
fn a_crash_at_any_step_loses_and_repeats_nothing() {
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
    use std::sync::atomic::{AtomicUsize, Ordering};

    for (&point, pass) in chainring_connectors::FAIL_POINTS.iter().flat_map(|p| [(p, 0), (p, 1)]) {
        let (thread, passes) = (std::thread::current().id(), AtomicUsize::new(0));
        let crash = move || {
            if std::thread::current().id() == thread
                && passes.fetch_add(1, Ordering::Relaxed) == pass
            {
                resume_unwind(Box::new(()));
            }
        };
        fail::cfg_callback(point, crash).unwrap();

        let folder = Folder::new();
        let mut checkpoint = (0, Vec::new());
        let mut attempt = || {
            // A killed process runs no destructor.
            let writer = Numbers::new(&sink(&folder).roll_size(6), subtask("job", true));
            let mut writer = std::mem::ManuallyDrop::new(writer);
            writer.commit(&checkpoint.1);
            loop {
                let next = (checkpoint.0 + 2).min(10);
                writer.write(checkpoint.0..next);
                let (ready, unfinished) = writer.prepare(next == 10);
                checkpoint = (next, [ready.clone(), unfinished].concat());
                writer.commit(&ready);
                writer.0.checkpoint_complete().unwrap();
                if next == 10 {
                    break;
                }
            }
        };
        let crashed = catch_unwind(AssertUnwindSafe(&mut attempt)).is_err();
        assert!(crashed || pass > 0, "{point} was never reached");
        fail::remove(point);
        attempt();

        let (visible, hidden) = contents(&folder.path(""));
        let mut lines: Vec<_> = visible.iter().flat_map(|part| part.lines()).collect();
        lines.sort_unstable();
        assert_eq!((lines.concat(), hidden), ("0123456789".to_owned(), 0), "{point}");
    }
}
