//! Followed files, under an engine whose clock the tests move.

mod growth;
mod identity;
mod random;
mod rotation;
mod versions;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::task::Waker;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::source::{Discovery, Poll, Source, SourceOutput, SourceReader, SplitId};
use tempfile::TempDir;

use crate::TextLines;
use crate::read::{FileSplit, SeenFiles};

const INTERVAL: Duration = Duration::from_millis(100);
const NONE: [&str; 0] = [];

thread_local! {
    /// What looks on this thread take for the time.
    pub(in crate::read) static CLOCK: Cell<Option<u64>> = const { Cell::new(None) };
}

fn follow(inbox: PathBuf) -> TextLines {
    TextLines::new(inbox).follow(INTERVAL)
}

/// It has had its first look, at an empty inbox.
fn lines() -> World<TextLines> {
    let mut world = World::new(follow);
    world.look();
    world
}

trait FileSource: Source<Split = FileSplit, Seen = SeenFiles> {}
impl<S: Source<Split = FileSplit, Seen = SeenFiles>> FileSource for S {}

/// What a checkpoint holds, with the output up to it.
#[derive(Clone)]
struct State<T> {
    seen: SeenFiles,
    split_count: usize,
    splits: BTreeMap<usize, FileSplit>,
    records: Vec<T>,
    rejected: Vec<String>,
}

/// A source that reads in a folder, and the writers that are at work there.
struct World<S: FileSource> {
    folder: TempDir,
    /// The part of the folder that writers use.
    inbox: String,
    /// It is far ahead of the real time, so that only the test moves it.
    now: Duration,
    restored_from: Option<Duration>,
    source: S,
    reader: S::Reader,
    state: State<S::Record>,
    /// The last answer of each split since it was revised.
    answers: BTreeMap<usize, Poll>,
}

fn stored<T: Data>(value: &T) -> T {
    rmp_serde::from_slice(&rmp_serde::to_vec_named(value).unwrap()).unwrap()
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_ref()).unwrap();
    packer.finish().unwrap()
}

impl<S: FileSource> World<S> {
    /// `source` gets the path of the inbox.
    fn new(source: impl FnOnce(PathBuf) -> S) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("in")).unwrap();
        let source = source(folder.path().join("in"));
        let (seen, splits) = Default::default();
        Self {
            folder,
            inbox: "in".to_owned(),
            now: UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(86_400),
            restored_from: None,
            reader: source.reader(&Subtask::new(0, 1)).unwrap(),
            source,
            state: State {
                seen,
                split_count: 0,
                splits,
                records: Vec::new(),
                rejected: Vec::new(),
            },
            answers: BTreeMap::new(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(&self.inbox).join(name)
    }

    fn put(&mut self, name: &str, bytes: &[u8], appends: bool) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut options = File::options();
        options.create(true).write(true).append(appends).truncate(!appends);
        let mut file = options.open(self.path(name)).unwrap();
        file.write_all(bytes).unwrap();
        self.now += Duration::from_micros(1);
        file.set_modified(UNIX_EPOCH + self.now).unwrap();
    }

    fn write(&mut self, name: &str, bytes: impl AsRef<[u8]>) {
        self.put(name, bytes.as_ref(), false);
    }

    fn append(&mut self, name: &str, bytes: impl AsRef<[u8]>) {
        self.put(name, bytes.as_ref(), true);
    }

    /// Writes a hidden file, and renames it some time later.
    fn deliver(&mut self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(".upload"), bytes).unwrap();
        let file = File::options().write(true).open(self.path(".upload")).unwrap();
        self.now += Duration::from_micros(1);
        file.set_modified(UNIX_EPOCH + self.now - Duration::from_secs(10 * 86_400)).unwrap();
        self.rename(".upload", name);
    }

    fn set_date(&self, name: &str, date: SystemTime) {
        File::open(self.path(name)).unwrap().set_modified(date).unwrap();
    }

    fn contents(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    fn try_look(&mut self) -> Fallible {
        self.now += INTERVAL;
        let state = &mut self.state;
        let (mut seen, mut found) = (stored(&state.seen), Discovery::after(state.split_count, 1));
        if let Some(time) = self.restored_from {
            found = found.restored(UNIX_EPOCH + time);
        }
        CLOCK.set(Some(self.now.as_nanos() as u64));
        self.source.discover(&mut seen, &mut found)?;
        state.seen = seen;
        let (added, revisions) = found.into_parts();
        for split in added {
            state.splits.insert(state.split_count, split);
            state.split_count += 1;
        }
        for (id, news) in revisions {
            if let Some(split) = state.splits.get_mut(&id.0) {
                self.reader.revise(id, split, stored(&news))?;
                self.answers.remove(&id.0);
            }
        }
        Ok(())
    }

    #[track_caller]
    fn look(&mut self) {
        self.try_look().unwrap();
    }

    fn take(&mut self, mut out: SourceOutput<S::Record>) {
        let (records, rejected) = out.take();
        self.state.records.extend(records);
        self.state.rejected.extend(rejected.iter().map(ToString::to_string));
    }

    /// Polls a split if an engine would, and tells whether it has more at once.
    fn poll(&mut self, id: usize, room: usize) -> bool {
        if matches!(self.answers.get(&id), Some(Poll::Pending | Poll::Dormant)) {
            return false;
        }
        let mut out = SourceOutput::new(room, Waker::noop().clone());
        let split = self.state.splits.get_mut(&id).unwrap();
        let answer = self.reader.poll(SplitId(id), split, &mut out).unwrap();
        self.take(out);
        self.answers.insert(id, answer);
        if answer == Poll::Done {
            self.state.splits.remove(&id);
        }
        answer == Poll::More
    }

    fn ids(&self) -> Vec<usize> {
        self.state.splits.keys().copied().collect()
    }

    fn read(&mut self) {
        for id in self.ids() {
            while self.poll(id, 100) {}
        }
    }

    /// Looks and reads, and gives the records that this has brought.
    #[track_caller]
    fn step(&mut self) -> Vec<S::Record> {
        let before = self.state.records.len();
        self.look();
        self.read();
        self.state.records[before..].to_vec()
    }

    #[track_caller]
    fn step_after(&mut self, seconds: u64) -> Vec<S::Record> {
        self.now += Duration::from_secs(seconds);
        self.step()
    }

    fn drain(&mut self) {
        for id in self.ids() {
            let mut out = SourceOutput::new(100, Waker::noop().clone());
            let split = self.state.splits.get_mut(&id).unwrap();
            self.reader.drained(SplitId(id), split, &mut out).unwrap();
            self.take(out);
        }
    }

    fn holds_watermark(&self) -> bool {
        self.ids().iter().any(|id| self.answers.get(id) != Some(&Poll::Dormant))
    }

    /// Goes on from the present state with a new reader.
    fn restore(&mut self) {
        self.reader = self.source.reader(&Subtask::new(0, 1)).unwrap();
        self.answers.clear();
        for split in self.state.splits.values_mut() {
            *split = stored(split);
            self.reader.restored(split).unwrap();
        }
    }

    fn restore_as(&mut self, source: impl FnOnce(PathBuf) -> S) {
        self.source = source(self.folder.path().join(&self.inbox));
        self.restore();
    }

    /// Has the writers go on in a copy of the inbox, whose files have other inodes and times.
    fn copy_inbox(&mut self) {
        let files = fs::read_dir(self.path("")).unwrap().map(|item| item.unwrap().file_name());
        let names = files.map(|name| name.into_string().unwrap());
        let files: Vec<_> = names.map(|name| (self.contents(&name), name)).collect();
        self.inbox.push('+');
        fs::create_dir(self.path("")).unwrap();
        files.into_iter().for_each(|(contents, name)| self.write(&name, contents));
    }

    #[track_caller]
    fn assert_refuses(&mut self, phrase: &str) {
        let error = self.try_look().unwrap_err();
        assert!(
            error.is::<chainring_chain::Permanent>() && error.to_string().contains(phrase),
            "{error}"
        );
    }

    #[track_caller]
    fn assert_rejected(&self, phrases: &[&str]) {
        let rejected = &self.state.rejected;
        let are_as_said = rejected.iter().zip(phrases).all(|(it, phrase)| it.contains(phrase));
        assert!(rejected.len() == phrases.len() && are_as_said, "{rejected:?}");
    }
}
